use std::fmt;
use std::time::Duration;

use smol_str::SmolStr;

use super::{Cause, State};
use crate::clock::Time;

/// A breaker's refusal of a call: which breaker, why, and for how long.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    breaker: SmolStr,
    state: State,
    cause: Cause,
    /// The time until the breaker probes. It is an offset from zero, since a `Duration` would cost
    /// a division on the refusal path.
    remaining: Time,
}

/// Why a breaker is refusing calls. It holds for every call before `until`, unless the breaker
/// changes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RefusalState {
    pub(super) state: State,
    pub(super) cause: Cause,
    pub(super) since: Time,
    pub(super) until: Time,
}

impl RefusalState {
    #[inline]
    pub(super) fn refusal(self, breaker: SmolStr, now: Time) -> Refusal {
        // A recent reading can be older than the opening itself.
        let now = now.max(self.since);
        let remaining = Time::from_nanos(self.until.as_nanos().saturating_sub(now.as_nanos()));
        Refusal {
            breaker,
            state: self.state,
            cause: self.cause,
            remaining,
        }
    }
}

impl Refusal {
    /// The breaker's name.
    pub fn name(&self) -> &str {
        &self.breaker
    }

    /// The breaker's state: open, forced open, or half-open with no free probe slot.
    pub fn state(&self) -> State {
        self.state
    }

    /// Why the breaker opened.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// How long after the refusal the breaker will probe, where that is known. It may be a few
    /// milliseconds too long, and is never too short.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.state == State::Open).then(|| self.remaining - Time::ZERO)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "breaker {:?} is {}: {}; ",
            self.breaker, self.state, self.cause
        )?;
        match self.retry_after() {
            Some(wait) => write!(f, "it will probe in {wait:.1?}"),
            None if self.state == State::HalfOpen => f.write_str("it is waiting for its probes"),
            None => f.write_str("it will not probe until it is closed by hand"),
        }
    }
}

impl std::error::Error for Refusal {}
