//! The jobs that wait for the handler, the broker or the breaker. Each job ends in an event.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use fusebox::breaker::{Permit, Watch};
use fusebox::{Breaker, Pattern, Pipeline};
use futures_util::future::{Either, poll_immediate, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, stream};

use super::attempt::{Attempt, Key};
use super::runner::{AttemptResult, Runner};
use crate::source::{CALLS_AT_ONCE, Done};
use crate::{Delivery, Handler, Intake, Source, SourceError};

/// A broker that takes longer than this over one call is taken to have failed it.
const BROKER_TIMEOUT: Duration = Duration::from_secs(10);

/// How many leases one call to the source renews.
const RENEWALS_AT_ONCE: usize = 100;

/// What the jobs borrow from the subscriber.
pub(super) struct Resources<S: Source, H> {
    pub(super) name: Arc<str>,
    pub(super) source: S,
    pub(super) runner: Runner<H>,
    pub(super) breaker: Breaker,
    pub(super) intake: Intake<S::Receipt>,
}

pub(super) enum Event<'a> {
    AttemptEnded(Attempt, AttemptResult<'a>),
    Admitted(Permit<&'a Breaker>),
    BreakerChanged(Watch),
    Fetched(Done),
    /// This many messages were acknowledged or handed back.
    Settled(usize),
    DeadLettered(DeadLetter, Done),
    Renewed,
    WatchEnded,
}

pub(super) struct DeadLetter {
    pub(super) key: Key,
    pub(super) reason: String,
    /// How often the broker has failed to store the dead letter.
    pub(super) failures: u32,
}

pub(super) type SharedDelivery<S> = Arc<Delivery<<S as Source>::Receipt>>;

impl<S: Source, H: Handler + Sync> Resources<S, H> {
    pub(super) fn attempt<'a>(
        &'a self,
        pipeline: Pipeline,
        delivery: SharedDelivery<S>,
        attempt: Attempt,
        permit: Permit<&'a Breaker>,
    ) -> impl Future<Output = Event<'a>> + Send {
        let running = self.runner.run(pipeline, delivery, attempt, permit);
        running.map(move |result| Event::AttemptEnded(attempt, result))
    }

    pub(super) async fn admit_probe(&self) -> Event<'_> {
        Event::Admitted(self.breaker.acquire_alone().await)
    }

    pub(super) async fn watch_breaker(&self, mut watch: Watch) -> Event<'_> {
        watch.changed().await;
        Event::BreakerChanged(watch)
    }

    pub(super) async fn watch_broker(&self) -> Event<'_> {
        self.source.watch(&self.intake).await;
        Event::WatchEnded
    }

    pub(super) async fn fetch(&self) -> Event<'_> {
        Event::Fetched(self.source.fetch(&self.intake).await)
    }

    /// Acknowledges each delivery. Most acks complete at once, and those share one allocation.
    pub(super) async fn ack_all(&self, deliveries: Vec<SharedDelivery<S>>) -> Event<'_> {
        let count = deliveries.len();
        let mut unfinished = FuturesUnordered::new();
        let mut spare: Option<Pin<Box<_>>> = None;
        for delivery in deliveries {
            let mut ack = match spare.take() {
                Some(mut ack) => {
                    Pin::set(&mut ack, self.ack(delivery));
                    ack
                }
                None => Box::pin(self.ack(delivery)),
            };
            match poll_immediate(&mut ack).await {
                Some(()) => spare = Some(ack),
                None => unfinished.push(ack),
            }
        }
        while unfinished.next().await.is_some() {}
        Event::Settled(count)
    }

    async fn ack(&self, delivery: SharedDelivery<S>) {
        if let Err(error) = self.in_time(pin!(self.source.ack(&delivery.receipt))).await {
            let error = error.to_string();
            tracing::warn!(id = ?delivery.message.id, error, "cannot acknowledge; the message may come again");
        }
    }

    pub(super) async fn hand_back(&self, delivery: SharedDelivery<S>) -> Event<'_> {
        log_failure(
            self.in_time(pin!(self.source.hand_back(&delivery.receipt)))
                .await,
        );
        Event::Settled(1)
    }

    pub(super) async fn dead_letter(
        &self,
        delivery: SharedDelivery<S>,
        letter: DeadLetter,
    ) -> Event<'_> {
        let stored = self
            .in_time(pin!(self.source.dead_letter(&delivery, &letter.reason)))
            .await;
        Event::DeadLettered(letter, stored)
    }

    pub(super) async fn renew(&self, deliveries: Vec<SharedDelivery<S>>) -> Event<'_> {
        let receipts: Vec<_> = deliveries
            .iter()
            .map(|delivery| &delivery.receipt)
            .collect();
        let batches = receipts.chunks(RENEWALS_AT_ONCE);
        self.call_all(batches.map(|batch| self.source.renew_all(batch)).collect())
            .await;
        Event::Renewed
    }

    /// Hands each message back, or dead-letters it if it comes with a reason.
    pub(super) async fn close(&self, deliveries: Vec<(SharedDelivery<S>, Option<String>)>) {
        let calls = deliveries.iter().map(|(delivery, reason)| match reason {
            Some(reason) => self.dead_letter_at_stop(delivery, reason).left_future(),
            None => self.source.hand_back(&delivery.receipt).right_future(),
        });
        self.call_all(calls.collect()).await;
        log_failure(self.in_time(pin!(self.source.close())).await);
    }

    async fn dead_letter_at_stop(&self, delivery: &SharedDelivery<S>, reason: &str) -> Done {
        let id = &delivery.message.id;
        self.source
            .dead_letter(delivery, reason)
            .await
            .inspect_err(|error| {
                let error = error.to_string();
                tracing::error!(
                    ?id,
                    error,
                    "cannot dead-letter a message on its last delivery"
                );
            })?;
        tracing::warn!(?id, reason, "dead-lettered");
        self.source.ack(&delivery.receipt).await
    }

    /// Makes the calls and logs the first failure. Gives up once the broker has stopped responding.
    async fn call_all(&self, calls: Vec<impl Future<Output = Done>>) {
        let mut results = stream::iter(calls).buffer_unordered(CALLS_AT_ONCE);
        let mut first = Ok(());
        loop {
            match self.in_time(results.next().map(Ok)).await {
                Ok(Some(result)) => first = first.and(result),
                Ok(None) => break,
                Err(timeout) => break first = Err(timeout),
            }
        }
        log_failure(first);
    }

    /// Fails a call that the broker leaves waiting. The caller pins the call, so that a job's
    /// future holds it once and not twice.
    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, SourceError>> + Unpin,
    ) -> Result<T, SourceError> {
        // The sleep is in a block, so that a call that is ready at once reads no clock.
        let limit = async { self.breaker.clock().sleep(BROKER_TIMEOUT).await };
        match select(call, pin!(limit)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(SourceError::new(
                "reach the broker",
                "it did not respond in 10 s",
            )),
        }
    }
}

fn log_failure(result: Done) {
    if let Err(error) = result {
        tracing::warn!(error = error.to_string(), "a call to the broker failed");
    }
}
