//! Acts on the server's advisories, and finds out why an idle consumer receives nothing.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::{Client, SubscribeError, Subscriber};
use futures_util::StreamExt;
use futures_util::stream::{SelectAll, select_all};
use serde::Deserialize;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::connection::Connection;
use super::{Nats, Options, Receipt};
use crate::source::Done;
use crate::{Intake, SourceError};

/// How often a subscriber that receives nothing asks the server why.
const IDLE_CHECK: Duration = Duration::from_secs(5);

/// The advisory that a message is out of deliveries.
#[derive(Deserialize)]
struct MaxDeliveries {
    stream_seq: u64,
    deliveries: u32,
}

/// Subscribes to the advisories that the consumer was deleted, or a message is out of deliveries.
pub(super) async fn subscribe(
    client: &Client,
    options: &Options,
) -> Result<SelectAll<Subscriber>, SubscribeError> {
    let Options {
        stream, consumer, ..
    } = options;
    let subject = |event| format!("$JS.EVENT.ADVISORY.CONSUMER.{event}.{stream}.{consumer}");
    let deleted = client.subscribe(subject("DELETED")).await?;
    let max_deliveries = client
        .queue_subscribe(subject("MAX_DELIVERIES"), "fusebox".into())
        .await?;
    Ok(select_all([deleted, max_deliveries]))
}

impl Nats {
    pub(super) async fn watch_server(&self, intake: &Intake<Receipt>) {
        // A fetch reports a failure to connect.
        let connection = loop {
            match self.connection().await {
                Ok(connection) => break connection,
                Err(_) => sleep(IDLE_CHECK).await,
            }
        };
        let mut advisories = self.advisories.lock().take().unwrap_or_default();
        let mut checks = interval(IDLE_CHECK);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        checks.reset();
        loop {
            tokio::select! {
                Some(advisory) = advisories.next() => {
                    if let Err(error) = self.on_advisory(connection, intake, &advisory.payload).await {
                        tracing::error!(error = error.to_string(), "that message stays in the stream");
                    }
                }
                _ = checks.tick() => {
                    let mut obstacle = None;
                    if !self.has_received.swap(false, Relaxed) {
                        let refreshed = self.dispatcher(connection, intake).await;
                        obstacle = refreshed.ok().and_then(|(info, _)| info.obstacle());
                    }
                    intake.set_obstacle(obstacle);
                }
            }
        }
    }

    /// Reads a message that is out of deliveries, as after a crash, from the stream. Any other
    /// advisory is of the consumer's deletion.
    async fn on_advisory(
        &self,
        connection: &Connection,
        intake: &Intake<Receipt>,
        payload: &[u8],
    ) -> Done {
        let Ok(advisory) = serde_json::from_slice::<MaxDeliveries>(payload) else {
            connection.generation.fetch_add(1, Relaxed);
            _ = self.dispatcher(connection, intake).await;
            return Ok(());
        };
        let sequence = advisory.stream_seq;
        tracing::warn!(
            sequence,
            "a message is out of deliveries, so it is read from the stream"
        );
        let (_, dispatcher) = self.dispatcher(connection, intake).await?;
        let stored = connection
            .next_stored(&self.options.stream, sequence, ">")
            .await;
        let stored = stored.map_err(SourceError::of("read a message that is out of deliveries"))?;
        if let Some(stored) = stored.filter(|stored| stored.seq == sequence) {
            dispatcher.deliver_stored(stored, advisory.deliveries.saturating_add(1));
        }
        Ok(())
    }
}
