//! Breakers' events as they happen, as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use fusebox::events::Interest;
use fusebox::{Pattern, PatternKind};
use futures_util::stream;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

use super::events::{BREAKER, Filter};
use crate::admin::{Admin, Shared};
use crate::breakers::{self, NO_RATE, Reading};
use crate::problem::Problem;

const PING_EVERY: Duration = Duration::from_secs(1);

pub(super) async fn plain(admin: Shared, filter: Path<Filter>) -> Result<Response, Problem> {
    follow(admin, &filter, |_, _, item| item)
}

pub(super) async fn with_metrics(admin: Shared, filter: Path<Filter>) -> Result<Response, Problem> {
    follow(admin, &filter, add_metrics)
}

fn follow(
    State(admin): Shared,
    filter: &Filter,
    data: fn(&Admin, &str, Value) -> Value,
) -> Result<Response, Problem> {
    let is_wanted = BREAKER.matcher(filter)?;
    let seat = admin.streams.clone().try_acquire_owned().map_err(|_| {
        Problem(
            StatusCode::SERVICE_UNAVAILABLE,
            "too many event streams are open; close one".into(),
        )
    })?;
    let events = match &filter.name {
        Some(name) => breakers::find(&admin.registry, name)?.subscribe(Interest::Everything),
        None => admin.registry.subscribe_to(
            &[PatternKind::Breaker, PatternKind::KeyedBreaker],
            Interest::Everything,
        ),
    };
    let mut pings = interval(PING_EVERY);
    pings.set_missed_tick_behavior(MissedTickBehavior::Skip);

    let stream = stream::unfold(
        (admin, events, is_wanted, pings, seat),
        move |mut state| async move {
            let (admin, events, is_wanted, pings, _) = &mut state;
            let next = loop {
                let event = tokio::select! {
                    _ = pings.tick() => break Event::default().event("ping").data("{}"),
                    event = events.next() => event?,
                };
                if is_wanted(&event) {
                    let item = BREAKER.item(&event, admin.registry.clock());
                    let head = Event::default()
                        .id(event.name().replace(char::is_control, " "))
                        .event(item["type"].as_str()?);
                    break head.data(data(admin, event.name(), item).to_string());
                }
                tokio::task::coop::consume_budget().await;
            };
            (!admin.readiness.is_draining()).then_some((Ok::<_, Infallible>(next), state))
        },
    );
    Ok(Sse::new(stream).into_response())
}

fn add_metrics(admin: &Admin, name: &str, item: Value) -> Value {
    let mut data = json!({});
    data["circuitBreakerRecentEvent"] = item;
    let Ok(breaker) = breakers::find(&admin.registry, name) else {
        return data;
    };
    let reading = Reading::of(&breaker);
    let window = reading.metrics.window;
    data["currentState"] = reading.metrics.status.state.as_str().into();
    data["failureRateThreshold"] = reading.limits.failure_rate.unwrap_or(NO_RATE).into();
    data["slowCallRateThreshold"] = reading.limits.slow_call_rate.unwrap_or(NO_RATE).into();
    data["metrics"] = json!({
        "failureRate": reading.failure_rate().unwrap_or(NO_RATE),
        "slowCallRate": reading.slow_call_rate().unwrap_or(NO_RATE),
        "numberOfBufferedCalls": window.calls,
        "numberOfFailedCalls": window.failed,
        "numberOfSuccessfulCalls": window.calls - window.failed,
        "numberOfSlowCalls": window.slow,
        "numberOfSlowSuccessfulCalls": window.slow - window.slow_failed,
        "numberOfSlowFailedCalls": window.slow_failed,
        "numberOfNotPermittedCalls": reading.metrics.window_refusals,
    });
    data
}
