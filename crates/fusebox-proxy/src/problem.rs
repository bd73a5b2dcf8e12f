//! The proxy's own errors, as RFC 9457 bodies with an RFC 9209 `Proxy-Status`.

use std::io::ErrorKind;

use fusebox::{Error, ErrorType, HasErrorType, Outcome, Rejection};
use fusebox_upstream::UpstreamError;
use http::{HeaderName, HeaderValue, Response, StatusCode};

use crate::answer::Answer;
use crate::call::Kind;
use crate::meter::Count;

/// Why a request got no answer from an upstream, or not the whole of one.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("no route matches this host and path")]
    NoRoute,
    #[error("the path has a `..` segment, or cannot be passed on")]
    BadPath,
    #[error("the request has more than one `Host`")]
    SeveralHosts,
    #[error("the request's body broke off")]
    ClientBrokeOff,
    #[error("an equal request, whose answer this one waited for, ran out of time")]
    LoadTimedOut,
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
        self.count() == Count::BadRequest
    }

    pub(crate) fn is_upstreams_fault(&self) -> bool {
        !matches!(self.count(), Count::BadRequest | Count::OutOfDescriptors)
            && !matches!(self, Self::Upstream(UpstreamError::ClosedWhileIdle))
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
            Self::Rejected(Error::TimedOut(_)) | Self::UpstreamStalled | Self::LoadTimedOut => {
                Count::Timeout
            }
            Self::Rejected(_) => Count::BadAnswer,
            Self::NoRoute
            | Self::BadPath
            | Self::SeveralHosts
            | Self::ClientBrokeOff
            | Self::ClientStalled
            | Self::Upstream(UpstreamError::RequestBody(_)) => Count::BadRequest,
            Self::Upstream(error) if error.is_out_of_descriptors() => Count::OutOfDescriptors,
            Self::Upstream(_) => Count::Unreachable,
        }
    }

    /// With the proxy error type of RFC 9209.
    fn status(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NoRoute => (StatusCode::NOT_FOUND, "destination_not_found"),
            Self::BadPath
            | Self::SeveralHosts
            | Self::ClientBrokeOff
            | Self::Upstream(UpstreamError::RequestBody(_)) => {
                (StatusCode::BAD_REQUEST, "http_request_error")
            }
            Self::ClientStalled => (StatusCode::REQUEST_TIMEOUT, "http_request_error"),
            Self::UpstreamStalled => (StatusCode::GATEWAY_TIMEOUT, "connection_write_timeout"),
            Self::Rejected(rejection) => (
                fusebox::http::status_of(rejection),
                rejection_type(rejection),
            ),
            Self::LoadTimedOut => (StatusCode::GATEWAY_TIMEOUT, "http_response_timeout"),
            Self::Upstream(error) if error.is_out_of_descriptors() => {
                (StatusCode::SERVICE_UNAVAILABLE, "proxy_internal_error")
            }
            Self::Upstream(error) => (StatusCode::BAD_GATEWAY, upstream_error_type(error)),
        }
    }

    pub(crate) fn response(&self, kind: Kind) -> Response<Answer> {
        let (status, error_type) = self.status();
        let retry_after = if let Self::Rejected(rejection) = self {
            rejection.retry_after()
        } else {
            None
        };
        let mut response = match kind {
            Kind::Grpc => fusebox::http::grpc_error(grpc_code(status), &self.to_string()),
            _ => fusebox::http::problem(status, &self.to_string(), retry_after),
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
        UpstreamError::Tls(_) => "tls_protocol_error",
        UpstreamError::Protocol(_) | UpstreamError::UnwantedUpgrade => "http_protocol_error",
        _ => "connection_terminated",
    }
}
