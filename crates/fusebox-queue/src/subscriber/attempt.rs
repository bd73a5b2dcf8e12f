//! The plain data that describes one attempt at a message.

use std::time::Duration;

use super::evidence::Counts;
use crate::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AttemptKind {
    First,
    /// The first attempt at a message that was [set aside](super::schedule::Schedule::set_aside).
    Deferred,
    /// An attempt after a random number of first attempts. Its failure adds to the odds.
    Trial,
    /// An attempt after a wait. Its failure may be a strike.
    Retry,
}

/// One attempt at a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Attempt {
    pub(super) key: Key,
    /// Attempts are numbered as they start.
    pub(super) number: u64,
    pub(super) kind: AttemptKind,
    /// The counts of first attempts when this attempt started.
    pub(super) counts: Counts,
}

/// Identifies a message for as long as the subscriber has it.
pub(super) type Key = u64;

/// An attempt that has just failed.
#[derive(Clone, Copy, Debug)]
pub(super) struct FailedAttempt<'a> {
    pub(super) attempt: Attempt,
    pub(super) failure: &'a Failure,
    pub(super) is_probe: bool,
    /// The message blocks a partition or a message group.
    pub(super) is_ordered: bool,
    pub(super) is_redelivery: bool,
    /// The longest that the message may wait for its next attempt.
    pub(super) longest_wait: Duration,
}
