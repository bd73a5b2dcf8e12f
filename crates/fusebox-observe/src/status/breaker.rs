//! A breaker's status, and its latest transitions.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, State};
use fusebox::breaker::{Cause, Latency};
use fusebox::events::EventKind;
use fusebox::{Breaker, Pattern};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::breakers::{self, Reading};
use crate::problem::Problem;
use crate::state::Shared;
use crate::units::{epoch_millis, millis};

const TRANSITIONS_SHOWN: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BreakerStatus {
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

pub(super) fn status(breaker: &Breaker) -> BreakerStatus {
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
            limits.failures.map(|count| count as f32),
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

/// Adds up the histograms of the three outcomes.
fn timings(latency: &Latency) -> Timings {
    let Latency {
        successes,
        failures,
        ignored,
        ..
    } = latency;
    let mut counts: Vec<u64> = successes.buckets().map(|(_, count)| count).collect();
    for histogram in [failures, ignored] {
        for (total, (_, count)) in counts.iter_mut().zip(histogram.buckets()) {
            *total += count;
        }
    }
    Timings {
        counts,
        max_ms: millis(successes.max().max(failures.max()).max(ignored.max())),
    }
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
            "at": epoch_millis(breaker.clock().wall_time(event.at)),
            "from": change.from.as_str(),
            "to": change.to.as_str(),
            "reason": change.cause.to_string(),
        }))
    });
    let mut transitions: Vec<_> = latest_first.take(TRANSITIONS_SHOWN).collect();
    transitions.reverse();
    Ok(Json(transitions))
}
