use std::fmt::Display;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

/// An error response, with a sentence that says what to do about it.
#[derive(Debug)]
pub(crate) struct Problem(pub(crate) StatusCode, pub(crate) String);

impl Problem {
    pub(crate) fn unknown(what: impl Display, name: &str) -> Self {
        Self(
            StatusCode::NOT_FOUND,
            format!("no {what} is named {name:?}"),
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        fusebox::http::problem::<Body>(self.0, &self.1, None)
    }
}
