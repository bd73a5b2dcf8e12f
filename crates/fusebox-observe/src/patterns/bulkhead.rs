//! What monitoring shows of bulkheads, and of thread pools, which Resilience4j counts among them.

use fusebox::events::EventKind;
use fusebox::{Bulkhead, Pattern, Registry, ThreadPool};
use serde_json::{Value, json};

use super::view::{View, names};
use crate::events::buffer::buffers;
use crate::events::{EventFormat, no_fields};
use crate::metrics::Kind::{Counter, Gauge};
use crate::metrics::Point;
use crate::metrics::writer::Writer;

pub(super) const VIEW: View = View {
    plural: "bulkheads",
    metrics: |registry, points| {
        bulkhead_metrics(registry, points);
        thread_pool_metrics(registry, points);
    },
    events: EventFormat {
        singular: "bulkhead",
        types: &["CALL_PERMITTED", "CALL_REJECTED", "CALL_FINISHED"],
        type_of: |kind| match kind {
            EventKind::Admitted => Some("CALL_PERMITTED"),
            EventKind::Refused => Some("CALL_REJECTED"),
            EventKind::Finished => Some("CALL_FINISHED"),
            _ => None,
        },
        fields: no_fields,
        buffers: |registry, name| {
            let mut all = buffers::<Bulkhead>(registry, name);
            all.extend(buffers::<ThreadPool>(registry, name));
            all
        },
    },
    names: Some(|registry| &names::<Bulkhead>(registry) | &names::<ThreadPool>(registry)),
    health: None,
    status: Some(|registry| {
        let mut all: Vec<_> = registry.all().iter().map(bulkhead_status).collect();
        all.extend(registry.all().iter().map(thread_pool_status));
        all
    }),
};

fn bulkhead_metrics(registry: &Registry, points: &mut Vec<Point>) {
    let read = |bulkhead: &Bulkhead| (bulkhead.metrics(), bulkhead.settings());
    let mut writer = Writer::new(registry, points, read);
    writer.single(
        Gauge,
        "resilience4j_bulkhead_available_concurrent_calls",
        "Calls that could start now.",
        |(metrics, _)| metrics.available.into(),
    );
    writer.single(
        Gauge,
        "resilience4j_bulkhead_max_allowed_concurrent_calls",
        "The limit on concurrent calls.",
        |(_, settings)| settings.max_calls.into(),
    );
    writer.single(
        Gauge,
        "fusebox_bulkhead_waiting_calls",
        "Calls that wait for a slot.",
        |(metrics, _)| metrics.waiting as f64,
    );
    writer.single(
        Counter,
        "fusebox_bulkhead_refused_calls",
        "Calls that the bulkhead refused.",
        |(metrics, _)| metrics.refusals as f64,
    );
}

fn thread_pool_metrics(registry: &Registry, points: &mut Vec<Point>) {
    let read = |pool: &ThreadPool| (pool.metrics(), pool.settings());
    let mut writer = Writer::new(registry, points, read);
    writer.single(
        Gauge,
        "resilience4j_bulkhead_queue_depth",
        "Calls that wait for a thread.",
        |(metrics, _)| metrics.queued.into(),
    );
    writer.single(
        Gauge,
        "resilience4j_bulkhead_queue_capacity",
        "Calls that may wait.",
        |(_, settings)| settings.queue.into(),
    );
    writer.single(
        Gauge,
        "resilience4j_bulkhead_thread_pool_size",
        "The pool's threads.",
        |(metrics, _)| metrics.threads.into(),
    );
    writer.single(
        Gauge,
        "resilience4j_bulkhead_max_thread_pool_size",
        "The threads that the pool may grow to.",
        |(_, settings)| settings.max_threads.into(),
    );
    writer.single(
        Gauge,
        "resilience4j_bulkhead_core_thread_pool_size",
        "The threads that the pool keeps.",
        |(_, settings)| settings.core_threads.into(),
    );
    writer.single(
        Gauge,
        "resilience4j_bulkhead_active_thread_count",
        "Threads that have a call.",
        |(metrics, _)| metrics.active.into(),
    );
    writer.single(
        Gauge,
        "resilience4j_bulkhead_available_thread_count",
        "Threads that could take a call.",
        |(metrics, settings)| settings.max_threads.saturating_sub(metrics.active).into(),
    );
    writer.single(
        Counter,
        "fusebox_thread_pool_refused_calls",
        "Calls that the pool refused.",
        |(metrics, _)| metrics.refusals as f64,
    );
}

fn bulkhead_status(bulkhead: &Bulkhead) -> Value {
    let metrics = bulkhead.metrics();
    json!({
        "name": bulkhead.name(),
        "limit": bulkhead.settings().max_calls,
        "inFlight": metrics.in_flight,
        "waiting": metrics.waiting,
        "refusals": metrics.refusals,
    })
}

fn thread_pool_status(pool: &ThreadPool) -> Value {
    let metrics = pool.metrics();
    json!({
        "name": format!("{} (thread pool)", pool.name()),
        "limit": pool.settings().max_threads,
        "inFlight": metrics.active,
        "waiting": metrics.queued,
        "refusals": metrics.refusals,
    })
}
