//! The proxy's own errors, as RFC 9457 bodies with an RFC 9209 `Proxy-Status`.

use std::io::ErrorKind;
use std::time::Duration;

use fusebox::breaker::Refusal;
use fusebox::{ErrorType, Outcome};
use fusebox_upstream::UpstreamError;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Response, StatusCode};

use crate::answer::Answer;

/// Why a request got no answer from an upstream.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("no route matches this path")]
    NoRoute,
    #[error("the path has a `..` segment, or cannot be passed on")]
    BadPath,
    #[error("the request's body stopped coming")]
    StalledUpload,
    #[error(transparent)]
    BreakerOpen(#[from] Refusal),
    #[error("the route has its limit of {0} requests in flight")]
    Full(usize),
    #[error("the upstream did not answer within {0:?}")]
    TimedOut(Duration),
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
}

impl Problem {
    pub(crate) fn is_clients_fault(&self) -> bool {
        self.status().0.is_client_error()
    }

    pub(crate) fn outcome(&self) -> Option<Outcome> {
        match self {
            _ if self.is_clients_fault() => None,
            Self::TimedOut(_) => Some(Outcome::Error(ErrorType::HTTP_TIMEOUT)),
            _ => Some(Outcome::Error(ErrorType::HTTP_CONNECTIVITY)),
        }
    }

    /// With the proxy error type of RFC 9209.
    fn status(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NoRoute => (StatusCode::NOT_FOUND, "destination_not_found"),
            Self::BadPath | Self::Upstream(UpstreamError::RequestBody(_)) => {
                (StatusCode::BAD_REQUEST, "http_request_error")
            }
            Self::StalledUpload => (StatusCode::REQUEST_TIMEOUT, "http_request_error"),
            Self::BreakerOpen(_) => (StatusCode::SERVICE_UNAVAILABLE, "destination_unavailable"),
            Self::Full(_) => (StatusCode::SERVICE_UNAVAILABLE, "connection_limit_reached"),
            Self::TimedOut(_) => (StatusCode::GATEWAY_TIMEOUT, "http_response_timeout"),
            Self::Upstream(error) => (StatusCode::BAD_GATEWAY, upstream_error_type(error)),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        if let Self::BreakerOpen(refusal) = self { refusal.retry_after() } else { None }
    }

    pub(crate) fn response(&self) -> Response<Answer> {
        let (status, error_type) = self.status();
        let body = serde_json::json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": self.to_string(),
        });
        let mut response = Response::new(Answer::whole(format!("{body}\n").into()));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers
            .insert(CONTENT_TYPE, const { HeaderValue::from_static("application/problem+json") });
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
        if let Ok(value) = HeaderValue::try_from(format!("fusebox; error={error_type}")) {
            headers.insert(const { HeaderName::from_static("proxy-status") }, value);
        }
        if let Some(wait) = self.retry_after() {
            headers.insert(RETRY_AFTER, (wait.as_millis().div_ceil(1000).max(1) as u64).into());
        }
        response
    }
}

fn upstream_error_type(error: &UpstreamError) -> &'static str {
    match error {
        UpstreamError::Resolve(_) => "dns_error",
        UpstreamError::Connect(error) => match error.kind() {
            ErrorKind::ConnectionRefused => "connection_refused",
            ErrorKind::TimedOut => "connection_timeout",
            _ => "destination_ip_unroutable",
        },
        UpstreamError::Protocol(_) => "http_protocol_error",
        _ => "connection_terminated",
    }
}
