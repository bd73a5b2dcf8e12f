//! Every metric. Those that Resilience4j has too have its names and labels.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fusebox::breaker::{Histogram, State};
use fusebox::component::{Figure, Health, Metric};
use fusebox::{Bulkhead, Pattern, RateLimiter, Registry, Retry, ThreadPool, TimeLimiter};
use smol_str::SmolStr;

use super::Kind::{Counter, Gauge};
use super::sheet::{Sheet, identifier, point, tags};
use super::{Family, Kind, Point};
use crate::breakers::{NO_RATE, Reading};

const STATES: [&str; 6] = [
    "closed",
    "open",
    "half_open",
    "forced_open",
    "disabled",
    "metrics_only",
];
const OUTCOMES: [&str; 3] = ["successful", "failed", "ignored"];

pub(crate) fn collect(registry: &Registry) -> Vec<Point> {
    let mut points = Vec::new();
    breakers(Sheet::of(registry, &mut points, Reading::of));
    others(registry, &mut points);
    components(registry, &mut points);
    points
}

#[rustfmt::skip]
fn breakers(mut sheet: Sheet<'_, Reading>) {
    let name = |end| format!("resilience4j_circuitbreaker_{end}");
    sheet.parts(Gauge, name("state"), "1 for the state that it is in.", ("state", STATES), |it| {
        State::ALL.map(|state| (state == it.metrics.status.state).into())
    });
    sheet.latency(name("calls_seconds"));
    sheet.parts(Gauge, name("calls_seconds_max"), "The longest recent call.", ("kind", OUTCOMES), |it| {
        histograms(it).map(|(histogram, _)| histogram.map_or(0.0, |it| it.max().as_secs_f64()))
    });
    sheet.counts(Counter, name("not_permitted_calls"), "Calls that it refused.", ["not_permitted"], |it| [it.metrics.totals.refusals]);
    sheet.counts(Gauge, name("buffered_calls"), "Calls in its window.", ["successful", "failed"], |it| {
        [it.metrics.window.calls - it.metrics.window.failed, it.metrics.window.failed]
    });
    sheet.counts(Gauge, name("slow_calls"), "Slow calls in its window.", ["successful", "failed"], |it| {
        [it.metrics.window.slow - it.metrics.window.slow_failed, it.metrics.window.slow_failed]
    });
    sheet.one(Gauge, name("failure_rate"), "In percent, or -1 with too few calls.", |it| it.failure_rate().unwrap_or(NO_RATE).into());
    sheet.one(Gauge, name("slow_call_rate"), "In percent, or -1 with too few calls.", |it| it.slow_call_rate().unwrap_or(NO_RATE).into());
}

#[rustfmt::skip]
fn others(registry: &Registry, points: &mut Vec<Point>) {
    let mut sheet = Sheet::of(registry, points, Retry::metrics);
    let kinds = ["successful_without_retry", "successful_with_retry", "failed_without_retry", "failed_with_retry"];
    sheet.counts(Counter, "resilience4j_retry_calls", "Calls, by how they ended.", kinds, |it| {
        [it.succeeded_at_once, it.succeeded_after_retry, it.failed_without_retry, it.gave_up]
    });
    sheet.counts(Counter, "fusebox_retry_retries", "Further attempts, and those that the budget did not allow.", ["made", "over_budget"], |it| [it.retries, it.over_budget]);

    let mut sheet = Sheet::of(registry, points, RateLimiter::metrics);
    sheet.one(Gauge, "resilience4j_ratelimiter_available_permissions", "Permits to be had now.", |it| it.available as f64);
    sheet.one(Gauge, "resilience4j_ratelimiter_waiting_threads", "Calls that wait for a permit.", |it| it.waiting as f64);
    sheet.counts(Counter, "fusebox_ratelimiter_calls", "Permits granted, and calls refused.", ["granted", "refused"], |it| [it.granted, it.refusals]);

    let mut sheet = Sheet::of(registry, points, TimeLimiter::metrics);
    sheet.counts(Counter, "resilience4j_timelimiter_calls", "Calls, by how they ended.", ["successful", "failed", "timeout"], |it| {
        [it.successes, it.failures, it.timeouts]
    });

    let name = |end| format!("resilience4j_bulkhead_{end}");
    let mut sheet = Sheet::of(registry, points, |it: &Bulkhead| (it.metrics(), it.settings()));
    sheet.one(Gauge, name("available_concurrent_calls"), "Calls that could start now.", |it| it.0.available.into());
    sheet.one(Gauge, name("max_allowed_concurrent_calls"), "Its limit.", |it| it.1.max_calls.into());
    sheet.one(Gauge, "fusebox_bulkhead_waiting_calls", "Calls that wait for their turn.", |it| it.0.waiting as f64);
    sheet.one(Counter, "fusebox_bulkhead_refused_calls", "Calls that it refused.", |it| it.0.refusals as f64);

    let mut sheet = Sheet::of(registry, points, |it: &ThreadPool| (it.metrics(), it.settings()));
    sheet.one(Gauge, name("queue_depth"), "Calls that wait for a thread.", |it| it.0.queued.into());
    sheet.one(Gauge, name("queue_capacity"), "Calls that may wait.", |it| it.1.queue.into());
    sheet.one(Gauge, name("thread_pool_size"), "Its threads.", |it| it.0.threads.into());
    sheet.one(Gauge, name("max_thread_pool_size"), "The threads that it may grow to.", |it| it.1.max_threads.into());
    sheet.one(Gauge, name("core_thread_pool_size"), "The threads that it keeps.", |it| it.1.core_threads.into());
    sheet.one(Gauge, name("active_thread_count"), "Threads that have a call.", |it| it.0.active.into());
    sheet.one(Gauge, name("available_thread_count"), "Threads that could take a call.", |it| it.1.max_threads.saturating_sub(it.0.active).into());
    sheet.one(Counter, "fusebox_thread_pool_refused_calls", "Calls that it refused.", |it| it.0.refusals as f64);
}

fn components(registry: &Registry, points: &mut Vec<Point>) {
    const UP: Metric = Metric::gauge("up", "0 while it is not doing its job.");
    let tags = tags(registry, None);
    let mut by_family = BTreeMap::new();
    for published in registry.snapshots() {
        let instance = SmolStr::from(published.name);
        let mut snapshot = published.snapshot;
        if let Some(health) = snapshot.health
            && snapshot.figures.iter().all(|it| it.metric.name != UP.name)
        {
            snapshot = snapshot.with(&UP, (health != Health::Down).into());
        }
        for Figure {
            metric,
            kind,
            value,
            ..
        } in snapshot.figures
        {
            let (family, points) = by_family
                .entry((published.kind, metric.name))
                .or_insert_with(|| {
                    let name = identifier(&format!("fusebox_{}_{}", published.kind, metric.name));
                    let kind = if metric.is_counter { Counter } else { Gauge };
                    (
                        Arc::new(Family {
                            name,
                            help: metric.help,
                            kind,
                            tags: tags.clone(),
                        }),
                        Vec::new(),
                    )
                });
            points.push(point(
                family,
                &instance,
                kind.map(|kind| ("kind", kind)),
                value as f64,
            ));
        }
    }
    points.extend(by_family.into_values().flat_map(|(_, points)| points));
}

impl Sheet<'_, Reading> {
    /// A breaker that does not time its calls has one bucket, and a sum of 0.
    fn latency(&mut self, name: String) {
        let family = self.family(Kind::Histogram, name, "Calls, and how long they took.");
        let seconds = |bound: Duration| {
            if bound == Duration::MAX {
                f64::INFINITY
            } else {
                bound.as_secs_f64()
            }
        };
        for (name, reading) in &self.rows {
            for (outcome, (histogram, total)) in OUTCOMES.into_iter().zip(histograms(reading)) {
                let (sum, buckets) = match histogram {
                    Some(it) => (
                        it.sum().as_secs_f64(),
                        it.buckets()
                            .map(|(bound, count)| (seconds(bound), count))
                            .collect(),
                    ),
                    None => (0.0, vec![(f64::INFINITY, total)]),
                };
                self.points.push(Point {
                    buckets,
                    ..point(&family, name, Some(("kind", outcome)), sum)
                });
            }
        }
    }
}

/// For each of [`OUTCOMES`], with the number of calls.
fn histograms(reading: &Reading) -> [(Option<&Histogram>, u64); 3] {
    let latency = reading.metrics.latency.as_deref();
    let totals = reading.metrics.totals;
    [
        (latency.map(|it| &it.successes), totals.successes),
        (latency.map(|it| &it.failures), totals.failures),
        (latency.map(|it| &it.ignored), totals.ignored),
    ]
}
