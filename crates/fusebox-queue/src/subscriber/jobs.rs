//! Everything that waits: for the handler, the broker or the breaker. Each ends in an event.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use fusebox::breaker::{Permit, Watch};
use fusebox::{Breaker, Error, ErrorType, HasErrorType, Outcome, Pattern, Pipeline};
use futures_util::future::{Either, select};
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use super::schedule::{Key, Turn};
use crate::source::Done;
use crate::{Delivery, Failure, Handler, Intake, Source, SourceError};

/// A broker that takes longer than this over one call is taken to have failed it.
const BROKER_PATIENCE: Duration = Duration::from_secs(10);
const CALLS_AT_ONCE: usize = 32;

/// The wait after a local refusal. It is short, so that a trip or a stop is soon heeded.
const MIN_REFUSAL_WAIT: Duration = Duration::from_millis(10);
const MAX_REFUSAL_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Parts<S: Source, H> {
    pub(super) source: S,
    pub(super) handler: H,
    pub(super) breaker: Breaker,
    pub(super) intake: Intake<S::Receipt>,
}

pub(super) enum Event<'a> {
    Attempted(Turn, Permit<&'a Breaker>, Result<(), Failure>),
    /// A rate limiter or a bulkhead refused it.
    NotAttempted(Turn),
    Admitted(Permit<&'a Breaker>),
    BreakerChanged(Watch),
    Fetched(Done),
    Acknowledged,
    DeadLettered(DeadLetter, Done),
    Renewed,
}

pub(super) struct DeadLetter {
    pub(super) key: Key,
    pub(super) reason: String,
    pub(super) failures: u32,
}

type Shared<S> = Arc<Delivery<<S as Source>::Receipt>>;

impl<S: Source, H: Handler + Sync> Parts<S, H> {
    pub(super) async fn attempt<'a>(
        &'a self,
        pipeline: Pipeline,
        delivery: Shared<S>,
        turn: Turn,
        mut permit: Permit<&'a Breaker>,
    ) -> Event<'a> {
        // A retry that is refused must not hide the failure before it.
        let latest = Mutex::new(None);
        let judge = |result: &Result<(), Failure>| {
            let Err(failure) = result else { return Outcome::Success };
            *latest.lock() = Some(failure.clone());
            if failure.blames_message { Outcome::Ignored } else { Outcome::of_error(failure) }
        };
        let mut was_called = false;
        let call = || {
            was_called = true;
            permit.restart_timer();
            let handled = async { self.handler.handle(delivery.message.clone()).await };
            let caught = AssertUnwindSafe(handled).catch_unwind();
            caught.map(|result| result.unwrap_or_else(|_| Err(ErrorType::PANIC.into())))
        };
        let result = match pipeline.call_async_with(judge, call).await {
            Ok(()) => Ok(()),
            Err(Error::Inner(failure)) => Err(failure),
            Err(refusal) if !was_called => {
                permit.release();
                let wait = refusal.retry_after().unwrap_or_default();
                self.breaker.clock().sleep(wait.clamp(MIN_REFUSAL_WAIT, MAX_REFUSAL_WAIT)).await;
                return Event::NotAttempted(turn);
            }
            Err(Error::RateLimited(_) | Error::BulkheadFull(_)) => {
                Err(latest.into_inner().unwrap_or(ErrorType::TIMEOUT.into()))
            }
            Err(error) => Err(Failure::of(&error)),
        };
        Event::Attempted(turn, permit, result)
    }

    pub(super) async fn admit_probe(&self) -> Event<'_> {
        Event::Admitted(self.breaker.acquire_alone().await)
    }

    pub(super) async fn watch(&self, mut watch: Watch) -> Event<'_> {
        watch.changed().await;
        Event::BreakerChanged(watch)
    }

    pub(super) async fn fetch(&self) -> Event<'_> {
        Event::Fetched(self.source.fetch(&self.intake).await)
    }

    pub(super) async fn ack(&self, delivery: Shared<S>) -> Event<'_> {
        if let Err(error) = self.in_time(self.source.ack(&delivery.receipt)).await {
            tracing::warn!(id = ?delivery.message.id, error = error.to_string(), "cannot acknowledge; the message will come again");
        }
        Event::Acknowledged
    }

    pub(super) async fn dead_letter(&self, delivery: Shared<S>, letter: DeadLetter) -> Event<'_> {
        let stored = self.in_time(self.source.dead_letter(&delivery, &letter.reason)).await;
        Event::DeadLettered(letter, stored)
    }

    pub(super) async fn renew(&self, deliveries: Vec<Shared<S>>) -> Event<'_> {
        self.for_each(&deliveries, |receipt| self.source.renew(receipt)).await;
        Event::Renewed
    }

    pub(super) async fn hand_back_and_close(&self, deliveries: Vec<Shared<S>>) {
        self.for_each(&deliveries, |receipt| self.source.hand_back(receipt)).await;
        if let Err(error) = self.in_time(self.source.close()).await {
            tracing::warn!(error = error.to_string(), "a call to the broker failed");
        }
    }

    /// Logs the first failure, and gives up once the broker has stopped answering.
    async fn for_each<'a, F: Future<Output = Done>>(
        &self,
        deliveries: &'a [Shared<S>],
        call: impl Fn(&'a S::Receipt) -> F,
    ) {
        let calls: Vec<_> = deliveries.iter().map(|it| call(&it.receipt)).collect();
        let mut results = stream::iter(calls).buffer_unordered(CALLS_AT_ONCE);
        let mut first = None;
        loop {
            match self.in_time(results.next().map(Ok)).await {
                Ok(Some(result)) => first = first.or(result.err()),
                Ok(None) => break,
                Err(silence) => break first = Some(silence),
            }
        }
        if let Some(error) = first {
            tracing::warn!(error = error.to_string(), "a call to the broker failed");
        }
    }

    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, SourceError>>,
    ) -> Result<T, SourceError> {
        // In a block, so that a call that is ready at once reads no clock.
        let limit = async { self.breaker.clock().sleep(BROKER_PATIENCE).await };
        match select(std::pin::pin!(call), std::pin::pin!(limit)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => {
                Err(SourceError::new("reach the broker", "it did not answer in 10 s"))
            }
        }
    }
}
