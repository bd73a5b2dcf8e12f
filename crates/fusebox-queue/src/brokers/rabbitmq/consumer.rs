//! One AMQP consumer: its prefetch window, and what becomes of each message that it is sent.

use std::pin::pin;
use std::sync::{Arc, OnceLock};

use futures_util::stream::Fuse;
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicCancelOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::FieldTable;
use lapin::{Acker, Consumer};

use super::properties::{self, Identity};
use super::session::{REQUEUE, Receipt, Session, in_time};
use crate::intake::MAX_WAITING_BYTES;
use crate::source::Done;
use crate::{DeliveryLimit, Demand, Envelope, Intake, Message, SourceError};

const CONSUMING: &str = "consume from RabbitMQ";
const COPIES_AT_ONCE: usize = 256;

/// The most messages that a window has beyond the running ones. The broker has no limit in bytes.
const MAX_AHEAD: usize = 512;

/// A message that could not be copied is taken to be at its queue's limit after this many returns.
const LOWEST_LIMIT: u32 = 2;

/// What one consumer has been sent.
struct Arrivals<'a> {
    session: &'a Arc<Session>,
    intake: &'a Intake<Receipt>,
    concurrency: usize,
    /// Whether messages were being handled quickly when the consumer started.
    is_flowing: bool,
    /// Redeliveries of a quorum queue, which wait to be replaced by copies.
    returned: Vec<Delivery>,
    /// Messages that came with no room for their bytes. They go back once the consumer is cancelled.
    excess: Vec<Acker>,
}

impl Session {
    /// Consumes until the window no longer suits the demand. The window is the consumer's own, and
    /// a cancelled one's messages stay held, so a new consumer starts with all of its places free.
    pub(super) async fn consume(self: &Arc<Self>, first: Demand, intake: &Intake<Receipt>) -> Done {
        let window_for = |demand: Demand, ahead: usize| {
            (demand.capacity - demand.ahead + ahead.min(MAX_AHEAD)).min(u16::MAX.into())
        };
        let window = window_for(first, 2 * first.ahead);
        let needs_another = |now: Demand| {
            let fits = (window / 4..=window).contains(&window_for(now, now.ahead));
            !fits || now.wanted > 0 && 2 * (now.ever_held - first.ever_held) >= window as u64
        };
        let consumer = in_time(CONSUMING, self.start_consumer(window as u16)).await?;
        let tag = consumer.tag();
        // The client's stream reports its end only once.
        let mut consumer = consumer.fuse();
        let mut arrivals = Arrivals {
            session: self,
            intake,
            concurrency: first.capacity - first.ahead,
            is_flowing: first.ahead > 0,
            returned: Vec::new(),
            excess: Vec::new(),
        };
        while arrivals.excess.is_empty() {
            tokio::select! {
                biased;
                _ = intake.demand(needs_another) => break,
                next = consumer.next() => {
                    let next = next.ok_or_else(|| SourceError::new(CONSUMING, "the broker cancelled the consumer"))?;
                    arrivals.take(next.map_err(SourceError::of(CONSUMING))?, &mut consumer).await?;
                }
            }
        }

        // The confirmation comes behind every message on its way, so those are taken meanwhile.
        let cancel = self
            .channel
            .basic_cancel(tag, BasicCancelOptions::default());
        let mut cancel = pin!(cancel.fuse());
        loop {
            tokio::select! {
                biased;
                cancelled = &mut cancel => cancelled.map_err(SourceError::of(CONSUMING))?,
                next = in_time(CONSUMING, consumer.next().map(Option::transpose)) => match next? {
                    Some(delivery) => arrivals.take(delivery, &mut consumer).await?,
                    None => break,
                }
            }
        }
        for acker in arrivals.excess {
            acker
                .nack(REQUEUE)
                .await
                .map_err(SourceError::of(CONSUMING))?;
        }
        Ok(())
    }

    async fn start_consumer(&self, window: u16) -> lapin::Result<Consumer> {
        self.channel
            .basic_qos(window, BasicQosOptions::default())
            .await?;
        let queue = self.queue.as_str().into();
        let options = BasicConsumeOptions::default();
        self.channel
            .basic_consume(queue, "".into(), options, FieldTable::default())
            .await
    }
}

impl Arrivals<'_> {
    /// Takes a delivery. If it must be replaced, so are those that are ready behind it, in a batch.
    async fn take(&mut self, delivery: Delivery, consumer: &mut Fuse<Consumer>) -> Done {
        self.sort(delivery);
        while (1..COPIES_AT_ONCE).contains(&self.returned.len())
            && let Some(Some(next)) = consumer.next().now_or_never()
        {
            self.sort(next.map_err(SourceError::of(CONSUMING))?);
        }
        if self.returned.is_empty() {
            return Ok(());
        }
        let returned = std::mem::take(&mut self.returned);
        let replaced = self
            .session
            .publisher
            .unless_stuck(self.session.replace(&returned))
            .await;
        if let Err(error) = replaced.flatten() {
            tracing::warn!(
                error = error.to_string(),
                "cannot replace {} redelivered messages with copies, so their deliveries add up",
                returned.len()
            );
            for delivery in returned {
                self.deliver(delivery);
            }
        }
        Ok(())
    }

    fn sort(&mut self, delivery: Delivery) {
        // A window that suits its messages stays below this, even beside a cancelled consumer's.
        let limit = MAX_WAITING_BYTES * 3 / 2 + self.concurrency * delivery.data.len();
        let is_excess = !self.excess.is_empty() || self.intake.waiting_bytes() > limit;
        match properties::returns(&delivery) {
            // The broker itself returns what is on its way to a consumer that is cancelled. Such a
            // message is about to be handled, and a copy would cost it its place.
            Some(1) if self.is_flowing && !is_excess => self.deliver(delivery),
            Some(_) => self.returned.push(delivery),
            None if is_excess => self.excess.push(delivery.acker),
            None => self.deliver(delivery),
        }
    }

    fn deliver(&self, delivery: Delivery) {
        let Identity {
            id,
            routing_key,
            deliveries,
        } = self.session.identity(&delivery);
        let limit = match properties::returns(&delivery) {
            Some(LOWEST_LIMIT..) => DeliveryLimit::Reached,
            _ => DeliveryLimit::Below,
        };
        let envelope = Envelope {
            subject: routing_key,
            count: deliveries,
            group: None,
            limit,
        };
        let Delivery {
            properties,
            data,
            acker,
            ..
        } = delivery;
        let message = Message {
            id,
            body: data.into(),
            headers: properties::headers(&properties),
        };
        let session = self.session.clone();
        let receipt = Receipt {
            session,
            acker,
            properties,
            dead_letter: OnceLock::new(),
        };
        self.intake.deliver_with(message, receipt, envelope);
    }
}
