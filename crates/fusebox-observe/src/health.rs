//! Health reports, in Spring Boot's shape.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use fusebox::component::Health;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) const UP: &str = "UP";
pub(crate) const DOWN: &str = "DOWN";
pub(crate) const DRAINING: &str = "OUT_OF_SERVICE";
pub(crate) const UNKNOWN: &str = "UNKNOWN";

#[derive(Serialize)]
pub(crate) struct Report {
    status: &'static str,
    /// The JSON fields beside `status`.
    #[serde(flatten)]
    pub(crate) fields: Value,
}

/// Reports by name.
pub(crate) type Reports = BTreeMap<String, Report>;

impl Report {
    pub(crate) fn new(status: &'static str) -> Self {
        Self {
            status,
            fields: Value::Null,
        }
    }

    pub(crate) fn with_details(status: &'static str, details: impl Serialize) -> Self {
        Self {
            status,
            fields: json!({"details": details}),
        }
    }

    /// Combines `parts`, and lists them under `key`. As in Spring, a pattern's own status, such as
    /// `CIRCUIT_OPEN`, does not affect the result.
    pub(crate) fn aggregate(key: &str, parts: &Reports) -> Self {
        let is_present = |status: &&str| parts.values().any(|part| part.status == *status);
        let status = [DOWN, DRAINING, UP]
            .into_iter()
            .find(is_present)
            .unwrap_or(UNKNOWN);
        Self {
            status,
            fields: json!({key: parts}),
        }
    }
}

impl IntoResponse for Report {
    fn into_response(self) -> Response {
        let status = match self.status {
            DOWN | DRAINING => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::OK,
        };
        (status, Json(self)).into_response()
    }
}

pub(crate) fn status_of(health: Health) -> &'static str {
    match health {
        Health::Up => UP,
        Health::Degraded => "DEGRADED",
        Health::Down => DOWN,
    }
}
