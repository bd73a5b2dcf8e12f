//! A classic or quorum queue of RabbitMQ.

mod consumer;
mod frames;
mod letters;
mod properties;
mod publisher;
mod session;
mod transport;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lapin::options::BasicAckOptions;
use tokio::sync::Mutex;

pub use letters::Letters;
pub use session::Receipt;

use self::publisher::{PublishError, Publisher};
use self::session::{REQUEUE, Session};
use crate::source::Done;
use crate::{Delivery, Intake, Source, SourceError};

/// The RabbitMQ queue to read. It and the queue for dead letters must exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// The broker's `amqp://` or `amqps://` URL, with `user:password@` and a virtual host if need
    /// be.
    pub url: String,
    /// The queue's name.
    pub queue: String,
    /// The name of the queue for dead letters.
    pub dead_letter: String,
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Options")
            .field(&self.queue)
            .finish_non_exhaustive()
    }
}

/// The [`Source`] for RabbitMQ. It needs a tokio runtime.
#[derive(Debug)]
pub struct RabbitMq {
    options: Options,
    session: Mutex<Option<Arc<Session>>>,
    publisher: Arc<Publisher>,
}

impl RabbitMq {
    /// Creates the source, which connects on first use.
    pub fn new(options: Options) -> Self {
        let publisher = Arc::new(Publisher::new(&options.url));
        Self {
            options,
            session: Mutex::new(None),
            publisher,
        }
    }

    async fn session(&self) -> Result<Arc<Session>, SourceError> {
        let mut current = self.session.lock().await;
        if let Some(session) = current.as_ref().filter(|session| session.is_open()) {
            return Ok(session.clone());
        }
        let session =
            Session::open(&self.options.url, &self.options.queue, &self.publisher).await?;
        Ok(current.insert(Arc::new(session)).clone())
    }
}

impl Source for RabbitMq {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        let session = self.session().await?;
        while let Some(demand) = intake.demand(|demand| demand.wanted > 0).await {
            if let Err(error) = session.consume(demand, intake).await {
                // RabbitMQ 4.3 takes messages back by cancelling their consumer, and keeps the
                // channel. Closing it makes every receipt void for certain.
                _ = session.close().await;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        let sent = receipt.acker.ack(BasicAckOptions::default()).await;
        sent.map(drop)
            .map_err(SourceError::of("acknowledge to RabbitMQ"))
    }

    async fn hand_back(&self, receipt: &Receipt) -> Done {
        let sent = receipt.acker.nack(REQUEUE).await;
        sent.map(drop)
            .map_err(SourceError::of("hand a message back to RabbitMQ"))
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        const DOING: &str = "store a dead letter in RabbitMQ";
        // A publish that the broker has blocked goes through later, so it is not repeated.
        let mut storing = delivery
            .receipt
            .dead_letter
            .get_or_init(Box::default)
            .lock()
            .await;
        if storing.is_empty() {
            let added = delivery.dead_letter_headers(reason);
            let properties = properties::for_dead_letter(&delivery.receipt.properties, added);
            let publisher = self.publisher.clone();
            let queue = self.options.dead_letter.clone();
            let body = delivery.message.body.clone();
            storing
                .spawn(async move { publisher.publish(&queue, vec![(&body, properties)]).await });
        }
        let ended = self.publisher.unless_stuck(storing.join_next()).await;
        let stored = ended.and_then(|ended| {
            ended
                .and_then(Result::ok)
                .unwrap_or(Err(PublishError::Unconfirmed))
        });
        stored.map_err(SourceError::of(DOING))
    }

    fn is_lost(&self, receipt: &Receipt) -> bool {
        !receipt.session.is_open()
    }

    /// A fetch finishes the copies that it has begun.
    fn stop_time(&self) -> Duration {
        publisher::CONFIRM_TIMEOUT
    }

    async fn close(&self) -> Done {
        let session = self.session.lock().await.take();
        let closed = match session.filter(|session| session.is_open()) {
            Some(session) => session.close().await,
            None => Ok(()),
        };
        self.publisher.close().await;
        closed
    }
}
