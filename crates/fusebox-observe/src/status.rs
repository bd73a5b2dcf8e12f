//! Everything at a glance, for the dashboard and `fusebox status`. Times are in milliseconds.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use fusebox::breaker::{Cause, Histogram, Latency};
use fusebox::component::{Health, Published};
use fusebox::events::EventKind;
use fusebox::{Breaker, Bulkhead, Pattern, RateLimiter, ThreadPool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::actuator::status_of;
use crate::admin::{Admin, Shared};
use crate::breakers::{self, Reading};
use crate::problem::Problem;

const TRANSITIONS_SHOWN: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    version: &'static str,
    now: u64,
    draining: bool,
    latency_bounds_ms: Vec<f64>,
    breakers: Vec<BreakerStatus>,
    rate_limiters: Vec<Value>,
    bulkheads: Vec<Value>,
    components: Vec<Value>,
    actions: Vec<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BreakerStatus {
    name: String,
    state: &'static str,
    since: u64,
    reason: String,
    opened_because: Option<String>,
    adopted: bool,
    probe_in_ms: Option<u64>,
    gauges: Vec<Gauge>,
    window: BTreeMap<&'static str, u64>,
    totals: BTreeMap<&'static str, u64>,
    latency: Option<Timings>,
}

#[derive(Serialize)]
struct Gauge {
    label: &'static str,
    value: Option<f32>,
    limit: f32,
    unit: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timings {
    counts: Vec<u64>,
    max_ms: f64,
}

pub(crate) async fn status(State(admin): Shared) -> Response {
    admin.read(|admin| Json(Status::of(admin))).await
}

impl Status {
    fn of(admin: &Admin) -> Self {
        let registry = &admin.registry;
        let empty = Histogram::default();
        let bounds = empty
            .buckets()
            .map(|(bound, _)| bound)
            .filter(|it| *it != Duration::MAX);
        let bulkheads = registry.all().into_iter().map(|it| bulkhead(&it));
        Self {
            version: env!("CARGO_PKG_VERSION"),
            now: epoch_millis(SystemTime::now()),
            draining: admin.readiness.is_draining(),
            latency_bounds_ms: bounds.map(millis).collect(),
            breakers: breakers::shown(registry).iter().map(breaker).collect(),
            rate_limiters: registry.all().iter().map(rate_limiter).collect(),
            bulkheads: bulkheads
                .chain(registry.all().iter().map(thread_pool))
                .collect(),
            components: registry.snapshots().into_iter().map(component).collect(),
            actions: admin
                .actions
                .iter()
                .map(|it| json!({"id": it.id, "label": it.label}))
                .collect(),
        }
    }
}

fn breaker(breaker: &Breaker) -> BreakerStatus {
    let reading = Reading::of(breaker);
    let clock = breaker.clock();
    let metrics = &reading.metrics;
    let status = metrics.status;
    let window = metrics.window;
    let totals = metrics.totals;
    BreakerStatus {
        name: breaker.name().into(),
        state: status.state.as_str(),
        since: epoch_millis(clock.wall_time(status.since)),
        reason: status.cause.to_string(),
        opened_because: metrics.opened_because.as_ref().map(Cause::to_string),
        adopted: metrics.opened_because == Some(Cause::Adopted),
        probe_in_ms: status
            .probe_at
            .map(|at| millis(at - clock.now()).ceil() as u64),
        gauges: gauges(&reading),
        window: BTreeMap::from([
            ("calls", window.calls),
            ("failed", window.failed),
            ("slow", window.slow),
            ("minimum", reading.limits.minimum_calls.into()),
        ]),
        totals: BTreeMap::from([
            ("successes", totals.successes),
            ("failures", totals.failures),
            ("ignored", totals.ignored),
            ("slow", totals.slow),
            ("refusals", totals.refusals),
        ]),
        latency: metrics.latency.as_deref().map(timings),
    }
}

fn gauges(reading: &Reading) -> Vec<Gauge> {
    let limits = reading.limits;
    let window = reading.metrics.window;
    // A limit of 100% is every file's default, and is noise until a call is slow.
    let slow_limit = limits
        .slow_call_rate
        .filter(|limit| *limit < 100.0 || window.slow > 0);
    let gauges = [
        (
            "failure rate",
            reading.failure_rate(),
            limits.failure_rate,
            "%",
        ),
        ("slow-call rate", reading.slow_call_rate(), slow_limit, "%"),
        (
            "failures",
            Some(window.failed as f32),
            limits.failures.map(|it| it as f32),
            "",
        ),
    ];
    let gauge = |(label, value, limit, unit)| {
        Option::map(limit, |limit| Gauge {
            label,
            value,
            limit,
            unit,
        })
    };
    gauges.into_iter().filter_map(gauge).collect()
}

fn timings(
    Latency {
        successes,
        failures,
        ignored,
        ..
    }: &Latency,
) -> Timings {
    let buckets = successes
        .buckets()
        .zip(failures.buckets())
        .zip(ignored.buckets());
    Timings {
        counts: buckets.map(|((a, b), c)| a.1 + b.1 + c.1).collect(),
        max_ms: millis(successes.max().max(failures.max()).max(ignored.max())),
    }
}

fn rate_limiter(limiter: &RateLimiter) -> Value {
    let metrics = limiter.metrics();
    let settings = limiter.settings();
    json!({
        "name": limiter.name(), "limit": settings.limit, "periodMs": millis(settings.period),
        "isShared": settings.is_shared, "available": metrics.available, "waiting": metrics.waiting,
        "granted": metrics.granted, "refusals": metrics.refusals,
    })
}

fn bulkhead(bulkhead: &Bulkhead) -> Value {
    let metrics = bulkhead.metrics();
    json!({
        "name": bulkhead.name(), "limit": bulkhead.settings().max_calls,
        "inFlight": metrics.in_flight, "waiting": metrics.waiting, "refusals": metrics.refusals,
    })
}

fn thread_pool(pool: &ThreadPool) -> Value {
    let metrics = pool.metrics();
    json!({
        "name": format!("{} (thread pool)", pool.name()), "limit": pool.settings().max_threads,
        "inFlight": metrics.active, "waiting": metrics.queued, "refusals": metrics.refusals,
    })
}

fn component(
    Published {
        kind,
        name,
        snapshot,
        ..
    }: Published,
) -> Value {
    let mut figures = json!({});
    for figure in snapshot.figures {
        let all = &mut figures[figure.metric.name];
        *(if let Some(kind) = figure.kind {
            &mut all[kind]
        } else {
            all
        }) = figure.value.into();
    }
    json!({
        "kind": kind, "name": name, "health": status_of(snapshot.health.unwrap_or(Health::Up)),
        "summary": snapshot.summary, "breaker": snapshot.breaker, "figures": figures,
    })
}

#[derive(Deserialize)]
pub(crate) struct Named {
    name: String,
}

pub(crate) async fn transitions(
    State(admin): Shared,
    Query(Named { name }): Query<Named>,
) -> Result<Json<Vec<Value>>, Problem> {
    let breaker = breakers::find(&admin.registry, &name)?;
    let latest_first = breaker.events().into_iter().rev().filter_map(|event| {
        let EventKind::Transition(change) = event.kind else {
            return None;
        };
        Some(json!({
            "at": epoch_millis(breaker.clock().wall_time(event.at)), "from": change.from.as_str(),
            "to": change.to.as_str(), "reason": change.cause.to_string(),
        }))
    });
    let mut transitions: Vec<_> = latest_first.take(TRANSITIONS_SHOWN).collect();
    transitions.reverse();
    Ok(Json(transitions))
}

fn millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

fn epoch_millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}
