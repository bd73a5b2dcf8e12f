//! The proxy's own errors, as RFC 9457 bodies with an RFC 9209 `Proxy-Status`.

use std::io::ErrorKind;

use fusebox::{Error, HasErrorType, Rejection};
use fusebox_upstream::UpstreamError;
use http::{HeaderName, HeaderValue, Response, StatusCode};

use crate::telemetry::Count;

/// Why a request got no response from an upstream, or not the whole of one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it is")]
pub enum ProxyError {
    #[error("no route matches this host and path")]
    NoRoute,
    #[error("the path has a `..` segment, or cannot be passed on")]
    BadPath,
    #[error("the request has more than one `Host`")]
    SeveralHosts,
    #[error("the request's headers are too large")]
    HeadersTooLarge,
    #[error("`grpc-timeout` must be a number and a unit, such as `100m`")]
    BadGrpcTimeout,
    #[error("the request's body broke off")]
    ClientBrokeOff,
    #[error("the request's body stopped coming")]
    ClientStalled,
    #[error("the client left")]
    ClientLeft,
    #[error("an equal request, whose response this one waited for, ran out of time")]
    LoadTimedOut,
    #[error("the upstream stalled in the middle of a body")]
    UpstreamStalled,
    #[error("the call's `grpc-timeout` passed with no response")]
    GrpcDeadline,
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
}

impl ProxyError {
    pub(crate) fn is_clients_fault(&self) -> bool {
        self.count() == Count::BadRequest
    }

    pub(crate) fn is_timeout(&self) -> bool {
        self.count() == Count::Timeout
    }

    /// The metric that counts it.
    pub(crate) fn count(&self) -> Count {
        self.describe().0
    }

    /// Returns the error's metric, its status, and its proxy error type of RFC 9209.
    fn describe(&self) -> (Count, StatusCode, &'static str) {
        let bad_request = |status| (Count::BadRequest, status, "http_request_error");
        let timeout = |error_type| (Count::Timeout, StatusCode::GATEWAY_TIMEOUT, error_type);
        match self {
            Self::NoRoute => (
                Count::BadRequest,
                StatusCode::NOT_FOUND,
                "destination_not_found",
            ),
            Self::BadPath
            | Self::SeveralHosts
            | Self::BadGrpcTimeout
            | Self::ClientBrokeOff
            | Self::ClientLeft
            | Self::Upstream(UpstreamError::RequestBody(_)) => bad_request(StatusCode::BAD_REQUEST),
            Self::HeadersTooLarge => bad_request(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE),
            Self::ClientStalled => bad_request(StatusCode::REQUEST_TIMEOUT),
            Self::UpstreamStalled => timeout("connection_write_timeout"),
            Self::LoadTimedOut | Self::GrpcDeadline => timeout("http_response_timeout"),
            Self::Rejected(rejection) => {
                let (count, error_type) = describe_rejection(rejection);
                (count, fusebox::http::status_of(rejection), error_type)
            }
            Self::Upstream(error) if error.is_out_of_descriptors() => (
                Count::OutOfDescriptors,
                StatusCode::SERVICE_UNAVAILABLE,
                "proxy_internal_error",
            ),
            Self::Upstream(error) => (
                Count::Unreachable,
                StatusCode::BAD_GATEWAY,
                upstream_error_type(error),
            ),
        }
    }

    pub(crate) fn response<B: From<String> + Default>(&self, is_grpc: bool) -> Response<B> {
        let (_, status, error_type) = self.describe();
        let retry_after = if let Self::Rejected(rejection) = self {
            rejection.retry_after()
        } else {
            None
        };
        let mut response = if is_grpc {
            fusebox::http::grpc_error(grpc_code(status), &self.to_string())
        } else {
            fusebox::http::problem(status, &self.to_string(), retry_after)
        };
        if let Ok(value) = HeaderValue::try_from(format!("fusebox; error={error_type}")) {
            response
                .headers_mut()
                .insert(const { HeaderName::from_static("proxy-status") }, value);
        }
        response
    }
}

fn grpc_code(status: StatusCode) -> u16 {
    match status {
        StatusCode::BAD_REQUEST => 13,      // INTERNAL
        StatusCode::NOT_FOUND => 12,        // UNIMPLEMENTED
        StatusCode::TOO_MANY_REQUESTS => 8, // RESOURCE_EXHAUSTED
        StatusCode::REQUEST_TIMEOUT | StatusCode::GATEWAY_TIMEOUT => 4, // DEADLINE_EXCEEDED
        _ => 14,                            // UNAVAILABLE
    }
}

fn describe_rejection(rejection: &Rejection) -> (Count, &'static str) {
    match rejection {
        Error::BreakerOpen(_) => (Count::BreakerOpen, "destination_unavailable"),
        Error::RateLimited(_) => (Count::RateLimited, "http_request_error"),
        Error::BulkheadFull(_) => (Count::BulkheadFull, "connection_limit_reached"),
        Error::TimedOut(_) => (Count::Timeout, "http_response_timeout"),
        _ => (Count::BadResponse, "destination_unavailable"),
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
        UpstreamError::Tls(_) => "tls_protocol_error",
        UpstreamError::Protocol(_) | UpstreamError::UnwantedUpgrade => "http_protocol_error",
        _ => "connection_terminated",
    }
}
