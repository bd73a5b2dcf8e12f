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
//! A result counts only in the period that admitted its call. One that comes after a transition
//! reaches its caller and the totals, but never the new window, and is never taken for a probe.

mod following;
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
mod rule;
mod settings;
mod shared;
mod state;
mod state_word;
mod tallies;
mod watch;
mod window;

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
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

use self::future::Guarded;
use self::shared::Shared;
use crate::events::{Event, EventKind, Subscriber};
use crate::{Backoff, Builder, Clock, Error, InvalidSetting, Outcome, Pattern, PatternKind};

/// A breaker that could have probed this long ago, and has not, gets no calls.
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// Stops calling a dependency that is failing, and probes until it is back. Clones share one
/// breaker. See [`Pattern`] for its name, settings and events.
#[derive(Clone)]
pub struct Breaker(pub(crate) Arc<Shared>);

/// Making calls.
impl Breaker {
    /// Starts from the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    pub(crate) fn with_valid(name: &str, settings: Settings, clock: Clock) -> Self {
        Self(Shared::new(name, settings, clock))
    }

    /// Runs `call` unless the breaker refuses it. Every `Err` is a failure, and so is a panic.
    #[inline]
    pub fn call<T, E>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, Error<E>> {
        self.call_with(Outcome::of, call)
    }

    /// As [`call`](Self::call), where `judge` says what the result means.
    #[inline]
    pub fn call_with<T, E>(
        &self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        call: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, Error<E>> {
        let permit = self.try_acquire()?;
        let result = call();
        permit.record(judge(&result));
        result.map_err(Error::Inner)
    }

    /// Runs `future` unless the breaker refuses it, on any executor. The breaker is asked at the
    /// first poll, and a refused future is never polled.
    #[inline]
    pub fn call_async<T, E>(
        &self,
        future: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        self.call_async_with(Outcome::of, future)
    }

    /// As [`call_async`](Self::call_async), where `judge` says what the result means.
    #[inline]
    pub fn call_async_with<T, E>(
        &self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        future: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        Guarded::new(self, judge, future)
    }

    /// A permit for one call, for when the call does not fit a closure or a future.
    ///
    /// ```
    /// use fusebox::{Breaker, Outcome};
    ///
    /// let breaker = Breaker::builder("inventory").build()?;
    /// let permit = breaker.try_acquire()?;
    /// permit.record(Outcome::of_status(503));
    /// assert_eq!(breaker.metrics().window.failed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit<&Self>, Refusal> {
        Ok(Permit::new(self, self.0.admit()?))
    }

    /// Waits until the breaker admits a call. The waiting counts as no refusal.
    pub async fn acquire(&self) -> Permit<&Self> {
        self.wait_for_permit(false).await
    }

    /// As [`acquire`](Self::acquire), but it also waits while any other probe is out.
    pub async fn acquire_alone(&self) -> Permit<&Self> {
        self.wait_for_permit(true).await
    }

    async fn wait_for_permit(&self, is_alone: bool) -> Permit<&Self> {
        loop {
            if let Some(ticket) = self.0.admit_unguarded() {
                return Permit::new(self, ticket);
            }
            let mut changed = self.0.changed.listen();
            let admitted = self.0.update(|locked, now| {
                let probes = &mut locked.core.machine.probes;
                probes.expire(now);
                if is_alone && probes.is_any_out() {
                    return Err(probes.next_overdue());
                }
                locked.admit(now).map_err(|notice| notice.until)
            });
            let mut expired = match admitted {
                Ok(ticket) => return Permit::new(self, ticket),
                Err(until) => self.0.clock.sleep_until(until),
            };
            poll_fn(|cx| match Pin::new(&mut changed).poll(cx) {
                Poll::Pending => Pin::new(&mut expired).poll(cx),
                ready @ Poll::Ready(()) => ready,
            })
            .await;
        }
    }
}

/// Looking at it.
impl Breaker {
    /// Its state.
    pub fn state(&self) -> State {
        if self.0.word().is(State::Closed) {
            State::Closed
        } else {
            self.status().state
        }
    }

    /// Whether it would admit a call now. Asking counts as no refusal, and takes no probe's slot.
    pub fn would_admit(&self) -> bool {
        self.0.would_admit()
    }

    /// Its state, with the reason and the timing.
    pub fn status(&self) -> Status {
        self.0.update(|locked, _| locked.core.machine.status)
    }

    /// A snapshot of its window and its totals.
    pub fn metrics(&self) -> Metrics {
        self.0.update(|locked, now| locked.metrics(now))
    }

    /// How long it stays open: by its settings, or else by its rule.
    pub fn open_waits(&self) -> Backoff {
        self.0.core.lock().machine.open_waits()
    }

    /// Follows its state from now on.
    pub fn watch(&self) -> Watch {
        Watch::new(self.clone())
    }

    pub(crate) fn is_failure(&self, outcome: &Outcome) -> bool {
        self.0
            .core
            .lock()
            .machine
            .settings
            .errors
            .is_failure(outcome)
    }

    /// Whether nobody else holds it, and it is closed or has been waiting in vain for a probe.
    pub(crate) fn is_at_rest(&self) -> bool {
        let is_idle = |status: Status| match status.state {
            State::Closed => true,
            State::Open | State::HalfOpen => {
                status.probe_at.unwrap_or(status.since) + FORGET_AFTER < self.0.clock.now()
            }
            _ => false,
        };
        Arc::strong_count(&self.0) == 1 && is_idle(self.status())
    }
}

/// Steering it.
impl Breaker {
    /// Enters `state` afresh, with an empty window, even if it is in that state already.
    pub fn transition_to(&self, state: State) {
        self.0
            .update(|locked, now| locked.enter((state, Cause::Manual), now));
    }

    /// Closes it with an empty window, and reports a reset.
    pub fn reset(&self) {
        self.0.update(|locked, now| {
            locked.enter((State::Closed, Cause::Manual), now);
            locked.core.journal.write(now, EventKind::Reset);
        });
    }

    /// Does as an operator says.
    pub fn obey(&self, order: Override) {
        match order {
            Override::ForceOpen => self.transition_to(State::ForcedOpen),
            Override::Disable => self.transition_to(State::Disabled),
            Override::Close => self.transition_to(State::Closed),
            Override::Reset => self.reset(),
        }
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
