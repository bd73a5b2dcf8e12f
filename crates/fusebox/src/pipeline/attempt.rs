use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::endpoint::InFlight;
use super::held::{Held, Verdict};
use super::plan::GuardedPlan;
use super::record::{AttemptRecord, Cause, Ending};
use super::stages::Stages;
use super::timers::{self, Timers};
use crate::clock::{Time, Wakeup};
use crate::time_limiter::Timeout;
use crate::{Breaker, Bulkhead};

/// How often an abandoned attempt checks whether it keeps other calls from a recovered dependency.
const ABANDONED_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// One admitted attempt of a [`Call`](super::Call). It owns its breaker's permit, its bulkhead's slot
/// and its timer, so a call can have several at once. Dropping it cancels it.
#[derive(Debug)]
#[must_use = "a dropped attempt records nothing"]
pub struct Attempt {
    pub(super) stages: GuardedPlan,
    pub(super) held: Held,
    pub(super) timers: Timers,
    pub(super) wakeup: Wakeup,
    pub(super) latency: Latency,
    pub(super) endpoint: Option<InFlight>,
    pub(super) abandoned: Option<Abandoned>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Latency {
    Running { ticks: u64 },
    Measured { nanos: u64 },
}

/// The state of an attempt whose caller has left.
#[derive(Clone, Copy, Debug)]
pub(super) struct Abandoned {
    next_check: Time,
    /// How many calls the bulkhead had refused at the last check.
    refusals: u64,
    is_outdated: bool,
}

impl Attempt {
    /// The limit of its time limiter, if it has one.
    pub fn time_limit(&self) -> Option<Duration> {
        timers::time_limit(&self.stages)
    }

    /// Ready when the attempt must be finished as [timed out](Ending::TimedOut).
    pub fn poll_timeout(&mut self, cx: &mut Context<'_>) -> Poll<Timeout> {
        let end = self.timers.end(&self.stages);
        loop {
            let next_check = self
                .abandoned
                .map_or(Time::NEVER, |abandoned| abandoned.next_check);
            ready!(
                self.wakeup
                    .poll(self.stages.call_clock(), end.min(next_check), cx)
            );
            if end <= next_check || self.check_abandoned() {
                return Poll::Ready(self.timers.timeout(&self.stages));
            }
        }
    }

    /// Settles the attempt with its stages. Pass the record to [`Call::conclude`](super::Call::conclude),
    /// unless another attempt decides the call.
    pub fn finish(mut self, ending: Ending) -> AttemptRecord {
        let (cause, outcome) = match ending {
            Ending::Completed(outcome) => (Cause::Completed, Some(outcome)),
            Ending::TimedOut(_) if self.is_outdated() => (Cause::Outdated, None),
            Ending::TimedOut(_)
                if self
                    .timers
                    .was_mostly_queued(&self.stages, self.held.has_time_limit) =>
            {
                (Cause::TimedOutInQueue, None)
            }
            Ending::TimedOut(error_type) => (Cause::TimedOut, Some(error_type.into())),
            Ending::CallerFailed => (Cause::CallerFailed, None),
            Ending::Cancelled => (Cause::Cancelled, None),
            Ending::Discarded => (Cause::Discarded, None),
        };
        let record = AttemptRecord {
            endpoint: self.endpoint.take().map(|endpoint| endpoint.name()),
            outcome,
            cause,
            latency: Duration::from_nanos(self.nanos()),
            was_abandoned: self.abandoned.is_some(),
        };
        self.held.settle(&self.stages, record.verdict());
        record
    }

    pub(super) fn nanos(&self) -> u64 {
        match self.latency {
            Latency::Running { ticks } => self.stages.call_clock().nanos_since(ticks),
            Latency::Measured { nanos } => nanos,
        }
    }

    /// Marks the attempt as abandoned, or starts its next interval between checks.
    pub(super) fn watch_abandoned(&mut self) {
        self.abandoned = Some(Abandoned {
            next_check: self.stages.call_clock().now() + ABANDONED_CHECK_INTERVAL,
            refusals: self.stages.find().map_or(0, Bulkhead::refusals),
            is_outdated: false,
        });
    }

    /// Returns whether the attempt must go, since the dependency has recovered and its slot is needed.
    fn check_abandoned(&mut self) -> bool {
        let before = self.abandoned.map(|abandoned| abandoned.refusals);
        self.watch_abandoned();
        let is_slot_needed = before != self.abandoned.map(|abandoned| abandoned.refusals);
        let must_go = is_slot_needed && self.is_outdated();
        if let Some(abandoned) = &mut self.abandoned {
            abandoned.is_outdated = must_go;
        }
        must_go
    }

    fn is_outdated(&self) -> bool {
        let has_recovered = || {
            self.stages
                .find()
                .is_some_and(Breaker::has_recovered_from_hang)
        };
        self.abandoned
            .is_some_and(|abandoned| abandoned.is_outdated || has_recovered())
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.held.settle(&self.stages, Verdict::Cancelled);
    }
}
