use std::convert::Infallible;
use std::io;
use std::time::Duration;

use crate::{
    ErrorType, HasErrorType, RegistryError, breaker, bulkhead, rate_limiter, retry, time_limiter,
};

/// Why a guarded call gave no value: its own error, untouched, or what a pattern did.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// The call ran, and returned this error.
    #[error(transparent)]
    Inner(E),
    /// A breaker refused the call.
    #[error(transparent)]
    BreakerOpen(#[from] breaker::Refusal),
    /// A rate limiter refused the call.
    #[error(transparent)]
    RateLimited(#[from] rate_limiter::Refusal),
    /// A bulkhead or a thread pool refused the call.
    #[error(transparent)]
    BulkheadFull(#[from] bulkhead::Refusal),
    /// A time limiter or a total deadline ended the call.
    #[error(transparent)]
    TimedOut(#[from] time_limiter::Timeout),
    /// The last attempt returned an `Ok` that is a failure, and the retry is set to fail then.
    #[error(transparent)]
    RetriesExhausted(#[from] retry::Exhausted),
    /// The attribute macro names a policy that the installed registry does not have.
    #[error(transparent)]
    NotConfigured(Box<RegistryError>),
}

/// An [`Error`] that a pattern caused. Give your error type a `From` for this, and
/// [`Error::flatten`] and the attribute macro can convert to it.
pub type Rejection = Error<Infallible>;

impl<E> Error<E> {
    /// Returns the call's own error, or else the pattern's rejection.
    #[inline]
    pub fn into_inner(self) -> Result<E, Rejection> {
        self.split()
    }

    /// Returns the call's own error, or else converts the rejection to that type.
    #[inline]
    pub fn flatten(self) -> E
    where
        E: From<Rejection>,
    {
        self.into_inner().unwrap_or_else(E::from)
    }

    #[inline]
    fn split<F>(self) -> Result<E, Error<F>> {
        Err(match self {
            Self::Inner(error) => return Ok(error),
            Self::BreakerOpen(refusal) => refusal.into(),
            Self::RateLimited(refusal) => refusal.into(),
            Self::BulkheadFull(refusal) => refusal.into(),
            Self::TimedOut(timeout) => timeout.into(),
            Self::RetriesExhausted(exhausted) => exhausted.into(),
            Self::NotConfigured(error) => Error::NotConfigured(error),
        })
    }
}

impl Rejection {
    /// Converts the rejection to the error type of a call whose own errors are `E`.
    pub fn widen<E>(self) -> Error<E> {
        let Err(error) = self.split();
        error
    }
}

impl<E> Error<Error<E>> {
    /// Flattens the nested error of one pattern's call inside another's.
    pub fn unnest(self) -> Error<E> {
        self.split().unwrap_or_else(|outer| outer)
    }
}

impl<E: HasErrorType> HasErrorType for Error<E> {
    fn error_type(&self) -> Option<ErrorType> {
        match self {
            Self::Inner(error) => error.error_type(),
            Self::BreakerOpen(_) => Some(ErrorType::BREAKER_OPEN),
            Self::RateLimited(_) => Some(ErrorType::RATE_LIMITED),
            Self::BulkheadFull(_) => Some(ErrorType::BULKHEAD_FULL),
            Self::TimedOut(_) => Some(ErrorType::TIMEOUT),
            Self::RetriesExhausted(_) => Some(ErrorType::RETRY_EXHAUSTED),
            Self::NotConfigured(_) => None,
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Inner(error) => error.retry_after(),
            Self::BreakerOpen(refusal) => refusal.retry_after(),
            Self::RateLimited(refusal) => Some(refusal.retry_after()),
            Self::BulkheadFull(_)
            | Self::TimedOut(_)
            | Self::RetriesExhausted(_)
            | Self::NotConfigured(_) => None,
        }
    }
}

impl HasErrorType for Infallible {
    fn error_type(&self) -> Option<ErrorType> {
        match *self {}
    }
}

impl From<Rejection> for io::Error {
    fn from(rejection: Rejection) -> Self {
        let timed_out = matches!(rejection, Error::TimedOut(_));
        Self::new(
            if timed_out {
                io::ErrorKind::TimedOut
            } else {
                io::ErrorKind::Other
            },
            rejection,
        )
    }
}
