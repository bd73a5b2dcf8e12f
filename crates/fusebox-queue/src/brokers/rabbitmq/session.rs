//! One connection and its channel, from which a queue is consumed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use lapin::{Acker, BasicProperties, Channel, Connection};
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::properties::{self, Identity};
use super::publisher::{PublishError, Publisher};
use super::transport;

use crate::SourceError;
use crate::source::Done;

pub(super) const REQUEUE: BasicNackOptions = BasicNackOptions {
    multiple: false,
    requeue: true,
};

/// How long the broker may take to reply to a request, or to send the next message after a cancel.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Session {
    connection: Connection,
    pub(super) channel: Channel,
    pub(super) queue: String,
    pub(super) publisher: Arc<Publisher>,
    is_closed: AtomicBool,
    /// A random number that, with a delivery's tag, makes an id for a message that has none.
    nonce: u64,
}

/// Settles one delivery, for as long as its channel lives.
#[derive(Debug)]
pub struct Receipt {
    pub(super) session: Arc<Session>,
    pub(super) acker: Acker,
    pub(super) properties: BasicProperties,
    /// The task that publishes the message's dead letter, while there is one.
    pub(super) dead_letter: OnceLock<Box<Publishing>>,
}

type Publishing = Mutex<JoinSet<Result<(), PublishError>>>;

impl Session {
    pub(super) async fn open(
        url: &str,
        queue: &str,
        publisher: &Arc<Publisher>,
    ) -> Result<Self, SourceError> {
        let (connection, channel) = transport::connect(url, "fusebox").await?;
        Ok(Self {
            connection,
            channel,
            queue: queue.into(),
            publisher: publisher.clone(),
            is_closed: AtomicBool::new(false),
            nonce: fastrand::u64(..),
        })
    }

    pub(super) fn is_open(&self) -> bool {
        !self.is_closed.load(Relaxed) && self.channel.status().connected()
    }

    /// Returns a delivery's identity. A missing id is not a hash of the body, since the endpoint
    /// would take two equal messages for one.
    pub(super) fn identity(&self, delivery: &Delivery) -> Identity {
        let new_id = || format!("{:016x}-{}", self.nonce, delivery.delivery_tag);
        Identity::of(delivery, &self.queue, new_id)
    }

    /// Puts a copy of each delivery at the end of the queue, and then acknowledges the originals.
    /// A quorum queue drops a message at its delivery limit, and a copy's count starts from 0.
    pub(super) async fn replace(&self, originals: &[Delivery]) -> Result<(), PublishError> {
        let copies = originals.iter().map(|original| {
            let identity = self.identity(original);
            (
                &original.data[..],
                properties::for_copy(original, &self.queue, &identity),
            )
        });
        self.publisher
            .publish(&self.queue, copies.collect())
            .await?;
        for original in originals {
            original.ack(BasicAckOptions::default()).await?;
        }
        Ok(())
    }

    pub(super) async fn close(&self) -> Done {
        self.is_closed.store(true, Relaxed);
        let close = async {
            // The channel first: its closing is confirmed only after the acknowledgements before it.
            let closed = self.channel.close(200, "".into()).await;
            closed.and(self.connection.close(200, "".into()).await)
        };
        in_time("finish with RabbitMQ", close).await
    }
}

/// Closes the channel. If it is merely dropped while a consumer starts, the client keeps it open
/// with all its messages.
impl Drop for Session {
    fn drop(&mut self) {
        if let Some(runtime) = Handle::try_current().ok().filter(|_| self.is_open()) {
            let channel = self.channel.clone();
            runtime.spawn(async move { channel.close(200, "".into()).await });
        }
    }
}

pub(super) async fn in_time<T>(
    doing: &'static str,
    request: impl Future<Output = lapin::Result<T>>,
) -> Result<T, SourceError> {
    let response = timeout(TIMEOUT, request).await;
    let response = response.map_err(|_| SourceError::new(doing, "the broker does not respond"))?;
    response.map_err(SourceError::of(doing))
}
