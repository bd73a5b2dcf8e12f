//! The state of one call, and the admission of each attempt. The machine knows
//! none of the call's types, and it never waits: it says what the call is waiting for.

mod conclude;

use std::task::{Context, Poll};
use std::time::Duration;

pub use conclude::Next;

use super::held::{Held, Slot, Verdict};
use super::stages::Stages;
use super::timers::{Timer, Timers};
use crate::bulkhead::Place;
use crate::clock::{Time, Wakeup};
use crate::{Breaker, Bulkhead, Outcome, PatternKind, RateLimiter, Rejection, TimeLimiter};

#[derive(Debug)]
pub(super) struct Machine<S: Stages> {
    pub(super) stages: S,
    is_started: bool,
    /// The place in the order of the next stage to enter.
    position: u8,
    /// How many attempts have failed and been followed by another.
    retries: u32,
    /// The last of those failures that was the dependency's, and not a stage's refusal.
    last_failure: Option<Box<Outcome>>,
    /// What the call holds of the stages outside the retry.
    pub(super) outer: Held,
    /// What the present attempt holds.
    pub(super) inner: Held,
    pub(super) timers: Timers,
    pub(super) wait: Option<Box<Wait>>,
    pub(super) wakeup: Wakeup,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    reason: WaitReason,
    since: Time,
    pub(super) until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum WaitReason {
    Backoff,
    Permit,
    Slot(Place),
}

impl<S: Stages> Machine<S> {
    #[inline]
    pub(super) fn new(stages: S) -> Self {
        Self {
            stages,
            is_started: false,
            position: 0,
            retries: 0,
            last_failure: None,
            outer: Held::default(),
            inner: Held::default(),
            timers: Timers::OFF,
            wait: None,
            wakeup: Wakeup::default(),
        }
    }

    /// Enters stages, and returns true once the attempt may start, or false if it must
    /// [wait](Self::wait). A refusal goes to `on_refusal`, which returns whether to wait and try again.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        on_refusal: impl FnOnce(&mut Self, &Rejection) -> bool,
    ) -> Result<bool, Rejection> {
        if std::mem::replace(&mut self.is_started, true) {
            if self.wait.is_some() {
                return Ok(false);
            }
        } else if self.stages.deadline().is_some() {
            self.timers.deadline = Timer::start(self.stages.call_clock());
        }
        while let Some(kind) = self.stages.order().get(usize::from(self.position)) {
            match self.enter_stage(*kind) {
                Ok(None) => self.position += 1,
                Ok(Some((reason, duration))) => {
                    self.start_waiting(reason, duration);
                    return Ok(false);
                }
                Err(rejection) => {
                    return if on_refusal(self, &rejection) {
                        Ok(false)
                    } else {
                        Err(rejection)
                    };
                }
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn enter_stage(
        &mut self,
        kind: PatternKind,
    ) -> Result<Option<(WaitReason, Duration)>, Rejection> {
        let is_outer = self.is_outside_retry();
        let Self {
            stages,
            timers,
            outer,
            inner,
            ..
        } = self;
        let held = if is_outer { outer } else { inner };
        match kind {
            PatternKind::Breaker => {
                if let Some(breaker) = stages.find::<Breaker>() {
                    held.permit = Some(breaker.0.admit()?);
                }
            }
            PatternKind::RateLimiter => {
                if let Some(limiter) = stages.find::<RateLimiter>() {
                    let wait = limiter.reserve(stages.permits(), || timers.time_left(stages))?;
                    return Ok(wait.map(|wait| (WaitReason::Permit, wait)));
                }
            }
            PatternKind::TimeLimiter => {
                if stages.find::<TimeLimiter>().is_some() {
                    held.has_time_limit = true;
                    timers.limiter = Timer::start(stages.call_clock());
                }
            }
            PatternKind::Bulkhead => {
                if let Some(bulkhead) = stages.find::<Bulkhead>() {
                    match bulkhead.enter(|| timers.time_left(stages))? {
                        Some((place, wait)) => return Ok(Some((WaitReason::Slot(place), wait))),
                        None => held.slot = Some(Slot::InUse),
                    }
                }
            }
            // A retry acts only after an attempt, and the others are not stages.
            PatternKind::Retry
            | PatternKind::Fallback
            | PatternKind::Cache
            | PatternKind::KeyedBreaker
            | PatternKind::KeyedRateLimiter
            | PatternKind::ThreadPool => {}
        }
        Ok(None)
    }

    /// Whether the call has yet to enter one of the stages outside the retry.
    #[inline]
    pub(super) fn is_outside_retry(&self) -> bool {
        self.position < self.stages.outer_count()
    }

    #[cold]
    fn start_waiting(&mut self, reason: WaitReason, duration: Duration) {
        let since = self.stages.call_clock().now();
        self.wait = Some(Box::new(Wait {
            reason,
            since,
            until: since + duration,
        }));
    }

    pub(super) fn is_backing_off(&self) -> bool {
        self.wait
            .as_ref()
            .is_some_and(|wait| wait.reason == WaitReason::Backoff)
    }

    /// Ready once the wait is over. An error is a refusal, as from [`enter`](Self::enter).
    pub(super) fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Rejection>> {
        let Some(Wait {
            reason,
            since,
            until,
        }) = self.wait.as_deref().copied()
        else {
            return Poll::Ready(Ok(()));
        };
        let queue = match reason {
            WaitReason::Slot(place) => self.stages.find::<Bulkhead>().zip(Some(place)),
            WaitReason::Backoff | WaitReason::Permit => None,
        };
        let has_slot =
            queue.is_some_and(|(bulkhead, place)| bulkhead.poll_slot(place, cx).is_ready());
        if !has_slot
            && self
                .wakeup
                .poll(self.stages.call_clock(), until, cx)
                .is_pending()
        {
            return Poll::Pending;
        }
        let refusal = queue
            .filter(|_| !has_slot)
            .map(|(bulkhead, _)| bulkhead.refusal());
        if has_slot {
            self.wait = None;
            let held = if self.is_outside_retry() {
                &mut self.outer
            } else {
                &mut self.inner
            };
            held.slot = Some(Slot::InUse);
        }
        self.stop_waiting();
        self.restart_timers();
        if let Some(refusal) = refusal {
            return Poll::Ready(Err(refusal.into()));
        }
        if reason != WaitReason::Backoff {
            self.timers.note_queued(since, self.stages.call_clock());
            self.position += 1;
        }
        Poll::Ready(Ok(()))
    }

    fn stop_waiting(&mut self) {
        self.wakeup = Wakeup::default();
        match self.wait.take().map(|wait| wait.reason) {
            Some(WaitReason::Permit) => self
                .stages
                .find()
                .into_iter()
                .for_each(RateLimiter::end_wait),
            Some(WaitReason::Slot(place)) => {
                if let Some(bulkhead) = self.stages.find::<Bulkhead>() {
                    bulkhead.leave(place);
                }
            }
            Some(WaitReason::Backoff) | None => {}
        }
    }

    /// Times the attempt anew, since a local wait is not the dependency's slowness. An attempt that
    /// started with only the rest of its time would fail, and a queue would open the breaker. A time
    /// limiter outside the retry limits all the attempts together, and runs on.
    pub(super) fn restart_timers(&mut self) {
        if self.inner.has_time_limit {
            self.timers.limiter.restart(self.stages.call_clock());
        }
        self.outer.restart_timer(&self.stages);
        self.inner.restart_timer(&self.stages);
    }

    /// Takes what the present attempt holds, and makes ready to admit another.
    pub(super) fn take_attempt(&mut self) -> Held {
        self.rewind();
        std::mem::take(&mut self.inner)
    }

    #[inline(always)]
    fn settle_attempt(&mut self, verdict: Verdict<'_>) {
        self.rewind();
        self.inner.settle(&self.stages, verdict);
    }

    /// Goes back to the first stage inside the retry.
    #[inline(always)]
    fn rewind(&mut self) {
        if self.stages.find::<TimeLimiter>().is_some() && self.inner.has_time_limit {
            self.timers.limiter = Timer::Off;
        }
        self.timers.mostly_queued_until = Time::ZERO;
        self.position = self.position.min(self.stages.outer_count());
    }

    /// Gives back what an attempt that is not yet admitted has taken, as if it had never asked.
    pub(super) fn withdraw(&mut self) {
        self.stop_waiting();
        self.settle_attempt(Verdict::Nothing);
        if self.is_outside_retry() {
            self.outer.settle(&self.stages, Verdict::Nothing);
            self.timers.limiter = Timer::Off;
            self.position = 0;
        }
    }
}
