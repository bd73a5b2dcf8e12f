use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::Run;
use super::stages::Stages;
use crate::{Error, Outcome, Rejection};

/// Where a call's attempts come from, and what their results mean.
pub(crate) trait Attempts<F: Future> {
    /// The next attempt, unless there can be none.
    fn next(&mut self) -> Option<F>;

    /// Whether [`next`](Self::next) has another.
    fn can_repeat(&self) -> bool;

    fn judge(&self, result: &F::Output) -> Outcome;
}

pin_project! {
    /// The future of every asynchronous call. It holds one attempt at a time, in place.
    #[must_use = "futures do nothing unless polled"]
    pub(crate) struct CallFuture<P: Stages, A, F> {
        // First, so that the attempt is gone before its slot is given to another call.
        #[pin]
        attempt: Option<F>,
        run: Run<P>,
        attempts: A,
        is_admitted: bool,
    }
}

impl<P: Stages, A, F> CallFuture<P, A, F> {
    #[inline]
    pub(crate) fn new(stages: P, attempts: A) -> Self {
        Self {
            attempt: None,
            run: Run::new(stages),
            attempts,
            is_admitted: false,
        }
    }
}

impl<P: Stages, J, F> CallFuture<P, Once<J>, F> {
    #[inline]
    pub(crate) fn once(stages: P, judge: J, future: F) -> Self {
        Self {
            attempt: Some(future),
            run: Run::new(stages),
            attempts: Once(judge),
            is_admitted: false,
        }
    }
}

impl<P: Stages, J, M, F> CallFuture<P, Repeating<J, M>, F> {
    #[inline]
    pub(crate) fn repeating(stages: P, judge: J, make: M) -> Self {
        Self::new(stages, Repeating(judge, make))
    }
}

impl<T, E, P: Stages, A: Attempts<F>, F: Future<Output = Result<T, E>>> Future
    for CallFuture<P, A, F>
{
    type Output = Result<T, Error<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            if !*this.is_admitted {
                ready!(this.run.poll_admit(cx)).map_err(Rejection::widen)?;
                *this.is_admitted = true;
            }
            let attempt = ready!(this.run.poll_attempt(cx, |cx| {
                if this.attempt.is_none() {
                    this.attempt.set(this.attempts.next());
                }
                this.attempt
                    .as_mut()
                    .as_pin_mut()
                    .map_or(Poll::Pending, |future| future.poll(cx))
            }));
            this.attempt.set(None);
            let can_repeat = this.attempts.can_repeat();
            if !this
                .run
                .wants_another(can_repeat, &attempt, |result| this.attempts.judge(result))
            {
                return Poll::Ready(this.run.result(attempt));
            }
            *this.is_admitted = false;
        }
    }
}

/// The one attempt is the future that the call was given.
pub(crate) struct Once<J>(J);

impl<F: Future, J: Fn(&F::Output) -> Outcome> Attempts<F> for Once<J> {
    #[inline]
    fn next(&mut self) -> Option<F> {
        None
    }

    #[inline]
    fn can_repeat(&self) -> bool {
        false
    }

    #[inline]
    fn judge(&self, result: &F::Output) -> Outcome {
        self.0(result)
    }
}

/// Each attempt comes from a closure.
pub(crate) struct Repeating<J, M>(J, M);

impl<F: Future, J: Fn(&F::Output) -> Outcome, M: FnMut() -> F> Attempts<F> for Repeating<J, M> {
    #[inline]
    fn next(&mut self) -> Option<F> {
        Some(self.1())
    }

    #[inline]
    fn can_repeat(&self) -> bool {
        true
    }

    #[inline]
    fn judge(&self, result: &F::Output) -> Outcome {
        self.0(result)
    }
}
