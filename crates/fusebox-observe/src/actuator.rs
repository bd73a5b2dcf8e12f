use std::collections::BTreeMap;

use axum::{Json, extract};
use fusebox::breaker::{Cause, RuleSettings, State};
use fusebox::{Breaker, Pattern, Registry};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Breakers {
    circuit_breakers: BTreeMap<String, Details>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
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

pub(crate) async fn breakers(extract::State(registry): extract::State<Registry>) -> Json<Breakers> {
    let breakers = registry.all::<Breaker>().into_iter();
    Json(Breakers {
        circuit_breakers: breakers.map(|it| (it.name().into(), details(&it))).collect(),
    })
}

fn details(breaker: &Breaker) -> Details {
    let (metrics, settings) = (breaker.metrics(), breaker.settings());
    let rate = if let RuleSettings::Rate(rate) = settings.rule { Some(rate) } else { None };
    let window = metrics.window;
    let holds_probes = metrics.status.state == State::HalfOpen
        || matches!(metrics.status.cause, Cause::ProbesFailed(_));
    let minimum = rate
        .map_or(1, |it| if holds_probes { it.deciding_probes() } else { it.effective_minimum() });
    let judged = |rate| (window.calls >= minimum.into()).then_some(rate);
    Details {
        failure_rate: percent(judged(window.failure_rate())),
        slow_call_rate: percent(judged(window.slow_call_rate())),
        failure_rate_threshold: percent(rate.map(|rate| rate.failure_rate)),
        slow_call_rate_threshold: percent(rate.and_then(|rate| Some(rate.slow_calls?.rate))),
        buffered_calls: window.calls,
        failed_calls: window.failed,
        slow_calls: window.slow,
        slow_failed_calls: window.slow_failed,
        not_permitted_calls: metrics.window_refusals,
        state: metrics.status.state.as_str(),
    }
}

/// As Resilience4j writes one, with -1 for a rate that is not known.
fn percent(rate: Option<f32>) -> String {
    format!("{:?}%", rate.unwrap_or(-1.0))
}
