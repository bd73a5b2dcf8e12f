//! Deciding what follows an attempt, and ending the call.

use super::{Machine, WaitReason};
use crate::breaker::RawPermit;
use crate::outcome::Repeat;
use crate::pipeline::held::Verdict;
use crate::pipeline::stages::Stages;
use crate::pipeline::timers::Timer;
use crate::retry::{Decision, Exhausted};
use crate::{Outcome, Rejection, Retry};

/// What follows an attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Next {
    /// The retry wants another attempt, which will wait for its backoff.
    Retry,
    /// The call is over.
    Done,
    /// The call is over, and the retry is set to give this error in place of a last bad `Ok`.
    Exhausted(Exhausted),
}

impl<S: Stages> Machine<S> {
    /// Settles the present attempt, and decides what follows it.
    #[inline(always)]
    pub(in crate::pipeline) fn finish_attempt(&mut self, verdict: Verdict<'_>) -> Next {
        self.settle_attempt(verdict);
        self.conclude(verdict)
    }

    /// Ends an attempt that a stage has refused, and returns whether the retry will try again. It
    /// does if its list of error types names the refusal. In an outage every call is refused, so a
    /// refusal that no stage counts takes no lock.
    #[inline(never)]
    pub(in crate::pipeline) fn refuse(&mut self, rejection: &Rejection) -> bool {
        let permit = self.inner.permit.or(self.outer.permit);
        let may_count = permit.is_some_and(RawPermit::may_count_refusals)
            || self.stages.find().is_some_and(Retry::may_count_refusals);
        let next = if may_count {
            self.finish_failed(&Outcome::of_error(rejection))
        } else {
            self.finish_attempt(Verdict::Nothing)
        };
        matches!(next, Next::Retry)
    }

    /// As [`finish_attempt`](Self::finish_attempt), out of the way of the code for a success.
    #[inline(never)]
    pub(in crate::pipeline) fn finish_failed(&mut self, outcome: &Outcome) -> Next {
        self.finish_attempt(Verdict::Outcome(outcome))
    }

    /// Asks the retry what follows a settled attempt, and ends the call if nothing does.
    #[inline(always)]
    pub(in crate::pipeline) fn conclude(&mut self, verdict: Verdict<'_>) -> Next {
        let is_inside_retry = self.is_started && !self.is_outside_retry();
        match (
            self.stages.find::<Retry>().filter(|_| is_inside_retry),
            verdict,
        ) {
            (Some(retry), Verdict::Success) if self.retries == 0 => retry.succeeded_at_once(),
            (Some(_), Verdict::Success) => return self.ask_retry(&Outcome::Success),
            (Some(_), Verdict::Outcome(outcome)) => return self.ask_retry(outcome),
            (Some(retry), Verdict::Nothing) => {
                retry.ended_without_outcome();
                if self.last_failure.is_some() {
                    self.end_with_last_failure();
                }
            }
            (Some(_), Verdict::Cancelled) => self.end_with_last_failure(),
            (None, _) => {}
        }
        self.end(verdict);
        Next::Done
    }

    #[inline(never)]
    fn ask_retry(&mut self, outcome: &Outcome) -> Next {
        let time_left = self.timers.time_left(&self.stages);
        let retry = self.stages.find::<Retry>();
        let decision = retry.map_or(Decision::Done, |retry| {
            retry.decide(self.retries + 1, outcome, time_left)
        });
        if self.stages.outer_count() > 0 && !outcome.is_refusal() {
            let has_failed = !matches!(decision, Decision::Done);
            self.last_failure = has_failed.then(|| Box::new(outcome.clone()));
        }
        let next = match decision {
            Decision::Again(backoff) => {
                self.retries += 1;
                self.start_waiting(WaitReason::Backoff, backoff);
                return Next::Retry;
            }
            Decision::GiveUp(Some(exhausted)) => Next::Exhausted(exhausted),
            Decision::GiveUp(None) | Decision::Done => Next::Done,
        };
        self.end_with_last_failure();
        self.end(outcome.into());
        next
    }

    /// Tells the stages outside the retry of the failure that it gave up on, if there was one. A
    /// last attempt that was refused must not hide the failures before it.
    #[inline(never)]
    fn end_with_last_failure(&mut self) {
        if let Some(failure) = self.last_failure.take() {
            self.end(Verdict::Outcome(&failure.repeating(Repeat::Exhausted)));
        }
    }

    #[inline(always)]
    fn end(&mut self, verdict: Verdict<'_>) {
        if self.stages.outer_count() > 0 {
            self.settle_outer(verdict);
        }
        self.is_started = false;
        self.position = 0;
        self.retries = 0;
    }

    #[inline(never)]
    fn settle_outer(&mut self, verdict: Verdict<'_>) {
        self.outer.settle(&self.stages, verdict);
        self.timers.limiter = Timer::Off;
    }

    /// Ends the call and records nothing, not even its earlier failures.
    pub(in crate::pipeline) fn release(&mut self) {
        self.last_failure = None;
        self.cancel(Verdict::Nothing);
    }

    /// Ends the call if it is under way, since its caller has given up. Only an attempt that
    /// `was_running`, and not waiting to be admitted, can count as slow.
    #[inline]
    pub(in crate::pipeline) fn give_up(&mut self, was_running: bool) {
        if self.is_started {
            self.cancel(if was_running {
                Verdict::Cancelled
            } else {
                Verdict::Nothing
            });
        }
    }

    /// Ends the call with no result. That does not hide the failures before it.
    #[inline(never)]
    fn cancel(&mut self, verdict: Verdict<'_>) {
        self.stop_waiting();
        self.settle_attempt(verdict);
        self.end_with_last_failure();
        self.end(verdict);
    }
}

impl<S: Stages> Drop for Machine<S> {
    #[inline]
    fn drop(&mut self) {
        self.give_up(self.wait.is_none());
    }
}
