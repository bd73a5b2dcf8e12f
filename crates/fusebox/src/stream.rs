//! A pipeline around a stream of results, as Resilience4j's operators are around Reactor's.
//!
//! One subscription is one call:
//!
//! | stage | for a stream |
//! |---|---|
//! | breaker | Asked at the first poll, and told at the end. Slowness is measured to the first item, and a probe passes with it. |
//! | rate limiter | One pass for each subscription. |
//! | bulkhead | Holds a slot until the stream ends or is dropped. |
//! | time limiter | Limits the wait for each item. |
//! | retry | Subscribes again after an error, so items may repeat. |
//!
//! The stream ends after its first error that is not retried. To guard the handling of each item
//! instead, call the pipeline inside `then`.
//!
//! ```
//! use fusebox::stream::GuardStream;
//! use futures_lite::{StreamExt, stream};
//!
//! let breaker = fusebox::Breaker::builder("prices").build()?;
//! let prices = stream::iter([Ok::<_, ()>(3), Ok(4)]).guarded(breaker);
//! # futures_lite::future::block_on(async {
//! assert_eq!(prices.collect::<Vec<_>>().await, [Ok(3), Ok(4)]);
//! # });
//! # Ok::<(), fusebox::InvalidSetting>(())
//! ```

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project_lite::pin_project;

use crate::pipeline::{Elapsed, Run};
use crate::{Error, Outcome, Pipeline, Rejection};

/// Guards a stream that exists already, and so cannot be retried.
pub trait GuardStream<T, E>: Stream<Item = Result<T, E>> + Sized {
    /// This stream behind a pipeline, or one pattern. Every `Err` is a failure.
    fn guarded(self, pipeline: impl Into<Pipeline>) -> impl Stream<Item = Result<T, Error<E>>> {
        self.guarded_with(pipeline, |_| Outcome::Failure)
    }

    /// As [`guarded`](Self::guarded), where `judge` says what an error means.
    fn guarded_with(
        self,
        pipeline: impl Into<Pipeline>,
        judge: impl Fn(&E) -> Outcome,
    ) -> impl Stream<Item = Result<T, Error<E>>> {
        Guarded::new(pipeline.into(), judge, Some(self), None::<fn() -> Self>)
    }
}

impl<T, E, S: Stream<Item = Result<T, E>>> GuardStream<T, E> for S {}

impl Pipeline {
    /// A [guarded stream](self) that calls `subscribe` for each attempt. Every `Err` is a failure.
    pub fn stream<T, E, S: Stream<Item = Result<T, E>>, M: FnMut() -> S>(
        &self,
        subscribe: M,
    ) -> impl Stream<Item = Result<T, Error<E>>> + use<T, E, S, M> {
        self.stream_with(|_| Outcome::Failure, subscribe)
    }

    /// As [`stream`](Self::stream), where `judge` says what an error means.
    pub fn stream_with<T, E, S, J, M>(
        &self,
        judge: J,
        subscribe: M,
    ) -> impl Stream<Item = Result<T, Error<E>>> + use<T, E, S, J, M>
    where
        S: Stream<Item = Result<T, E>>,
        J: Fn(&E) -> Outcome,
        M: FnMut() -> S,
    {
        Guarded::new(self.clone(), judge, None, Some(subscribe))
    }
}

pin_project! {
    struct Guarded<S, J, M> {
        #[pin]
        stream: Option<S>,
        subscribe: Option<M>,
        judge: J,
        // None once the stream has ended.
        run: Option<Run<Pipeline>>,
        phase: Phase,
    }

    impl<S, J, M> PinnedDrop for Guarded<S, J, M> {
        fn drop(this: Pin<&mut Self>) {
            // A reader that has had enough was served. If that did not count, only failures would.
            let this = this.project();
            if let Some(run) = this.run.as_mut().filter(|_| *this.phase == Phase::Flowing) {
                run.settle(Outcome::Success);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Admitting,
    AwaitingFirst,
    Flowing,
}

impl<S, J, M> Guarded<S, J, M> {
    fn new(pipeline: Pipeline, judge: J, stream: Option<S>, subscribe: Option<M>) -> Self {
        Self {
            stream,
            subscribe,
            judge,
            run: Some(pipeline.start_owned()),
            phase: Phase::Admitting,
        }
    }
}

impl<T, E, S, J, M> Stream for Guarded<S, J, M>
where
    S: Stream<Item = Result<T, E>>,
    J: Fn(&E) -> Outcome,
    M: FnMut() -> S,
{
    type Item = Result<T, Error<E>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut this = self.project();
        let last = loop {
            let Some(run) = this.run else {
                return Poll::Ready(None);
            };
            if *this.phase == Phase::Admitting {
                if let Err(rejection) = ready!(poll_admit(run, cx)) {
                    break Some(Err(rejection.widen()));
                }
                *this.phase = Phase::AwaitingFirst;
            }
            let next = if run.is_past_deadline() {
                Err(Elapsed)
            } else {
                ready!(run.poll_attempt(cx, |cx| {
                    if this.stream.is_none() {
                        this.stream
                            .set(this.subscribe.as_mut().map(|subscribe| subscribe()));
                    }
                    this.stream
                        .as_mut()
                        .as_pin_mut()
                        .map_or(Poll::Ready(None), |stream| stream.poll_next(cx))
                }))
            };
            let Some(attempt) = next.transpose() else {
                run.settle(Outcome::Success);
                break None;
            };
            if let Ok(Ok(item)) = attempt {
                if std::mem::replace(this.phase, Phase::Flowing) == Phase::AwaitingFirst {
                    run.note_first_item();
                }
                run.restart_time_limit();
                return Poll::Ready(Some(Ok(item)));
            }
            this.stream.set(None);
            *this.phase = Phase::Admitting;
            let judge =
                |item: &Result<T, E>| item.as_ref().err().map_or(Outcome::Success, &*this.judge);
            if !run.wants_another(this.subscribe.is_some(), &attempt, judge) {
                break Some(run.result(attempt));
            }
        };
        this.stream.set(None);
        *this.run = None;
        Poll::Ready(last)
    }
}

/// Out of line, since a stream is admitted once and polled for each item.
#[inline(never)]
fn poll_admit(run: &mut Run<Pipeline>, cx: &mut Context<'_>) -> Poll<Result<(), Rejection>> {
    run.poll_admit(cx)
}
