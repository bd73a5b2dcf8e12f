use std::time::Duration;

use crate::{ErrorType, HasErrorType};

/// What a call's result means.
///
/// The `_with` methods take a function from the result to its outcome:
///
/// ```
/// use fusebox::{Breaker, Outcome};
///
/// let breaker = Breaker::builder("search").build()?;
/// let judge = |result: &Result<Vec<u32>, &str>| match result {
///     Ok(hits) if hits.is_empty() => Outcome::Failure,
///     Err("bad query") => Outcome::Ignored,
///     other => Outcome::of(other),
/// };
/// assert_eq!(breaker.call_with(judge, || Ok(vec![])), Ok(vec![]));
/// assert_eq!(breaker.metrics().totals.failures, 1);
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The dependency did its job.
    Success,
    /// The dependency failed, whatever the lists of error types say.
    Failure,
    /// The result says nothing about the dependency, and is not retried.
    Ignored,
    /// An error with a type or a retry hint. Make one from an [`ErrorType`]; each pattern's
    /// [`ErrorFilter`](crate::ErrorFilter) then classifies it as a success, a failure or ignored.
    Error(Fault),
}

/// What is known of an error: its type, and what it says about trying again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub(crate) error_type: Option<ErrorType>,
    pub(crate) repeat: Repeat,
    pub(crate) counts_only_if_listed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repeat {
    NotBefore(Duration),
    Never,
    /// A retry has used up its attempts.
    Exhausted,
}

impl Outcome {
    /// `Ok` is a success, and every `Err` a failure.
    #[inline]
    pub fn of<T, E>(result: &Result<T, E>) -> Self {
        if result.is_ok() {
            Self::Success
        } else {
            Self::Failure
        }
    }

    /// `Ok` is a success, and an `Err` is classified by its type and by the wait that it asks for.
    #[inline]
    pub fn by_type<T, E: HasErrorType>(result: &Result<T, E>) -> Self {
        result
            .as_ref()
            .map_or_else(Self::of_error, |_| Self::Success)
    }

    /// Classifies an error by its type and by the wait that it asks for.
    pub fn of_error(error: &impl HasErrorType) -> Self {
        let outcome = error.error_type().map_or(Self::Failure, Self::from);
        match error.retry_after() {
            Some(wait) => outcome.retry_after(wait),
            None => outcome,
        }
    }

    /// A status below 400 is a success, and any other is classified by its type.
    #[inline]
    pub fn of_status(status: u16) -> Self {
        if status < 400 {
            Self::Success
        } else {
            ErrorType::http(status).into()
        }
    }

    /// Delays any retry by at least `wait`, up to the retry's cap.
    pub fn retry_after(self, wait: Duration) -> Self {
        self.repeating(Repeat::NotBefore(wait))
    }

    /// Forbids a retry, for a call that is not safe to repeat.
    #[inline]
    pub fn no_retry(self) -> Self {
        self.repeating(Repeat::Never)
    }

    /// The same, except that an error is ignored unless a list of error types names it. Use it for
    /// an error that is usually the caller's own doing.
    pub fn only_if_listed(mut self) -> Self {
        if let Self::Error(fault) = &mut self {
            fault.counts_only_if_listed = true;
        }
        self
    }

    /// The error's type, if the outcome is an error that has one.
    pub fn error_type(&self) -> Option<&ErrorType> {
        if let Self::Error(fault) = self {
            fault.error_type.as_ref()
        } else {
            None
        }
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.error_type().is_some_and(ErrorType::is_refusal)
    }

    pub(crate) fn repeat(&self) -> Repeat {
        if let Self::Error(fault) = self {
            fault.repeat
        } else {
            Repeat::NotBefore(Duration::ZERO)
        }
    }

    #[inline]
    pub(crate) fn repeating(self, repeat: Repeat) -> Self {
        match self {
            Self::Success | Self::Ignored => self,
            Self::Failure => Self::Error(Fault {
                error_type: None,
                repeat,
                counts_only_if_listed: false,
            }),
            Self::Error(fault) => Self::Error(Fault { repeat, ..fault }),
        }
    }
}

impl From<ErrorType> for Outcome {
    fn from(error_type: ErrorType) -> Self {
        Self::Error(Fault {
            error_type: Some(error_type),
            repeat: Repeat::NotBefore(Duration::ZERO),
            counts_only_if_listed: false,
        })
    }
}
