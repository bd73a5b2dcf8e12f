//! A JetStream stream whose consumer has a delivery limit.

use std::collections::HashSet;
use std::time::Duration;

use async_nats::jetstream::{self, Context, consumer::pull};

use super::{DeadLetter, REASON};
use crate::orders::Order;

pub(super) struct Nats(Context);

impl Nats {
    pub(super) async fn declare(url: &str) -> Self {
        let context = jetstream::new(async_nats::connect(url).await.unwrap());
        context.create_stream("dead").await.unwrap();
        let consumer = pull::Config {
            durable_name: Some("soak".into()),
            ack_wait: Duration::from_secs(5),
            max_ack_pending: 10_000,
            max_deliver: 5,
            ..pull::Config::default()
        };
        context
            .create_stream("orders")
            .await
            .unwrap()
            .create_consumer(consumer)
            .await
            .unwrap();
        Self(context)
    }

    pub(super) async fn publish(&self, order: Order) -> anyhow::Result<String> {
        let ack = self.0.publish("orders", order.body().into()).await?.await?;
        Ok(id(ack.sequence))
    }

    /// The sidecar's id is the stream, the sequence and the time. A publisher is not told the time.
    pub(super) fn without_time(id: &str) -> &str {
        id.rsplit_once('-').map_or(id, |(start, _time)| start)
    }

    pub(super) async fn backlog(&self) -> anyhow::Result<u64> {
        let stream = self.0.get_stream("orders").await?;
        Ok(stream.consumer_info("soak").await?.num_pending)
    }

    /// The server does not say which orders above the ack floor are acknowledged, so all are listed.
    pub(super) async fn queued_ids(&self) -> anyhow::Result<HashSet<String>> {
        let stream = self.0.get_stream("orders").await?;
        let floor = stream
            .consumer_info("soak")
            .await?
            .ack_floor
            .stream_sequence;
        Ok((floor + 1..=stream.cached_info().state.last_sequence)
            .map(id)
            .collect())
    }

    pub(super) async fn dead_letters(&self) -> anyhow::Result<Vec<DeadLetter>> {
        let stream = self.0.get_stream("dead").await?;
        let mut letters = Vec::new();
        for sequence in 1..=stream.cached_info().state.last_sequence {
            let message = stream.get_raw_message(sequence).await?;
            let reason = message
                .headers
                .get(REASON)
                .map(ToString::to_string)
                .unwrap_or_default();
            letters.push(DeadLetter {
                order: Order::parse(&message.payload),
                reason,
            });
        }
        Ok(letters)
    }
}

fn id(sequence: u64) -> String {
    format!("orders-{sequence}")
}
