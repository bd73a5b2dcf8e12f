//! What trips a breaker and what closes it: decisions over plain data, with no clock and no lock.

mod consecutive;
mod count;
mod hystrix;
mod rate;
mod sentinel;
mod settings;
mod spring_retry;
mod trip;

use std::fmt::Debug;
use std::time::Duration;

pub use consecutive::Consecutive;
pub use count::Count;
pub use hystrix::Hystrix;
pub use rate::{Rate, SlowCalls, Window};
pub use sentinel::{Grade, Sentinel};
pub use settings::{CustomRule, RuleSettings};
pub use spring_retry::SpringRetry;
pub use trip::{Criterion, Measure, Trip};

use super::Counts;
use crate::clock::Time;

/// Decides when a breaker opens, and when it closes again.
///
/// The breaker calls its rule under a lock, so a rule must be quick and must not call the breaker.
/// A rule sees only the results of calls admitted since the last transition, and never ignored
/// ones.
pub trait Rule: Debug + Send + 'static {
    /// What the rule needs from the breaker. The breaker asks again at each transition.
    fn needs(&self) -> Needs;

    /// Records the result of a call made while closed.
    fn record(&mut self, call: Call) -> Verdict;

    /// Records `count` quick successes, which came after the last result that the rule saw. The
    /// breaker calls this only after a verdict of [`Verdict::HealthyUntil`].
    fn record_successes(&mut self, count: u64) {
        let _ = count;
    }

    /// Records the result of a probe, which `so_far` includes. If every probe has finished and the
    /// rule has not decided, the breaker admits as many again.
    fn record_probe(&mut self, call: Call, so_far: Counts) -> ProbeVerdict;

    /// The calls in the rule's window at `now`, for metrics.
    fn window(&self, now: Time) -> Counts;

    /// Forgets every call. The breaker has just changed state.
    fn clear(&mut self);

    /// Applies new settings and keeps the window, or returns `false` to have the rule replaced.
    fn reconfigure(&mut self, settings: &RuleSettings, now: Time) -> bool {
        let _ = (settings, now);
        false
    }
}

/// What a [`Rule`] needs from its breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Needs {
    /// Whether [`Call::at`] must be exact. If not, it may be a few milliseconds early. Default on.
    pub exact_time: bool,
    /// If set, calls are timed, and those that take longer than this are slow. Default off.
    pub slow_after: Option<Duration>,
    /// How many probes to admit. With none, the breaker closes when its wait is over. Default 1.
    pub probes: u32,
    /// How long to stay open where the breaker's settings do not say. Default 60 s.
    pub open_wait: Duration,
    /// Whether a call at the very instant that the wait ends is still refused. Default off.
    pub wait_is_inclusive: bool,
}

impl Default for Needs {
    fn default() -> Self {
        Self {
            exact_time: true,
            slow_after: None,
            probes: 1,
            open_wait: Duration::from_secs(60),
            wait_is_inclusive: false,
        }
    }
}

/// A finished call, as a [`Rule`] sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// When the call ended. This is never earlier than the end of the previous call.
    pub at: Time,
    /// Whether the call failed.
    pub failed: bool,
    /// Whether the call took longer than [`Needs::slow_after`].
    pub slow: bool,
    pub(super) nanos: u64,
}

impl Call {
    /// How long the call took, or zero unless [`Needs::slow_after`] is set.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.nanos)
    }
}

/// A [`Rule`]'s decision on a call made while closed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Stay closed, and pass every result to the rule.
    Healthy,
    /// Stay closed. No quick success before this time can trip the rule, whatever failures come
    /// between, so the breaker may count those without its lock and hand them over in batches.
    HealthyUntil(Time),
    /// Open.
    Trip(Trip),
}

/// A [`Rule`]'s decision on a probe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeVerdict {
    /// Stay half-open.
    Undecided,
    /// Close.
    Close,
    /// Open again.
    Reopen(Trip),
}

impl ProbeVerdict {
    /// The verdict of a rule that decides on a single probe.
    pub fn of_one(is_bad: bool, criterion: &'static Criterion) -> Self {
        if is_bad {
            Self::Reopen(Trip::of_counts(criterion, 1, 1))
        } else {
            Self::Close
        }
    }
}
