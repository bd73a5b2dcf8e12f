//! What the patterns report: buffered for later, and sent to subscribers as it happens.
//!
//! Changes of state, failures and routine calls are buffered apart, so a flood of one kind never
//! pushes another out of sight. No subscriber's code runs during a call.

mod journal;
mod subscription;

use std::time::Duration;

use smol_str::SmolStr;

pub(crate) use journal::Journal;
pub(crate) use subscription::Subscriber;
pub use subscription::{Interest, Subscription};

use crate::breaker::{Transition, Trip};
use crate::clock::Time;
use crate::invalid_setting::require;
use crate::retry::OutOf;
use crate::{ErrorType, InvalidSetting, PatternKind};

/// Something that happened in one instance of a pattern.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    name: SmolStr,
    /// The kind of pattern that reported the event.
    pub pattern: PatternKind,
    /// When the event happened, on that instance's clock. For a call's result, it may be a few
    /// milliseconds early.
    pub at: Time,
    /// What happened.
    pub kind: EventKind,
}

impl Event {
    /// The name of the instance that reported the event.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// What an [`Event`] reports. Routine ones are reported only with [`EventSettings::routine`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum EventKind {
    /// A call succeeded. Routine.
    Success(CallReport),
    /// A call failed.
    Failure(CallReport),
    /// A call ended in an error that does not count.
    Ignored(CallReport),
    /// A call was refused. Routine.
    Refused,
    /// A breaker's rule was met. In the metrics-only state, this is all that comes of it.
    LimitReached(Trip),
    /// A breaker changed state.
    Transition(Transition),
    /// A breaker was reset.
    Reset,
    /// An attempt failed, and a retry will make another.
    Retrying {
        /// The attempts so far.
        attempts: u32,
        /// The wait before the next attempt.
        wait: Duration,
        /// The type of the error, if it had one.
        error: Option<ErrorType>,
    },
    /// A call succeeded after being retried.
    Recovered {
        /// The attempts that the call took.
        attempts: u32,
    },
    /// An attempt failed, and a retry could not make another.
    GaveUp {
        /// The attempts that the retry made.
        attempts: u32,
        /// What the retry ran out of.
        out_of: OutOf,
        /// The type of the last error, if it had one.
        error: Option<ErrorType>,
    },
    /// A time limiter's call ran out of time.
    TimedOut,
    /// A cache served an expired value, since a load failed.
    ServedStale,
    /// A rate limiter, bulkhead or thread pool let a call in. Routine.
    Admitted,
    /// A call left a bulkhead or a thread pool. Routine.
    Finished,
    /// A cache had a fresh value. Routine.
    CacheHit,
    /// A cache had no fresh value. Routine.
    CacheMiss,
    /// A fallback replaced an error. Routine.
    FellBack,
}

/// What is known of a finished call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallReport {
    /// How long the call took, if the instance times its calls.
    pub elapsed: Option<Duration>,
    /// The type of the call's error, if it had one.
    pub error: Option<ErrorType>,
}

/// Which events an instance reports, and how many it keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventSettings {
    /// How many events to keep of each category: changes of state, failures, and routine calls.
    /// Default 100.
    pub buffer: u32,
    /// Also report successes, refusals and the like, which makes every call take a lock. Default off.
    pub routine: bool,
}

impl Default for EventSettings {
    fn default() -> Self {
        Self {
            buffer: 100,
            routine: false,
        }
    }
}

impl EventSettings {
    pub(crate) fn validate(self) -> Result<(), InvalidSetting> {
        let fits = (1..=1_000_000).contains(&self.buffer);
        require(fits, "events.buffer", self.buffer, "from 1 to 1,000,000")
    }
}

/// The categories of event, each of which has its own buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Category {
    Failures,
    Changes,
    Routine,
}

impl EventKind {
    /// Whether the event is a change of state: a transition, a limit reached or a reset.
    pub fn is_change(&self) -> bool {
        self.category() == Category::Changes
    }

    #[inline]
    fn category(&self) -> Category {
        match self {
            Self::LimitReached(_) | Self::Transition(_) | Self::Reset => Category::Changes,
            Self::Failure(_)
            | Self::Ignored(_)
            | Self::Retrying { .. }
            | Self::Recovered { .. }
            | Self::GaveUp { .. }
            | Self::TimedOut
            | Self::ServedStale => Category::Failures,
            Self::Success(_)
            | Self::Refused
            | Self::Admitted
            | Self::Finished
            | Self::CacheHit
            | Self::CacheMiss
            | Self::FellBack => Category::Routine,
        }
    }
}
