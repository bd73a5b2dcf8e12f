use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::held::Verdict;
use super::machine::{Machine, Next};
use super::stages::Stages;
use super::timers::Timer;
use crate::blocking::block_on;
use crate::clock::{Time, Wakeup};
use crate::{Error, ErrorType, Outcome, Rejection};

/// One call through a [`Pipeline`](super::Pipeline), a step at a time and one attempt at a time.
///
/// Use it where an attempt does not fit a closure: when it borrows `&mut self`, or ends only with a
/// response's body. Dropping it cancels the call, and gives back whatever it holds.
///
/// ```
/// # use fusebox::{Error, Outcome, Pipeline};
/// # struct Connection;
/// # impl Connection { async fn query(&mut self) -> Result<u32, String> { Ok(7) } }
/// async fn query(pipeline: &Pipeline, connection: &mut Connection) -> Result<u32, Error<String>> {
///     let mut run = pipeline.start();
///     loop {
///         run.admit().await.map_err(Error::widen)?;
///         let attempt = run.attempt(std::pin::pin!(connection.query())).await;
///         if let Some(result) = run.conclude(attempt, Outcome::of) {
///             return result;
///         }
///     }
/// }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Run<P: Stages> {
    machine: Machine<P>,
    /// A blocking attempt could not be stopped, and ended after its time was up.
    overran: bool,
    /// What the caller gets in place of a last attempt that timed out, or was a bad `Ok`.
    rejection: Option<Box<Rejection>>,
}

/// An attempt that ran out of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Elapsed;

/// The three steps of each attempt.
impl<P: Stages> Run<P> {
    #[inline]
    pub(crate) fn new(stages: P) -> Self {
        Self {
            machine: Machine::new(stages),
            overran: false,
            rejection: None,
        }
    }

    /// Waits until the next attempt may start: for a backoff, a permit or a slot.
    #[inline]
    pub fn admit(&mut self) -> impl Future<Output = Result<(), Rejection>> {
        poll_fn(|cx| self.poll_admit(cx))
    }

    /// As [`admit`](Self::admit), waiting on this thread.
    #[inline(always)]
    pub fn admit_blocking(&mut self) -> Result<(), Rejection> {
        if self.enter()? {
            Ok(())
        } else {
            self.block_until_admitted()
        }
    }

    /// Runs an admitted attempt within the time that it has. A panic in it is a failure.
    #[inline]
    pub fn attempt<F: Future>(
        &mut self,
        mut future: Pin<&mut F>,
    ) -> impl Future<Output = Result<F::Output, Elapsed>> {
        poll_fn(move |cx| self.poll_attempt(cx, |cx| future.as_mut().poll(cx)))
    }

    /// Runs an admitted attempt on this thread, where nothing can stop it. If it succeeds after its
    /// time is up, the caller gets its value, and the stages are told of a timeout.
    #[inline]
    pub fn attempt_blocking<R>(&mut self, call: impl FnOnce() -> R) -> Result<R, Elapsed> {
        let result = self.failing_on_panic(call);
        let Machine { stages, timers, .. } = &mut self.machine;
        self.overran = timers.are_on() && timers.have_run_out(stages);
        Ok(result)
    }

    /// Tells the stages how an attempt went. Gives the call's result, or `None` to try again.
    #[inline]
    pub fn conclude<T, E>(
        &mut self,
        attempt: Result<Result<T, E>, Elapsed>,
        judge: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> Option<Result<T, Error<E>>> {
        (!self.wants_another(true, &attempt, judge)).then(|| self.result(attempt))
    }

    /// As [`conclude`](Self::conclude), for an attempt that cannot be repeated.
    #[inline]
    pub fn conclude_last<T, E>(
        &mut self,
        attempt: Result<Result<T, E>, Elapsed>,
        judge: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> Result<T, Error<E>> {
        self.wants_another(false, &attempt, judge);
        self.result(attempt)
    }
}

/// For attempts that have more than one phase.
impl<P: Stages> Run<P> {
    /// Ends the call with this outcome, and no further attempt.
    #[inline]
    pub fn settle(&mut self, outcome: Outcome) {
        _ = match outcome {
            Outcome::Success => self.machine.finish_attempt(Verdict::Success),
            other => self.machine.finish_failed(&other.no_retry()),
        };
    }

    /// Ends the call and records nothing, however long it took.
    pub fn release(&mut self) {
        self.machine.release();
    }

    /// Times the attempt anew, for the breaker and the time limiter. A total deadline runs on.
    pub fn restart_timers(&mut self) {
        self.machine.restart_timers();
    }

    /// Notes that the attempt has been in a local queue since `since`, and is only now starting.
    pub(super) fn leave_queue(&mut self, since: Time) {
        self.machine.restart_timers();
        let Machine { stages, timers, .. } = &mut self.machine;
        timers.note_queued(since, stages.call_clock());
    }

    /// Stops the breaker's timer, though the outcome comes later: at the end of a body, say.
    pub fn stop_timer(&mut self) {
        let Machine {
            stages,
            outer,
            inner,
            wakeup,
            ..
        } = &mut self.machine;
        *wakeup = Wakeup::default();
        outer.stop_timer(stages);
        inner.stop_timer(stages);
    }

    /// How long until the time limiter or the total deadline ends the attempt.
    pub fn time_left(&mut self) -> Duration {
        self.machine.timers.time_left(&self.machine.stages)
    }

    /// The time limiter starts over when the attempt next has to wait.
    #[inline]
    pub fn restart_time_limit(&mut self) {
        if self.machine.timers.limiter.is_on() {
            self.machine.timers.limiter = Timer::Primed;
        }
    }

    /// Whether its time is up, which an attempt that never has to wait would not notice.
    #[cfg(feature = "stream")]
    #[inline]
    pub(crate) fn is_past_deadline(&self) -> bool {
        let Machine { stages, timers, .. } = &self.machine;
        timers.deadline.is_on() && timers.have_run_out(stages)
    }

    /// Stops the breaker's timer at a stream's first item, and passes a probe.
    #[cfg(feature = "stream")]
    pub(crate) fn note_first_item(&mut self) {
        let Machine {
            stages,
            outer,
            inner,
            timers,
            wakeup,
            ..
        } = &mut self.machine;
        *wakeup = Wakeup::default();
        timers.mostly_queued_until = Time::ZERO;
        outer.note_response(stages, true);
        inner.note_response(stages, true);
    }
}

/// What the drivers are made of.
impl<P: Stages> Run<P> {
    #[inline(always)]
    fn enter(&mut self) -> Result<bool, Rejection> {
        self.machine.enter(Machine::refuse)
    }

    #[inline(always)]
    pub(crate) fn poll_admit(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Rejection>> {
        if self.enter()? {
            Poll::Ready(Ok(()))
        } else {
            self.poll_waits(cx)
        }
    }

    #[inline(never)]
    fn poll_waits(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Rejection>> {
        while self.machine.wait.is_some() {
            if let Err(rejection) = ready!(self.machine.poll_wait(cx))
                && !self.machine.refuse(&rejection)
            {
                return Poll::Ready(Err(rejection));
            }
            self.enter()?;
        }
        Poll::Ready(Ok(()))
    }

    /// As [`attempt`](Self::attempt), for one poll of something other than a future.
    #[inline]
    pub fn poll_attempt<R>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<R>,
    ) -> Poll<Result<R, Elapsed>> {
        if let Poll::Ready(result) = self.failing_on_panic(|| poll(cx)) {
            return Poll::Ready(Ok(result));
        }
        let Machine {
            stages,
            timers,
            wakeup,
            ..
        } = &mut self.machine;
        if !timers.are_on() {
            return Poll::Pending;
        }
        wakeup
            .poll(stages.call_clock(), timers.end(stages), cx)
            .map(|()| Err(Elapsed))
    }

    #[inline]
    pub(crate) fn call_blocking<T, E>(
        mut self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        mut call: impl FnMut() -> Result<T, E>,
    ) -> Result<T, Error<E>> {
        loop {
            self.admit_blocking().map_err(Rejection::widen)?;
            let attempt = self.attempt_blocking(&mut call);
            if !self.wants_another(true, &attempt, &judge) {
                return self.result(attempt);
            }
        }
    }

    #[cold]
    fn block_until_admitted(&mut self) -> Result<(), Rejection> {
        block_on(poll_fn(|cx| {
            let admitted = self.poll_admit(cx);
            if let Some(wait) = &self.machine.wait {
                self.machine
                    .stages
                    .call_clock()
                    .about_to_block_until(wait.until);
            }
            admitted
        }))
    }

    /// Tells the stages how an attempt went, and returns whether there is to be another. The
    /// result stays with the caller, since moving it about would cost more than all the rest.
    #[inline(always)]
    pub(crate) fn wants_another<T, E>(
        &mut self,
        can_repeat: bool,
        attempt: &Result<Result<T, E>, Elapsed>,
        judge: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> bool {
        match attempt.as_ref().map(judge) {
            Ok(Outcome::Success) if !self.overran => {
                _ = self.machine.finish_attempt(Verdict::Success);
                false
            }
            outcome => self.finish_other(can_repeat, outcome.ok()),
        }
    }

    /// Finishes an attempt that was not a success in time. With no outcome, it ran out of time.
    #[inline(never)]
    fn finish_other(&mut self, can_repeat: bool, outcome: Option<Outcome>) -> bool {
        let Machine {
            stages,
            timers,
            inner,
            ..
        } = &mut self.machine;
        let timeout = outcome.is_none().then(|| timers.timeout(stages).into());
        let has_run_out = matches!(outcome, None | Some(Outcome::Success));
        let next = if has_run_out && timers.was_mostly_queued(stages, inner.has_time_limit) {
            self.machine.finish_attempt(Verdict::Nothing)
        } else {
            self.machine
                .finish_failed(&match outcome.unwrap_or(ErrorType::TIMEOUT.into()) {
                    Outcome::Success => Outcome::from(ErrorType::TIMEOUT).no_retry(),
                    outcome if can_repeat => outcome,
                    outcome => outcome.no_retry(),
                })
        };
        let exhausted = match next {
            Next::Retry => return true,
            Next::Done => None,
            Next::Exhausted(exhausted) => Some(exhausted.into()),
        };
        self.rejection = timeout.or(exhausted).map(Box::new);
        false
    }

    /// The call's result, from its last attempt.
    #[inline(always)]
    pub(crate) fn result<T, E>(
        &mut self,
        last: Result<Result<T, E>, Elapsed>,
    ) -> Result<T, Error<E>> {
        match last {
            Ok(Ok(value)) if self.rejection.is_none() => Ok(value),
            Ok(Err(error)) => Err(Error::Inner(error)),
            _ => Err(self.take_rejection().widen()),
        }
    }

    #[cold]
    fn take_rejection(&mut self) -> Rejection {
        let Machine { stages, timers, .. } = &mut self.machine;
        self.rejection
            .take()
            .map_or_else(|| timers.timeout(stages).into(), |rejection| *rejection)
    }

    #[inline]
    fn failing_on_panic<R>(&mut self, call: impl FnOnce() -> R) -> R {
        struct Unwinding<'a, P: Stages>(&'a mut Machine<P>);

        impl<P: Stages> Drop for Unwinding<'_, P> {
            #[cold]
            fn drop(&mut self) {
                _ = self
                    .0
                    .finish_failed(&Outcome::from(ErrorType::PANIC).no_retry());
            }
        }

        let unwinding = Unwinding(&mut self.machine);
        let result = call();
        std::mem::forget(unwinding);
        result
    }
}
