//! How an attempt ended, as plain data.

use std::time::Duration;

use smol_str::SmolStr;

use super::held::Verdict;
use crate::{ErrorType, Outcome};

/// Why an [`Attempt`](super::Attempt) is being finished.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The dependency gave this result, good or bad.
    Completed(Outcome),
    /// Time ran out while the dependency was being waited for. The type is the failure to record.
    TimedOut(ErrorType),
    /// The caller was slow, stalled or malformed.
    CallerFailed,
    /// The caller no longer wants it. If it was already slow, it counts as slow.
    Cancelled,
    /// It says nothing about the dependency, as when another attempt has won.
    Discarded,
}

/// What came of one attempt. The stages, the retry and monitoring all read this same record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttemptRecord {
    /// The name of the endpoint, if a [`Balancer`](super::Balancer) chose one.
    pub endpoint: Option<SmolStr>,
    /// What the attempt says about the dependency, if it says anything.
    pub outcome: Option<Outcome>,
    /// Why it ended.
    pub cause: Cause,
    /// The time from sending the request to the start of the response, or else to the end.
    pub latency: Duration,
    /// Whether its caller had left before it ended.
    pub was_abandoned: bool,
}

/// Why an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The dependency gave a result, good or bad.
    Completed,
    /// The dependency took too long.
    TimedOut,
    /// Time ran out, and most of it had gone in a local queue.
    TimedOutInQueue,
    /// It was abandoned and ended badly, but long after, when the dependency had recovered.
    Outdated,
    /// The caller was slow, stalled or malformed.
    CallerFailed,
    /// The caller cancelled it.
    Cancelled,
    /// It was no longer needed.
    Discarded,
}

/// Who ended an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndedBy {
    /// The dependency that was called.
    Dependency,
    /// The caller.
    Caller,
    /// The pipeline, by one of its limits or decisions.
    Pipeline,
}

impl AttemptRecord {
    /// Who ended the attempt.
    pub fn ended_by(&self) -> EndedBy {
        match self.cause {
            Cause::Completed => EndedBy::Dependency,
            Cause::CallerFailed | Cause::Cancelled => EndedBy::Caller,
            Cause::TimedOut | Cause::TimedOutInQueue | Cause::Outdated | Cause::Discarded => {
                EndedBy::Pipeline
            }
        }
    }

    pub(super) fn verdict(&self) -> Verdict<'_> {
        match &self.outcome {
            Some(outcome) => outcome.into(),
            None if self.cause == Cause::Cancelled => Verdict::Cancelled,
            None => Verdict::Nothing,
        }
    }
}
