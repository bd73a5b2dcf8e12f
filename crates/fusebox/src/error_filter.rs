use std::fmt;
use std::sync::Arc;

use crate::outcome::{Fault, Repeat};
use crate::{ErrorType, Outcome};

/// Which error types count as failures: for a breaker to record, or for a retry to try again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ErrorFilter {
    /// The types that are failures; any other type is a success. If the list is empty, the failures
    /// are the types that [fail by default](ErrorType::fails_by_default).
    pub record: Vec<ErrorType>,
    /// Types that are neither failure nor success. This list wins over `record`.
    pub ignore: Vec<ErrorType>,
    /// Ignore a type that would fail by default but that `record` leaves out, so that it cannot
    /// pass for a success.
    pub ignore_unlisted: bool,
    /// A function that classifies each type that `ignore` does not match, before `record` is
    /// consulted.
    pub judge: Option<TypeJudge>,
}

/// A function that classifies an error type, or leaves it to the lists by returning `None`. It is
/// called under a lock.
#[derive(Clone)]
pub struct TypeJudge(Arc<JudgeFn>);

type JudgeFn = dyn Fn(&ErrorType) -> Option<Outcome> + Send + Sync;

impl TypeJudge {
    /// Wraps the function.
    pub fn new(judge: impl Fn(&ErrorType) -> Option<Outcome> + Send + Sync + 'static) -> Self {
        Self(Arc::new(judge))
    }
}

impl PartialEq for TypeJudge {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for TypeJudge {}

impl fmt::Debug for TypeJudge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TypeJudge")
    }
}

/// An [`Outcome`] once a filter has classified it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Classification {
    Success,
    Failure,
    Ignored,
}

impl ErrorFilter {
    /// Whether `outcome` is a failure under these lists.
    pub fn is_failure(&self, outcome: &Outcome) -> bool {
        self.classify(outcome) == Classification::Failure
    }

    /// Whether the filter could classify one of Fusebox's own refusals as anything but ignored.
    pub(crate) fn may_count_refusals(&self) -> bool {
        self.judge.is_some() || self.record.iter().any(ErrorType::is_refusal)
    }

    #[inline]
    pub(crate) fn classify(&self, outcome: &Outcome) -> Classification {
        match outcome {
            Outcome::Success => Classification::Success,
            Outcome::Failure => Classification::Failure,
            Outcome::Ignored => Classification::Ignored,
            Outcome::Error(fault) => self.classify_fault(fault),
        }
    }

    fn classify_fault(&self, fault: &Fault) -> Classification {
        let Some(error_type) = fault
            .error_type
            .as_ref()
            .filter(|error_type| **error_type != ErrorType::PANIC)
        else {
            return Classification::Failure;
        };
        let is_exhausted = fault.repeat == Repeat::Exhausted;
        let matches = |entry: &ErrorType| {
            entry.covers(error_type) || is_exhausted && *entry == ErrorType::RETRY_EXHAUSTED
        };
        let fails_by_default = error_type.fails_by_default();
        if self.ignore.iter().any(matches) {
            Classification::Ignored
        } else if let Some(outcome) = self.judge.as_ref().and_then(|judge| judge.0(error_type)) {
            Self::default().classify(&outcome)
        } else if fault.counts_only_if_listed && !self.record.iter().any(matches) {
            Classification::Ignored
        } else if self.record.is_empty() && fails_by_default || self.record.iter().any(matches) {
            Classification::Failure
        } else if error_type.is_refusal() || self.ignore_unlisted && fails_by_default {
            Classification::Ignored
        } else {
            Classification::Success
        }
    }
}
