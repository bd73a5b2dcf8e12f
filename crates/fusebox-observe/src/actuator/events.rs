//! Each pattern's buffered events, under Resilience4j's names for them.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use fusebox::breaker::Measure;
use fusebox::events::{CallReport, Event, EventKind};
use fusebox::{Bulkhead, Clock, RateLimiter, Registry, Retry, ThreadPool, TimeLimiter};
use jiff::Timestamp;
use serde::{Deserialize, Serializer};
use serde_json::{Value, json};

use super::buffer::{Buffer, buffers, in_order};
use crate::admin::Shared;
use crate::breakers;
use crate::problem::Problem;

pub(super) struct Endpoint {
    pub(super) path: &'static str,
    /// What its JSON keys start with.
    prefix: &'static str,
    types: &'static [&'static str],
    type_of: fn(&EventKind) -> Option<&'static str>,
    /// Its further fields, which are null where they do not apply.
    fields: &'static [&'static str],
    buffers: fn(&Registry, Option<&str>) -> Vec<Buffer>,
}

pub(super) const ENDPOINTS: [&Endpoint; 5] =
    [&BREAKER, &RETRY, &RATE_LIMITER, &BULKHEAD, &TIME_LIMITER];

pub(super) const BREAKER: Endpoint = Endpoint {
    path: "circuitbreakerevents",
    prefix: "circuitBreaker",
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
    fields: &["errorMessage", "durationInMs", "stateTransition", "reason"],
    buffers: |registry, name| match name {
        Some(name) => breakers::find(registry, name)
            .iter()
            .map(Buffer::of)
            .collect(),
        None => breakers::shown(registry).iter().map(Buffer::of).collect(),
    },
};

const RETRY: Endpoint = Endpoint {
    path: "retryevents",
    prefix: "retry",
    types: &["RETRY", "SUCCESS", "ERROR", "IGNORED_ERROR"],
    type_of: |kind| match kind {
        EventKind::Retrying { .. } => Some("RETRY"),
        EventKind::Recovered { .. } => Some("SUCCESS"),
        EventKind::GaveUp { .. } => Some("ERROR"),
        EventKind::Ignored(_) => Some("IGNORED_ERROR"),
        _ => None,
    },
    fields: &["errorMessage", "numberOfAttempts"],
    buffers: buffers::<Retry>,
};

const RATE_LIMITER: Endpoint = Endpoint {
    path: "ratelimiterevents",
    prefix: "rateLimiter",
    types: &["SUCCESSFUL_ACQUIRE", "FAILED_ACQUIRE", "DRAINED"],
    type_of: |kind| match kind {
        EventKind::Admitted => Some("SUCCESSFUL_ACQUIRE"),
        EventKind::Refused => Some("FAILED_ACQUIRE"),
        _ => None,
    },
    fields: &[],
    buffers: buffers::<RateLimiter>,
};

const BULKHEAD: Endpoint = Endpoint {
    path: "bulkheadevents",
    prefix: "bulkhead",
    types: &["CALL_PERMITTED", "CALL_REJECTED", "CALL_FINISHED"],
    type_of: |kind| match kind {
        EventKind::Admitted => Some("CALL_PERMITTED"),
        EventKind::Refused => Some("CALL_REJECTED"),
        EventKind::Finished => Some("CALL_FINISHED"),
        _ => None,
    },
    fields: &[],
    buffers: |registry, name| {
        let pools = buffers::<ThreadPool>(registry, name);
        buffers::<Bulkhead>(registry, name)
            .into_iter()
            .chain(pools)
            .collect()
    },
};

const TIME_LIMITER: Endpoint = Endpoint {
    path: "timelimiterevents",
    prefix: "timeLimiter",
    types: &["SUCCESS", "TIMEOUT", "ERROR"],
    type_of: |kind| match kind {
        EventKind::Success(_) => Some("SUCCESS"),
        EventKind::TimedOut => Some("TIMEOUT"),
        EventKind::Failure(_) => Some("ERROR"),
        _ => None,
    },
    fields: &[],
    buffers: buffers::<TimeLimiter>,
};

/// The rest of a path: `/NAME` or `/NAME/TYPE`.
#[derive(Debug, Deserialize)]
pub(super) struct Filter {
    pub(super) name: Option<String>,
    r#type: Option<String>,
}

impl Endpoint {
    /// Whether an event is one that the filter asks for.
    pub(super) fn matcher(
        &self,
        filter: &Filter,
    ) -> Result<impl Fn(&Event) -> bool + use<>, Problem> {
        let known = |asked: &String| {
            self.types
                .iter()
                .copied()
                .find(|it| it.eq_ignore_ascii_case(asked))
                .ok_or_else(|| {
                    let detail = format!("the types of event are {}", self.types.join(", "));
                    Problem(StatusCode::NOT_FOUND, detail)
                })
        };
        let wanted = filter.r#type.as_ref().map(known).transpose()?;
        let type_of = self.type_of;
        Ok(move |event: &Event| {
            type_of(&event.kind).is_some_and(|it| wanted.is_none_or(|wanted| wanted == it))
        })
    }

    pub(super) fn item(&self, event: &Event, clock: &Clock) -> Value {
        let time = Timestamp::try_from(clock.wall_time(event.at)).unwrap_or_default();
        let mut item =
            json!({"type": (self.type_of)(&event.kind), "creationTime": format!("{time:.6}")});
        item[format!("{}Name", self.prefix)] = event.name().into();
        for field in self.fields {
            item[*field] = field_of(&event.kind, field);
        }
        item
    }
}

fn field_of(kind: &EventKind, field: &str) -> Value {
    use EventKind::{
        Failure, GaveUp, Ignored, LimitReached, Recovered, Retrying, Success, Transition,
    };
    match (field, kind) {
        (
            "errorMessage",
            Failure(CallReport { error, .. })
            | Ignored(CallReport { error, .. })
            | Retrying { error, .. }
            | GaveUp { error, .. },
        ) => error
            .as_ref()
            .map_or("an error with no type".into(), |it| it.to_string().into()),
        ("durationInMs", Success(call) | Failure(call) | Ignored(call)) => {
            call.elapsed.map(|it| it.as_millis() as u64).into()
        }
        (
            "numberOfAttempts",
            Retrying { attempts, .. } | Recovered { attempts } | GaveUp { attempts, .. },
        ) => (*attempts).into(),
        ("numberOfAttempts", _) => 0.into(),
        ("stateTransition", Transition(change)) => {
            format!("{}_TO_{}", change.from, change.to).into()
        }
        ("reason", Transition(change)) => change.cause.to_string().into(),
        ("reason", LimitReached(trip)) => trip.to_string().into(),
        _ => Value::Null,
    }
}

pub(super) async fn list(
    endpoint: &'static Endpoint,
    State(admin): Shared,
    Path(filter): Path<Filter>,
) -> Response {
    admin
        .read(move |admin| {
            let is_wanted = endpoint.matcher(&filter)?;
            let mut buffers = (endpoint.buffers)(&admin.registry, filter.name.as_deref());
            if let Some(name) = filter.name.filter(|_| buffers.is_empty()) {
                return Err(Problem::unknown(endpoint.prefix, &name));
            }
            for buffer in &mut buffers {
                buffer.trim(&is_wanted);
            }
            let items = in_order(&buffers).map(|(event, clock)| endpoint.item(event, clock));
            let mut body = format!(r#"{{"{}Events":"#, endpoint.prefix).into_bytes();
            _ = serde_json::Serializer::new(&mut body).collect_seq(items);
            body.push(b'}');
            Ok(([(CONTENT_TYPE, "application/json")], body))
        })
        .await
}
