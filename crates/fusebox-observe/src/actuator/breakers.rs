use std::collections::BTreeMap;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use fusebox::Pattern;
use fusebox::breaker::Override;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::admin::Shared;
use crate::breakers::{self, NO_RATE, Reading};
use crate::problem::Problem;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Details {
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

pub(super) async fn list(State(admin): Shared) -> Response {
    admin
        .read(|admin| {
            let shown = breakers::shown(&admin.registry).into_iter();
            let all = shown.map(|it| (it.name().to_owned(), Details::from(&Reading::of(&it))));
            Json(BTreeMap::from([(
                "circuitBreakers",
                all.collect::<BTreeMap<_, _>>(),
            )]))
        })
        .await
}

pub(super) async fn one(
    State(admin): Shared,
    Path(name): Path<String>,
) -> Result<Json<Details>, Problem> {
    Ok(Json(Details::from(&Reading::of(&breakers::find(
        &admin.registry,
        &name,
    )?))))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Update {
    update_state: String,
}

pub(super) async fn steer(
    State(admin): Shared,
    Path(name): Path<String>,
    update: Result<Json<Update>, JsonRejection>,
) -> Result<Json<Value>, Problem> {
    let breaker = breakers::find(&admin.registry, &name)?;
    let update = update.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let order = match update
        .update_state
        .to_uppercase()
        .replace('-', "_")
        .as_str()
    {
        "CLOSE" => Override::Close,
        "FORCE_OPEN" => Override::ForceOpen,
        "DISABLE" => Override::Disable,
        "RESET" => Override::Reset,
        _ => {
            let detail = "`updateState` must be CLOSE, FORCE_OPEN, DISABLE or RESET";
            return Err(Problem(StatusCode::BAD_REQUEST, detail.into()));
        }
    };
    admin.registry.steer(&breaker, order);
    Ok(Json(json!({
        "circuitBreakerName": name,
        "currentState": breaker.state().as_str(),
        "message": format!("{name} state has been changed successfully"),
    })))
}
