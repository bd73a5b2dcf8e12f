//! The endpoints that show and override breakers.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use fusebox::Pattern;
use fusebox::breaker::Override;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::breakers::{self, Reading};
use crate::patterns::breaker::Details;
use crate::problem::Problem;
use crate::state::Shared;

pub(super) async fn list(State(admin): Shared) -> Response {
    admin
        .read(|admin| {
            let mut by_name = BTreeMap::new();
            for breaker in breakers::shown(&admin.registry) {
                let details = Details::from(&Reading::of(&breaker));
                by_name.insert(breaker.name().to_owned(), details);
            }
            Json(BTreeMap::from([("circuitBreakers", by_name)]))
        })
        .await
}

pub(super) async fn show(
    State(admin): Shared,
    Path(name): Path<String>,
) -> Result<Json<Details>, Problem> {
    let breaker = breakers::find(&admin.registry, &name)?;
    Ok(Json(Details::from(&Reading::of(&breaker))))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Update {
    update_state: String,
}

pub(super) async fn update(
    State(admin): Shared,
    Path(name): Path<String>,
    update: Result<Json<Update>, JsonRejection>,
) -> Result<Json<Value>, Problem> {
    let breaker = breakers::find(&admin.registry, &name)?;
    let update = update.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let command = match update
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
    admin.registry.steer(&breaker, command);
    Ok(Json(json!({
        "circuitBreakerName": name,
        "currentState": breaker.state().as_str(),
        "message": format!("{name} state has been changed successfully"),
    })))
}
