use std::io;

use fusebox::{ErrorType, HasErrorType};
use rustix::io::Errno;

/// Why a request to an upstream failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UpstreamError {
    /// The upstream's name did not resolve.
    #[error("the upstream's name did not resolve: {0}")]
    Resolve(io::Error),
    /// No connection could be made, so the request was never sent.
    #[error("could not connect to the upstream: {0}")]
    Connect(io::Error),
    /// The TLS handshake failed, so the request was never sent.
    #[error("the TLS handshake with the upstream failed: {0}")]
    Tls(io::Error),
    /// The upstream closed a connection that had been idle just as a request went out on it, which
    /// says nothing about its health.
    #[error("the upstream closed an idle connection just as it was reused")]
    ClosedWhileIdle,
    /// The upstream's response was not valid HTTP.
    #[error("the upstream's response is not valid HTTP: {0}")]
    Protocol(hyper::Error),
    /// The upstream switched protocols without being asked to.
    #[error("the upstream switched protocols without being asked to")]
    UnwantedUpgrade,
    /// The connection ended before the response did.
    #[error("the upstream broke off: {}", with_cause(.0))]
    BrokenOff(hyper::Error),
    /// The request's own body failed, which is no fault of the upstream's.
    #[error("the request's body broke off")]
    RequestBody(#[source] hyper::Error),
}

/// Formats an error with its source. hyper's own text may be just "connection error", as for a TLS
/// alert after the handshake.
fn with_cause(error: &hyper::Error) -> String {
    let cause = std::error::Error::source(error);
    cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

impl UpstreamError {
    /// Whether the upstream cannot have seen any of the request.
    pub fn was_never_sent(&self) -> bool {
        matches!(self, Self::Resolve(_) | Self::Connect(_) | Self::Tls(_))
    }

    /// Whether this process has run out of file descriptors.
    pub fn is_out_of_descriptors(&self) -> bool {
        matches!(self, Self::Connect(error) if matches!(Errno::from_io_error(error), Some(Errno::MFILE)))
    }
}

impl From<hyper::Error> for UpstreamError {
    fn from(error: hyper::Error) -> Self {
        if error.is_user() {
            Self::RequestBody(error)
        } else if error.is_parse() {
            Self::Protocol(error)
        } else {
            Self::BrokenOff(error)
        }
    }
}

impl HasErrorType for UpstreamError {
    fn error_type(&self) -> Option<ErrorType> {
        Some(ErrorType::HTTP_CONNECTIVITY)
    }
}
