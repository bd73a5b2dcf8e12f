//! What a call or an attempt has taken from its stages. This is the one place where it is settled.

use super::stages::Stages;
use crate::breaker::RawPermit;
use crate::{Breaker, Bulkhead, Outcome, Pattern, TimeLimiter};

#[derive(Debug, Default)]
pub(super) struct Held {
    pub(super) permit: Option<RawPermit>,
    has_freed_probe_slot: bool,
    pub(super) slot: Option<Slot>,
    /// Whether the time limiter is among these stages.
    pub(super) has_time_limit: bool,
}

/// A slot in the bulkhead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    InUse,
    /// The caller has left, and the attempt goes on only to be recorded.
    Abandoned,
    /// The same, but the attempt has given back the only slot that the bulkhead has.
    AbandonedAndFreed,
}

/// What the stages are told.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict<'a> {
    /// Apart from other outcomes, so that the code for a success has no other branches.
    Success,
    Outcome(&'a Outcome),
    /// There is no outcome, but an attempt that was already slow counts as slow.
    Cancelled,
    Nothing,
}

impl<'a> From<&'a Outcome> for Verdict<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        if matches!(outcome, Outcome::Success) {
            Self::Success
        } else {
            Self::Outcome(outcome)
        }
    }
}

impl Held {
    /// Tells the stages the verdict, and gives back all that is held. The breaker comes first, so
    /// that a call which gets the freed slot finds it up to date.
    #[inline(always)]
    pub(super) fn settle(&mut self, stages: &impl Stages, verdict: Verdict<'_>) {
        if let Some(breaker) = stages.find::<Breaker>()
            && let Some(permit) = self.permit.take()
        {
            self.has_freed_probe_slot = false;
            match verdict {
                Verdict::Success => breaker.0.settle(permit, Outcome::Success),
                Verdict::Outcome(outcome) => breaker.0.settle(permit, outcome.clone()),
                Verdict::Cancelled => breaker.0.cancel(permit),
                Verdict::Nothing => breaker.0.release(permit),
            }
        }
        if let Some(limiter) = stages.find::<TimeLimiter>()
            && std::mem::take(&mut self.has_time_limit)
        {
            match verdict {
                Verdict::Success => limiter.succeeded(),
                Verdict::Outcome(outcome) => limiter.record(outcome),
                Verdict::Cancelled | Verdict::Nothing => {}
            }
        }
        self.free_slot(stages);
    }

    #[inline(always)]
    pub(super) fn free_slot(&mut self, stages: &impl Stages) {
        if let Some(bulkhead) = stages.find::<Bulkhead>()
            && let Some(slot) = self.slot.take()
        {
            if slot != Slot::InUse {
                bulkhead.end_abandoned();
            }
            if slot != Slot::AbandonedAndFreed {
                bulkhead.release();
            }
        }
    }

    /// Returns false if abandoned attempts have all the slots that they may have.
    pub(super) fn abandon_slot(&mut self, stages: &impl Stages) -> bool {
        let Some(bulkhead) = stages
            .find::<Bulkhead>()
            .filter(|_| self.slot == Some(Slot::InUse))
        else {
            return true;
        };
        if !bulkhead.try_abandon() {
            return false;
        }
        self.slot = Some(if bulkhead.settings().max_calls > 1 {
            Slot::Abandoned
        } else {
            bulkhead.release();
            Slot::AbandonedAndFreed
        });
        true
    }

    pub(super) fn holds_probe_slot(&self) -> bool {
        self.permit.is_some_and(RawPermit::is_probe) && !self.has_freed_probe_slot
    }

    /// Lets another call probe in this one's place. This one's result still counts.
    pub(super) fn free_probe_slot(&mut self, stages: &impl Stages) {
        if let Some((breaker, permit)) = stages.find::<Breaker>().zip(self.permit) {
            breaker.0.release(permit);
            self.has_freed_probe_slot = true;
        }
    }

    /// Stops the breaker's timer, since the dependency has begun to respond. A good probe is settled
    /// now, since a response that takes long to end must not keep the breaker half-open.
    pub(super) fn note_response(&mut self, stages: &impl Stages, is_good: bool) {
        self.stop_timer(stages);
        if let Some(breaker) = stages.find::<Breaker>()
            && let Some(probe) = self.permit.take_if(|permit| is_good && permit.is_probe())
        {
            breaker.0.settle(probe, Outcome::Success);
        }
    }

    pub(super) fn stop_timer(&mut self, stages: &impl Stages) {
        if let Some((breaker, permit)) = stages.find::<Breaker>().zip(self.permit.as_mut()) {
            permit.stop_timer(breaker.clock());
        }
    }

    pub(super) fn restart_timer(&mut self, stages: &impl Stages) {
        if let Some((breaker, permit)) = stages.find::<Breaker>().zip(self.permit.as_mut()) {
            permit.restart_timer(breaker.clock());
        }
    }
}
