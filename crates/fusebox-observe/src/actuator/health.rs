//! Health, in Spring Boot's shape.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use fusebox::component::{Health, HealthIndicator};
use fusebox::{Breaker, Pattern, RateLimiter, breaker};
use serde::Serialize;
use serde_json::{Value, json};

use super::breakers::Details;
use crate::admin::{Admin, Shared};
use crate::breakers::Reading;
use crate::problem::Problem;

const UP: &str = "UP";
const DOWN: &str = "DOWN";
const DRAINING: &str = "OUT_OF_SERVICE";
const UNKNOWN: &str = "UNKNOWN";

#[derive(Serialize)]
pub(super) struct Report {
    status: &'static str,
    #[serde(flatten)]
    rest: Value,
}

type Reports = BTreeMap<String, Report>;

impl Report {
    fn bare(status: &'static str) -> Self {
        Self {
            status,
            rest: Value::Null,
        }
    }

    /// As in Spring, a status of a pattern's own, such as `CIRCUIT_OPEN`, has no say.
    fn of_all(key: &str, parts: &Reports) -> Self {
        let is_present = |status: &&str| parts.values().any(|part| part.status == *status);
        let status = [DOWN, DRAINING, UP]
            .into_iter()
            .find(is_present)
            .unwrap_or(UNKNOWN);
        Self {
            status,
            rest: json!({key: parts}),
        }
    }
}

impl IntoResponse for Report {
    fn into_response(self) -> Response {
        let is_failing = matches!(self.status, DOWN | DRAINING);
        (
            if is_failing {
                StatusCode::SERVICE_UNAVAILABLE
            } else {
                StatusCode::OK
            },
            Json(self),
        )
            .into_response()
    }
}

pub(crate) fn status_of(health: Health) -> &'static str {
    match health {
        Health::Up => UP,
        Health::Degraded => "DEGRADED",
        Health::Down => DOWN,
    }
}

pub(super) async fn liveness() -> Report {
    Report::bare(UP)
}

pub(super) async fn readiness(State(admin): Shared) -> Report {
    ready(&admin)
}

fn ready(admin: &Admin) -> Report {
    Report::bare(if admin.readiness.is_draining() {
        DRAINING
    } else {
        UP
    })
}

pub(super) async fn whole(State(admin): Shared) -> Response {
    admin
        .read(|admin| {
            let mut report = Report::of_all("components", &components(admin));
            report.rest["groups"] = json!(["liveness", "readiness"]);
            report
        })
        .await
}

pub(super) async fn part(State(admin): Shared, Path(name): Path<String>) -> Response {
    let unknown = Problem::unknown("health component", &name);
    admin
        .read(move |admin| components(admin).remove(&name).ok_or(unknown))
        .await
}

pub(super) async fn instance(
    State(admin): Shared,
    Path((group, name)): Path<(String, String)>,
) -> Response {
    let unknown = Problem::unknown("health component", &format!("{group}/{name}"));
    admin
        .read(move |admin| {
            groups(admin)
                .remove(&group)
                .and_then(|mut it| it.remove(&name))
                .ok_or(unknown)
        })
        .await
}

fn groups(admin: &Admin) -> BTreeMap<String, Reports> {
    let registry = &admin.registry;
    let mut groups = BTreeMap::<String, Reports>::from([
        (
            "circuitBreakers".into(),
            registry.all().iter().filter_map(of_breaker).collect(),
        ),
        (
            "rateLimiters".into(),
            registry.all().iter().filter_map(of_limiter).collect(),
        ),
    ]);
    for published in registry.snapshots() {
        let Some(health) = published.snapshot.health else {
            continue;
        };
        let rest = json!({"details": {"summary": published.snapshot.summary}});
        let group = groups.entry(format!("{}s", published.kind)).or_default();
        group.insert(
            published.name,
            Report {
                status: status_of(health),
                rest,
            },
        );
    }
    groups
}

fn components(admin: &Admin) -> Reports {
    let groups = groups(admin)
        .into_iter()
        .map(|(name, parts)| (name, Report::of_all("details", &parts)));
    let own = [
        ("livenessState", Report::bare(UP)),
        ("readinessState", ready(admin)),
    ];
    groups
        .chain(own.map(|(name, report)| (name.into(), report)))
        .collect()
}

fn of_breaker(breaker: &Breaker) -> Option<(String, Report)> {
    let reading = Reading::of(breaker);
    let status = match (reading.metrics.status.state, reading.health) {
        (_, HealthIndicator::Off) => return None,
        (breaker::State::Closed, _) => UP,
        (breaker::State::Open, HealthIndicator::MayFail) => DOWN,
        (breaker::State::Open, _) => "CIRCUIT_OPEN",
        (breaker::State::HalfOpen, _) => "CIRCUIT_HALF_OPEN",
        _ => UNKNOWN,
    };
    let rest = json!({"details": Details::from(&reading)});
    Some((breaker.name().into(), Report { status, rest }))
}

fn of_limiter(limiter: &RateLimiter) -> Option<(String, Report)> {
    let metrics = limiter.metrics();
    let settings = limiter.settings();
    let status = match settings.health {
        HealthIndicator::Off => return None,
        _ if metrics.available > 0 || metrics.waiting == 0 => UP,
        _ if metrics.next_wait <= settings.max_wait => UNKNOWN,
        HealthIndicator::Shown => "RATE_LIMITED",
        HealthIndicator::MayFail => DOWN,
    };
    let details = json!({"availablePermissions": metrics.available, "numberOfWaitingThreads": metrics.waiting});
    Some((
        limiter.name().into(),
        Report {
            status,
            rest: json!({"details": details}),
        },
    ))
}
