//! The circuit breaker.
//!
//! ```text
//!            the rule trips              the wait is over
//!   CLOSED ------------------->  OPEN  ------------------->  HALF_OPEN
//!      ^                           ^        bad probes           |
//!      |                           +-----------------------------+
//!      +---------------------------------------------------------+
//!                              good probes
//! ```
//!
//! A result counts only in the period that admitted its call. A result that arrives after a
//! transition reaches its caller and the totals, but never the new window, and never counts as a
//! probe.

mod abandoned;
mod calls;
mod control;
mod future;
mod locked;
#[cfg(test)]
mod loom_tests;
mod machine;
mod metrics;
mod permit;
mod probes;
mod raw_permit;
mod refusal;
mod replicas;
mod rule;
mod settings;
mod shared;
mod state;
mod state_word;
mod thread_counters;
mod watch;
mod window;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use metrics::{Histogram, Latency, Metrics, Totals};
pub use permit::{OwnedPermit, Permit};
pub(crate) use raw_permit::RawPermit;
pub use refusal::Refusal;
pub use rule::*;
pub use settings::{HalfOpenLimit, Settings};
pub use state::{Cause, Override, State, Status, Transition};
pub use watch::Watch;
pub use window::Counts;

use self::shared::Shared;
use crate::error_filter::Classification;
use crate::events::{Event, Subscriber};
use crate::{Backoff, Builder, Clock, InvalidSetting, Outcome, Pattern, PatternKind};

/// A breaker that could have probed this long ago, and has not, is idle and may be evicted.
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// Stops calling a dependency that is failing, and probes until it is back. Clones share one
/// breaker. See [`Pattern`] for its name, settings and events.
#[derive(Clone)]
pub struct Breaker(pub(crate) Arc<Shared>);

impl Breaker {
    /// Returns a builder with the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    pub(crate) fn with_valid(name: &str, settings: Settings, clock: Clock) -> Self {
        Self(Shared::new(name, settings, clock))
    }

    /// The breaker's current state.
    pub fn state(&self) -> State {
        if self.0.state_word().is(State::Closed) {
            State::Closed
        } else {
            self.status().state
        }
    }

    /// Whether the breaker would admit a call now. Asking does not count as a refusal, and takes no
    /// probe slot.
    pub fn would_admit(&self) -> bool {
        self.0.would_admit()
    }

    /// The breaker's state, with its cause and its timing.
    pub fn status(&self) -> Status {
        self.0.update(|locked, _| locked.core.machine.status)
    }

    /// A snapshot of the breaker's window and totals.
    pub fn metrics(&self) -> Metrics {
        self.0.update(|locked, now| locked.metrics(now))
    }

    /// How long the breaker stays open: as its settings say, or else as its rule does.
    pub fn open_waits(&self) -> Backoff {
        self.0.core.lock().machine.open_waits()
    }

    /// Returns a handle that follows the breaker's state from now on.
    pub fn watch(&self) -> Watch {
        Watch::new(self.clone())
    }

    pub(crate) fn is_failure(&self, outcome: &Outcome) -> bool {
        self.classify(outcome) == Classification::Failure
    }

    pub(crate) fn is_success(&self, outcome: &Outcome) -> bool {
        self.classify(outcome) == Classification::Success
    }

    fn classify(&self, outcome: &Outcome) -> Classification {
        let core = self.0.core.lock();
        core.machine.settings.errors.classify(outcome)
    }

    /// Whether this is the only handle, and the breaker is closed or has long had no call to probe
    /// with.
    pub(crate) fn is_idle(&self) -> bool {
        let is_idle = |status: Status| match status.state {
            State::Closed => true,
            State::Open | State::HalfOpen => {
                status.probe_at.unwrap_or(status.since) + FORGET_AFTER < self.0.clock.now()
            }
            State::ForcedOpen | State::Disabled | State::MetricsOnly => false,
        };
        Arc::strong_count(&self.0) == 1 && is_idle(self.status())
    }
}

impl Pattern for Breaker {
    const KIND: PatternKind = PatternKind::Breaker;

    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), InvalidSetting> {
        settings.validate()
    }

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        settings.validate()?;
        Ok(Self::with_valid(name, settings, clock))
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    #[inline]
    fn clock(&self) -> &Clock {
        &self.0.clock
    }

    fn settings(&self) -> Settings {
        self.0.core.lock().machine.settings.clone()
    }

    /// The state and its timer stay, and the window keeps the latest calls that fit.
    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        settings.validate()?;
        self.0.update(|locked, now| {
            locked.core.journal.reconfigure(settings.events);
            locked.core.machine.reconfigure(settings, now);
            locked.catch_up(now);
        });
        Ok(())
    }

    fn events(&self) -> Vec<Event> {
        self.0.update(|locked, _| locked.core.journal.events())
    }

    fn attach(&self, subscriber: Subscriber) {
        self.0.core.lock().journal.attach(subscriber);
    }
}

/// Only clones are equal.
impl PartialEq for Breaker {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Breaker")
            .field("name", &self.name())
            .field("state", &self.state())
            .finish()
    }
}
