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
    /// The result says nothing about the dependency.
    Ignored,
    /// An error of this type. Each pattern's [`ErrorFilter`] says which of the above it is.
    Error(ErrorType),
}

impl Outcome {
    /// `Ok` is a success, and every `Err` a failure.
    #[inline]
    pub fn of<T, E>(result: &Result<T, E>) -> Self {
        if result.is_ok() { Self::Success } else { Self::Failure }
    }

    /// `Ok` is a success, and an `Err` is judged by its type.
    #[inline]
    pub fn by_type<T, E: HasErrorType>(result: &Result<T, E>) -> Self {
        match result {
            Ok(_) => Self::Success,
            Err(error) => error.error_type().map_or(Self::Failure, Self::Error),
        }
    }

    /// A status below 400 is a success, and any other is judged by its type.
    #[inline]
    pub fn of_status(status: u16) -> Self {
        if status < 400 { Self::Success } else { Self::Error(ErrorType::http(status)) }
    }

    pub(crate) fn into_error_type(self) -> Option<ErrorType> {
        match self {
            Self::Error(error_type) => Some(error_type),
            _ => None,
        }
    }
}

/// Which error types count as failures.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ErrorFilter {
    /// The failures; any other type is a success. If empty, those that
    /// [fail by default](ErrorType::fails_by_default).
    pub record: Vec<ErrorType>,
    /// Types that are neither failure nor success. This list wins over `record`.
    pub ignore: Vec<ErrorType>,
}

/// An [`Outcome`] once a filter has ruled on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Judged {
    Success,
    Failure,
    Ignored,
}

impl ErrorFilter {
    /// Whether `outcome` is a failure under these lists.
    pub fn is_failure(&self, outcome: &Outcome) -> bool {
        self.judge(outcome) == Judged::Failure
    }

    #[inline]
    pub(crate) fn judge(&self, outcome: &Outcome) -> Judged {
        match outcome {
            Outcome::Success => Judged::Success,
            Outcome::Failure => Judged::Failure,
            Outcome::Ignored => Judged::Ignored,
            Outcome::Error(error_type) => self.judge_type(error_type),
        }
    }

    fn judge_type(&self, error_type: &ErrorType) -> Judged {
        let listed = |list: &[ErrorType]| list.iter().any(|entry| entry.covers(error_type));
        let by_default = self.record.is_empty() && error_type.fails_by_default();
        if *error_type == ErrorType::PANIC {
            Judged::Failure
        } else if listed(&self.ignore) {
            Judged::Ignored
        } else if by_default || listed(&self.record) {
            Judged::Failure
        } else if error_type.is_refusal() {
            Judged::Ignored
        } else {
            Judged::Success
        }
    }
}
