//! The proxy's own errors, as RFC 9457 bodies with an RFC 9209 `Proxy-Status`.

use std::io::ErrorKind;

use fusebox::{Error, ErrorType, HasErrorType, Outcome, Rejection};
use fusebox_upstream::UpstreamError;
use http::{HeaderName, HeaderValue, Response, StatusCode};

use crate::answer::Answer;
use crate::meter::Count;

/// Why a request got no answer from an upstream, or not the whole of one.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("no route matches this path")]
    NoRoute,
    #[error("the path has a `..` segment, or cannot be passed on")]
    BadPath,
    #[error("the request's body stopped coming")]
    ClientStalled,
    #[error("the upstream stalled in the middle of a body")]
    UpstreamStalled,
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
}

impl Problem {
    pub(crate) fn is_clients_fault(&self) -> bool {
        matches!(self, Self::ClientStalled | Self::Upstream(UpstreamError::RequestBody(_)))
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::UpstreamStalled => ErrorType::TIMEOUT.into(),
            _ => ErrorType::HTTP_CONNECTIVITY.into(),
        }
    }

    pub(crate) fn count(&self) -> Count {
        match self {
            Self::Rejected(Error::BreakerOpen(_)) => Count::BreakerOpen,
            Self::Rejected(Error::RateLimited(_)) => Count::RateLimited,
            Self::Rejected(Error::BulkheadFull(_)) => Count::BulkheadFull,
            Self::Rejected(Error::TimedOut(_)) | Self::UpstreamStalled => Count::Timeout,
            Self::Rejected(_) => Count::BadAnswer,
            Self::Upstream(_) if !self.is_clients_fault() => Count::Unreachable,
            _ => Count::BadRequest,
        }
    }

    /// With the proxy error type of RFC 9209.
    fn status(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NoRoute => (StatusCode::NOT_FOUND, "destination_not_found"),
            Self::BadPath | Self::Upstream(UpstreamError::RequestBody(_)) => {
                (StatusCode::BAD_REQUEST, "http_request_error")
            }
            Self::ClientStalled => (StatusCode::REQUEST_TIMEOUT, "http_request_error"),
            Self::UpstreamStalled => (StatusCode::GATEWAY_TIMEOUT, "connection_write_timeout"),
            Self::Rejected(rejection) => {
                (fusebox::http::status_of(rejection), rejection_type(rejection))
            }
            Self::Upstream(error) => (StatusCode::BAD_GATEWAY, upstream_error_type(error)),
        }
    }

    pub(crate) fn response(&self) -> Response<Answer> {
        let (status, error_type) = self.status();
        let retry_after =
            if let Self::Rejected(rejection) = self { rejection.retry_after() } else { None };
        let mut response = fusebox::http::problem(status, &self.to_string(), retry_after);
        if let Ok(value) = HeaderValue::try_from(format!("fusebox; error={error_type}")) {
            response.headers_mut().insert(const { HeaderName::from_static("proxy-status") }, value);
        }
        response
    }
}

fn rejection_type(rejection: &Rejection) -> &'static str {
    match rejection {
        Error::RateLimited(_) => "http_request_error",
        Error::BulkheadFull(_) => "connection_limit_reached",
        Error::TimedOut(_) => "http_response_timeout",
        _ => "destination_unavailable",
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
        UpstreamError::Protocol(_) | UpstreamError::UnwantedUpgrade => "http_protocol_error",
        _ => "connection_terminated",
    }
}
