use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::abandoned::Abandoned;
use super::endpoint::InFlight;
use super::held::{Held, Verdict};
use super::plan::GuardedPlan;
use super::record::{AttemptRecord, Cause, Ending};
use super::stages::Stages;
use super::timers::{self, Timers};
use crate::Outcome;
use crate::clock::{Time, Wakeup};
use crate::time_limiter::Timeout;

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
            let must_give_way = |abandoned: &mut Abandoned| abandoned.must_give_way(&self.stages);
            if end <= next_check || self.abandoned.as_mut().is_some_and(must_give_way) {
                return Poll::Ready(self.timers.timeout(&self.stages));
            }
        }
    }

    /// Settles the attempt with its stages. Pass the record to [`Call::conclude`](super::Call::conclude),
    /// unless another attempt decides the call.
    pub fn finish(mut self, ending: Ending) -> AttemptRecord {
        let (cause, outcome) = match ending {
            Ending::Completed(outcome) if self.is_outdated(Some(&outcome)) => {
                (Cause::Outdated, None)
            }
            Ending::Completed(outcome) => (Cause::Completed, Some(outcome)),
            Ending::TimedOut(_) if self.is_outdated(None) => (Cause::Outdated, None),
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

    fn is_outdated(&self, outcome: Option<&Outcome>) -> bool {
        self.abandoned
            .is_some_and(|abandoned| !abandoned.admit_result(&self.stages, outcome, self.nanos()))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.held.settle(&self.stages, Verdict::Cancelled);
    }
}
