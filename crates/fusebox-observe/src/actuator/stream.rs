//! Breakers' events as they happen, as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::sse::{self, Sse};
use axum::response::{IntoResponse, Response};
use fusebox::events::{Event, Interest, Subscription};
use fusebox::{Pattern, PatternKind, Registry};
use futures_util::stream;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::breakers::{self, NO_RATE, Reading};
use crate::events::Filter;
use crate::patterns::breaker::EVENTS;
use crate::problem::Problem;
use crate::state::{AdminState, Shared};

const PING_INTERVAL: Duration = Duration::from_secs(1);

/// Makes a message's data from the breaker's name and the event's JSON.
type MakeData = fn(&Registry, &str, Value) -> Value;

pub(super) async fn plain(State(admin): Shared, Path(filter): Path<Filter>) -> Response {
    admin
        .read(move |admin| open(admin, &filter, |_, _, event| event))
        .await
}

pub(super) async fn with_metrics(State(admin): Shared, Path(filter): Path<Filter>) -> Response {
    admin
        .read(move |admin| open(admin, &filter, add_metrics))
        .await
}

/// Opens an event stream. Subscribing to all breakers visits every key of the keyed ones.
fn open(
    admin: &Arc<AdminState>,
    filter: &Filter,
    make_data: MakeData,
) -> Result<Response, Problem> {
    let is_wanted = EVENTS.matcher(filter)?;
    let permit = admin.streams.clone().try_acquire_owned().map_err(|_| {
        let detail = "too many event streams are open; close one";
        Problem(StatusCode::SERVICE_UNAVAILABLE, detail.into())
    })?;
    let events = match &filter.name {
        Some(name) => breakers::find(&admin.registry, name)?.subscribe(Interest::Everything),
        None => admin.registry.subscribe_to(
            &[PatternKind::Breaker, PatternKind::KeyedBreaker],
            Interest::Everything,
        ),
    };
    let mut pings = interval(PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let stream = EventStream {
        admin: admin.clone(),
        events,
        is_wanted,
        make_data,
        pings,
        _permit: permit,
    };
    let messages = stream::unfold(stream, |mut stream| async {
        let message = stream.next().await?;
        let is_open = !stream.admin.readiness.is_draining();
        is_open.then_some((Ok::<_, Infallible>(message), stream))
    });
    Ok(Sse::new(messages).into_response())
}

struct EventStream<F> {
    admin: Arc<AdminState>,
    events: Subscription,
    is_wanted: F,
    make_data: MakeData,
    pings: Interval,
    _permit: OwnedSemaphorePermit,
}

impl<F: Fn(&Event) -> bool> EventStream<F> {
    /// Returns the next wanted event or ping, or `None` once the breakers are gone.
    async fn next(&mut self) -> Option<sse::Event> {
        loop {
            let event = tokio::select! {
                _ = self.pings.tick() => return Some(sse::Event::default().event("ping").data("{}")),
                event = self.events.next() => event?,
            };
            if (self.is_wanted)(&event) {
                return self.message(&event);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn message(&self, event: &Event) -> Option<sse::Event> {
        let registry = &self.admin.registry;
        let json = EVENTS.to_json(event, registry.clock());
        let message = sse::Event::default()
            .id(event.name().replace(char::is_control, " "))
            .event(json["type"].as_str()?);
        let data = (self.make_data)(registry, event.name(), json);
        Some(message.data(data.to_string()))
    }
}

fn add_metrics(registry: &Registry, name: &str, event: Value) -> Value {
    let mut data = json!({});
    data["circuitBreakerRecentEvent"] = event;
    let Ok(breaker) = breakers::find(registry, name) else {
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
