//! Each pattern's buffered events, under Resilience4j's names for them.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use fusebox::breaker::Measure;
use fusebox::clock::Time;
use fusebox::events::{CallReport, Event, EventKind, EventSettings};
use fusebox::{Bulkhead, Clock, Pattern, RateLimiter, Registry, Retry, ThreadPool, TimeLimiter};
use jiff::Timestamp;
use serde::{Deserialize, Serializer};
use serde_json::{Value, json};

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
        Some(name) => breakers::find(registry, name).iter().map(Buffer::of).collect(),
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
        buffers::<Bulkhead>(registry, name).into_iter().chain(pools).collect()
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
            self.types.iter().copied().find(|it| it.eq_ignore_ascii_case(asked)).ok_or_else(|| {
                let detail = format!("the types of event are {}", self.types.join(", "));
                Problem(StatusCode::NOT_FOUND, detail)
            })
        };
        let (wanted, type_of) = (filter.r#type.as_ref().map(known).transpose()?, self.type_of);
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
        ) => error.as_ref().map_or("an error with no type".into(), |it| it.to_string().into()),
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

struct Buffer {
    events: Vec<Event>,
    size: usize,
    clock: Clock,
}

impl Buffer {
    fn of<P: Pattern<Settings: AsMut<EventSettings>>>(instance: &P) -> Self {
        let size = instance.settings().as_mut().buffer as usize;
        Self { events: instance.events(), size, clock: instance.clock().clone() }
    }

    /// Keeps the latest that fit. Calls, which come in floods, leave half the room to changes of state.
    fn trim(&mut self) {
        let changes = self.events.iter().filter(|it| it.kind.is_change()).count();
        let calls = self.events.len() - changes;
        let calls_kept = calls.min(self.size - changes.min(self.size.div_ceil(2)));
        let mut surplus = [calls - calls_kept, changes.saturating_sub(self.size - calls_kept)];
        self.events.retain(|event| {
            let surplus = &mut surplus[usize::from(event.kind.is_change())];
            std::mem::replace(surplus, surplus.saturating_sub(1)) == 0
        });
    }
}

fn buffers<P: Pattern<Settings: AsMut<EventSettings>>>(
    registry: &Registry,
    name: Option<&str>,
) -> Vec<Buffer> {
    let instances =
        name.map_or_else(|| registry.all::<P>(), |name| Vec::from_iter(registry.get(name)));
    instances.iter().map(Buffer::of).collect()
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
                buffer.events.retain(&is_wanted);
                buffer.trim();
            }
            let items = in_order(&buffers).map(|(event, clock)| endpoint.item(event, clock));
            let mut body = format!(r#"{{"{}Events":"#, endpoint.prefix).into_bytes();
            _ = serde_json::Serializer::new(&mut body).collect_seq(items);
            body.push(b'}');
            Ok(([(CONTENT_TYPE, "application/json")], body))
        })
        .await
}

/// By time, but each instance's events keep their order: those of calls are timed a little early.
fn in_order(buffers: &[Buffer]) -> impl Iterator<Item = (&Event, &Clock)> {
    let mut events = Vec::new();
    for buffer in buffers {
        let mut latest = Time::ZERO;
        events.extend(buffer.events.iter().map(|event| {
            latest = latest.max(event.at);
            (latest, event, &buffer.clock)
        }));
    }
    events.sort_by_key(|(at, ..)| *at);
    events.into_iter().map(|(_, event, clock)| (event, clock))
}
