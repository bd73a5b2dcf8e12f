//! One call's way in through the stages and out again. It knows nothing of the call's types, and
//! it never waits: it says what the call is waiting for.

use std::task::{Context, Poll};
use std::time::Duration;

use super::stages::{Stage, Stages};
use super::timers::{Timer, Timers};
use crate::breaker::RawPermit;
use crate::bulkhead::Place;
use crate::clock::{Time, Wakeup};
use crate::outcome::Repeat;
use crate::retry::{Decision, Exhausted};
use crate::{Outcome, Pattern, Rejection, Retry};

#[derive(Debug)]
pub(super) struct Machine<S: Stages> {
    pub(super) stages: S,
    /// How many stages the call is inside.
    depth: u8,
    /// The attempts that have failed and been followed by another.
    retries: u32,
    /// The last of those that the dependency failed, and not a stage by refusing it.
    last_failure: Option<Box<Outcome>>,
    pub(super) ticket: Option<RawPermit>,
    pub(super) timers: Timers,
    pub(super) wait: Option<(Wait, Time)>,
    pub(super) wakeup: Wakeup,
}

/// What a call waits for, at the stage that it is about to enter.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    Backoff,
    Permit,
    Turn(Place),
}

/// What follows an attempt.
pub(super) enum Next {
    Again,
    /// With the error that replaces an `Ok`, if there is to be one.
    Done(Option<Exhausted>),
}

impl<S: Stages> Machine<S> {
    #[inline]
    pub(super) fn new(stages: S) -> Self {
        let (timers, wakeup) = Default::default();
        Self {
            stages,
            depth: 0,
            retries: 0,
            last_failure: None,
            ticket: None,
            timers,
            wait: None,
            wakeup,
        }
    }

    /// Goes inwards until the call may be made, or must [wait](Self::wait), or is finally refused.
    #[inline]
    pub(super) fn enter(&mut self) -> Result<(), Rejection> {
        while self.wait.is_none()
            && let Some(stage) = self.stages.stage(self.depth)
        {
            let stages = &self.stages;
            let timers = &mut self.timers;
            let clock = stages.run_clock();
            let entered = match stage {
                Stage::Retry(_) => Ok(None),
                Stage::Deadline(_) => {
                    timers.deadline = Timer::start(clock);
                    Ok(None)
                }
                Stage::TimeLimiter(_) => {
                    timers.limiter = Timer::start(clock);
                    Ok(None)
                }
                Stage::Breaker(breaker) => {
                    breaker.0.admit().map_err(Rejection::from).map(|ticket| {
                        self.ticket = Some(ticket);
                        None
                    })
                }
                Stage::RateLimiter(limiter, permits) => limiter
                    .reserve(permits, || timers.time_left(stages))
                    .map(|wait| wait.map(|wait| (Wait::Permit, wait)))
                    .map_err(Rejection::from),
                Stage::Bulkhead(bulkhead) => bulkhead
                    .enter(|| timers.time_left(stages))
                    .map(|queued| queued.map(|(place, wait)| (Wait::Turn(place), wait)))
                    .map_err(Rejection::from),
            };
            match entered {
                Ok(None) => self.depth += 1,
                Ok(Some((wait, duration))) => self.start_waiting(wait, duration),
                Err(rejection) => self.refused(rejection)?,
            }
        }
        Ok(())
    }

    fn start_waiting(&mut self, wait: Wait, duration: Duration) {
        self.wait = Some((wait, self.stages.run_clock().now() + duration));
    }

    /// Ready once the wait is over, and the call can go on inwards.
    pub(super) fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Rejection>> {
        let Some((wait, until)) = self.wait else {
            return Poll::Ready(Ok(()));
        };
        let stage = self.stages.stage(self.depth);
        let has_turn = matches!((wait, stage), (Wait::Turn(place), Some(Stage::Bulkhead(bulkhead)))
            if bulkhead.poll_turn(place, cx).is_ready());
        if !has_turn
            && self
                .wakeup
                .poll(self.stages.run_clock(), until, cx)
                .is_pending()
        {
            return Poll::Pending;
        }
        self.wakeup = Wakeup::default();
        let refusal = match stage {
            Some(Stage::Bulkhead(bulkhead)) if matches!(wait, Wait::Turn(_)) && !has_turn => {
                Some(bulkhead.refusal())
            }
            _ => None,
        };
        if has_turn {
            self.wait = None;
        }
        self.stop_waiting();
        // Waiting for something local is not the dependency's slowness. An attempt that started with
        // only the rest of its time would fail, and a queue would open the breaker.
        self.restart_timers();
        if let Some(refusal) = refusal {
            return Poll::Ready(self.refused(refusal.into()));
        }
        self.depth += u8::from(!matches!(wait, Wait::Backoff));
        Poll::Ready(Ok(()))
    }

    fn stop_waiting(&mut self) {
        match (self.wait.take(), self.stages.stage(self.depth)) {
            (Some((Wait::Permit, _)), Some(Stage::RateLimiter(limiter, _))) => limiter.end_wait(),
            (Some((Wait::Turn(place), _)), Some(Stage::Bulkhead(bulkhead))) => {
                bulkhead.leave(place)
            }
            _ => {}
        }
    }

    /// `Ok` if a retry will try again, as one does that lists this refusal.
    #[inline(always)]
    fn refused(&mut self, rejection: Rejection) -> Result<(), Rejection> {
        if self.leave_refused(&rejection) {
            Ok(())
        } else {
            Err(rejection)
        }
    }

    /// Returns whether there is to be another attempt. In an outage every call comes this way, so
    /// a refusal that no stage heeds takes no lock.
    #[inline(never)]
    fn leave_refused(&mut self, rejection: &Rejection) -> bool {
        let retry = (0..self.depth).find_map(|index| match self.stages.stage(index)? {
            Stage::Retry(retry) => Some(retry),
            _ => None,
        });
        if self.retries > 0
            || retry.is_some_and(Retry::heeds_refusals)
            || self.ticket.is_some_and(RawPermit::heeds_refusals)
        {
            return matches!(self.leave(Outcome::of_error(rejection)), Next::Again);
        }
        if let Some(retry) = retry {
            retry.refused_at_once();
        }
        self.abandon(false);
        false
    }

    /// Goes outwards, telling each stage how the attempt went, until one wants another.
    #[inline(never)]
    pub(super) fn leave(&mut self, mut outcome: Outcome) -> Next {
        self.leave_with(&mut outcome)
    }

    #[inline(always)]
    pub(super) fn leave_after_success(&mut self) {
        self.leave_with(&mut Outcome::Success);
    }

    /// Inlined twice, so that the copy for a success has none of the other branches.
    #[inline(always)]
    fn leave_with(&mut self, outcome: &mut Outcome) -> Next {
        let is_success = matches!(outcome, Outcome::Success);
        let mut exhausted = None;
        while let Some(index) = self.depth.checked_sub(1) {
            self.depth = index;
            match self.stages.stage(index) {
                Some(Stage::Bulkhead(bulkhead)) => bulkhead.release(),
                Some(Stage::Deadline(_)) => self.timers.deadline = Timer::Off,
                Some(Stage::TimeLimiter(limiter)) => {
                    self.timers.limiter = Timer::Off;
                    if is_success {
                        limiter.succeeded()
                    } else {
                        limiter.record(outcome)
                    }
                }
                Some(Stage::Breaker(breaker)) => {
                    if let Some(ticket) = self.ticket.take() {
                        breaker.0.settle(
                            ticket,
                            if is_success {
                                Outcome::Success
                            } else {
                                outcome.clone()
                            },
                        );
                    }
                }
                Some(Stage::Retry(retry)) if is_success && self.retries == 0 => {
                    retry.succeeded_at_once()
                }
                Some(Stage::Retry(retry)) => {
                    let time_left = self.timers.time_left(&self.stages);
                    match self.follow(retry.decide(self.retries + 1, outcome, time_left), outcome) {
                        Next::Again => return Next::Again,
                        Next::Done(error) => exhausted = error,
                    }
                }
                Some(Stage::RateLimiter(..)) | None => {}
            }
        }
        Next::Done(exhausted)
    }

    /// Acts on the retry's decision, and leaves in `outcome` what the stages outside it should hear.
    fn follow(&mut self, decision: Decision, outcome: &mut Outcome) -> Next {
        let exhausted = match decision {
            Decision::Again(wait) => {
                if !outcome.is_refusal() {
                    self.last_failure = Some(Box::new(outcome.clone()));
                }
                self.depth += 1;
                self.retries += 1;
                self.start_waiting(Wait::Backoff, wait);
                return Next::Again;
            }
            Decision::Done if !outcome.is_refusal() => return Next::Done(None),
            Decision::Done => None,
            Decision::GiveUp(error) => error,
        };
        // A refusal of the last attempt must not hide the failures before it.
        let failure = self.last_failure.take().filter(|_| outcome.is_refusal());
        if let Some(failure) = failure
            .map(|it| *it)
            .or_else(|| (!outcome.is_refusal()).then(|| outcome.clone()))
        {
            *outcome = failure.repeating(Repeat::Exhausted);
        }
        Next::Done(exhausted)
    }

    /// Goes all the way out with no result. If `was_running`, a call already slow counts as slow.
    #[inline(never)]
    pub(super) fn abandon(&mut self, was_running: bool) {
        self.stop_waiting();
        self.timers = Timers::default();
        for index in (0..std::mem::take(&mut self.depth)).rev() {
            match (self.stages.stage(index), self.ticket) {
                (Some(Stage::Bulkhead(bulkhead)), _) => bulkhead.release(),
                (Some(Stage::Breaker(breaker)), Some(ticket)) if was_running => {
                    breaker.0.cancel(ticket)
                }
                (Some(Stage::Breaker(breaker)), Some(ticket)) => breaker.0.release(ticket),
                _ => {}
            }
        }
        self.ticket = None;
    }

    /// A time limiter that is outside the retry limits all the attempts together, and runs on.
    pub(super) fn restart_timers(&mut self) {
        let mut inwards = (0..)
            .map_while(|index| self.stages.stage(index))
            .skip_while(|it| !matches!(it, Stage::TimeLimiter(_)));
        if self.timers.limiter.is_on() && !inwards.any(|it| matches!(it, Stage::Retry(_))) {
            self.timers.limiter = Timer::start(self.stages.run_clock());
        }
        if let Some((ticket, breaker)) = self.ticket.as_mut().zip(self.stages.breaker()) {
            ticket.restart_timer(breaker.clock());
        }
    }
}

impl<S: Stages> Drop for Machine<S> {
    #[inline]
    fn drop(&mut self) {
        if self.depth > 0 || self.wait.is_some() {
            self.abandon(self.wait.is_none());
        }
    }
}
