//! What monitoring shows of breakers.

use std::time::Duration;

use fusebox::breaker::{Histogram, Measure, State};
use fusebox::component::HealthIndicator;
use fusebox::events::EventKind;
use fusebox::{Breaker, Pattern, Registry};
use serde::Serialize;
use serde_json::{Value, json};

use super::view::View;
use crate::breakers::{self, NO_RATE, Reading};
use crate::events::buffer::Buffer;
use crate::events::{EventFormat, error_message};
use crate::health::{DOWN, Report, UNKNOWN, UP};
use crate::metrics::Kind::{Counter, Gauge};
use crate::metrics::Point;
use crate::metrics::writer::{Distribution, Writer};

pub(super) const VIEW: View = View {
    plural: "circuitBreakers",
    metrics,
    events: EVENTS,
    health: Some(|registry| registry.all().iter().filter_map(health).collect()),
    // The actuator and the status API each list breakers in a fuller form of their own.
    names: None,
    status: None,
};

pub(crate) const EVENTS: EventFormat = EventFormat {
    singular: "circuitBreaker",
    types: &[
        "SUCCESS",
        "ERROR",
        "IGNORED_ERROR",
        "NOT_PERMITTED",
        "STATE_TRANSITION",
        "RESET",
        "FAILURE_RATE_EXCEEDED",
        "SLOW_CALL_RATE_EXCEEDED",
        "FORCED_OPEN",
        "DISABLED",
    ],
    type_of: |kind| match kind {
        EventKind::Success(_) => Some("SUCCESS"),
        EventKind::Failure(_) => Some("ERROR"),
        EventKind::Ignored(_) => Some("IGNORED_ERROR"),
        EventKind::Refused => Some("NOT_PERMITTED"),
        EventKind::Transition(_) => Some("STATE_TRANSITION"),
        EventKind::Reset => Some("RESET"),
        EventKind::LimitReached(trip) if trip.criterion.measure == Measure::SlowCallRate => {
            Some("SLOW_CALL_RATE_EXCEEDED")
        }
        EventKind::LimitReached(_) => Some("FAILURE_RATE_EXCEEDED"),
        _ => None,
    },
    fields: event_fields,
    buffers: |registry, name| {
        let breakers = match name {
            Some(name) => Vec::from_iter(breakers::find(registry, name)),
            None => breakers::shown(registry),
        };
        breakers.iter().map(Buffer::of).collect()
    },
};

fn event_fields(kind: &EventKind) -> Value {
    let mut fields = json!({
        "errorMessage": null,
        "durationInMs": null,
        "stateTransition": null,
        "reason": null,
    });
    if let EventKind::Success(call) | EventKind::Failure(call) | EventKind::Ignored(call) = kind {
        fields["durationInMs"] = call
            .elapsed
            .map(|elapsed| elapsed.as_millis() as u64)
            .into();
    }
    match kind {
        EventKind::Failure(call) | EventKind::Ignored(call) => {
            fields["errorMessage"] = error_message(call.error.as_ref()).into();
        }
        EventKind::Transition(change) => {
            fields["stateTransition"] = format!("{}_TO_{}", change.from, change.to).into();
            fields["reason"] = change.cause.to_string().into();
        }
        EventKind::LimitReached(trip) => fields["reason"] = trip.to_string().into(),
        _ => {}
    }
    fields
}

fn metrics(registry: &Registry, points: &mut Vec<Point>) {
    let mut writer = Writer::new(registry, points, Reading::of);
    writer.by_label(
        Gauge,
        "resilience4j_circuitbreaker_state",
        "1 for the state that the breaker is in.",
        "state",
        |reading| {
            let current = reading.metrics.status.state;
            State::ALL.map(|state| (state_label(state), (state == current).into()))
        },
    );
    writer.histograms(
        "resilience4j_circuitbreaker_calls_seconds",
        "Calls, and how long they took.",
        |reading| by_outcome(reading, distribution),
    );
    writer.by_label(
        Gauge,
        "resilience4j_circuitbreaker_calls_seconds_max",
        "The longest recent call.",
        "kind",
        |reading| {
            by_outcome(reading, |latency, _| {
                latency.map_or(0.0, |latency| latency.max().as_secs_f64())
            })
        },
    );
    writer.counts(
        Counter,
        "resilience4j_circuitbreaker_not_permitted_calls",
        "Calls that the breaker refused.",
        |reading| [("not_permitted", reading.metrics.totals.refusals)],
    );
    writer.counts(
        Gauge,
        "resilience4j_circuitbreaker_buffered_calls",
        "Calls in the breaker's window.",
        |reading| {
            let window = reading.metrics.window;
            [
                ("successful", window.calls - window.failed),
                ("failed", window.failed),
            ]
        },
    );
    writer.counts(
        Gauge,
        "resilience4j_circuitbreaker_slow_calls",
        "Slow calls in the breaker's window.",
        |reading| {
            let window = reading.metrics.window;
            [
                ("successful", window.slow - window.slow_failed),
                ("failed", window.slow_failed),
            ]
        },
    );
    writer.single(
        Gauge,
        "resilience4j_circuitbreaker_failure_rate",
        "In percent, or -1 with too few calls.",
        |reading| reading.failure_rate().unwrap_or(NO_RATE).into(),
    );
    writer.single(
        Gauge,
        "resilience4j_circuitbreaker_slow_call_rate",
        "In percent, or -1 with too few calls.",
        |reading| reading.slow_call_rate().unwrap_or(NO_RATE).into(),
    );
}

fn state_label(state: State) -> &'static str {
    match state {
        State::Closed => "closed",
        State::Open => "open",
        State::HalfOpen => "half_open",
        State::ForcedOpen => "forced_open",
        State::Disabled => "disabled",
        State::MetricsOnly => "metrics_only",
    }
}

/// Returns each outcome's label, with what `read` makes of its latency and its number of calls.
fn by_outcome<T>(
    reading: &Reading,
    read: impl Fn(Option<&Histogram>, u64) -> T,
) -> [(&'static str, T); 3] {
    let latency = reading.metrics.latency.as_deref();
    let totals = reading.metrics.totals;
    let successes = latency.map(|latency| &latency.successes);
    let failures = latency.map(|latency| &latency.failures);
    let ignored = latency.map(|latency| &latency.ignored);
    [
        ("successful", read(successes, totals.successes)),
        ("failed", read(failures, totals.failures)),
        ("ignored", read(ignored, totals.ignored)),
    ]
}

/// Converts a latency to seconds. A breaker that does not time its calls has one bucket, and a sum
/// of 0.
fn distribution(latency: Option<&Histogram>, calls: u64) -> Distribution {
    let Some(latency) = latency else {
        return (0.0, vec![(f64::INFINITY, calls)]);
    };
    let buckets = latency.buckets().map(|(bound, count)| match bound {
        Duration::MAX => (f64::INFINITY, count),
        bound => (bound.as_secs_f64(), count),
    });
    (latency.sum().as_secs_f64(), buckets.collect())
}

fn health(breaker: &Breaker) -> Option<(String, Report)> {
    let reading = Reading::of(breaker);
    let status = match (reading.metrics.status.state, reading.health) {
        (_, HealthIndicator::Off) => return None,
        (State::Closed, _) => UP,
        (State::Open, HealthIndicator::MayFail) => DOWN,
        (State::Open, _) => "CIRCUIT_OPEN",
        (State::HalfOpen, _) => "CIRCUIT_HALF_OPEN",
        (State::ForcedOpen | State::Disabled | State::MetricsOnly, _) => UNKNOWN,
    };
    let report = Report::with_details(status, Details::from(&reading));
    Some((breaker.name().into(), report))
}

/// A breaker as Resilience4j's actuator describes it, in its list and in its health.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Details {
    failure_rate: String,
    slow_call_rate: String,
    failure_rate_threshold: String,
    slow_call_rate_threshold: String,
    buffered_calls: u64,
    failed_calls: u64,
    slow_calls: u64,
    slow_failed_calls: u64,
    not_permitted_calls: u64,
    state: &'static str,
}

impl From<&Reading> for Details {
    fn from(reading: &Reading) -> Self {
        let percent = |rate: Option<f32>| format!("{:?}%", rate.unwrap_or(NO_RATE));
        let metrics = &reading.metrics;
        Self {
            failure_rate: percent(reading.failure_rate()),
            slow_call_rate: percent(reading.slow_call_rate()),
            failure_rate_threshold: percent(reading.limits.failure_rate),
            slow_call_rate_threshold: percent(reading.limits.slow_call_rate),
            buffered_calls: metrics.window.calls,
            failed_calls: metrics.window.failed,
            slow_calls: metrics.window.slow,
            slow_failed_calls: metrics.window.slow_failed,
            not_permitted_calls: metrics.window_refusals,
            state: metrics.status.state.as_str(),
        }
    }
}
