//! A queue of MuleSoft's Anypoint MQ, through its REST broker API.

mod api;
mod letters;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

pub use letters::Letters;

use self::api::{Api, ApiError, Headers, MAX_BATCH, Received, outcome, text};
use crate::source::Done;
use crate::{Delivery, DeliveryLimit, Envelope, Intake, Source, SourceError, headers};

const RENEWING: &str = "renew a lock in Anypoint MQ";

/// The longest poll that the API allows. Every call is billed, an empty one too.
const MAX_POLL: Duration = Duration::from_secs(20);

/// The Anypoint MQ queue to read. It and the queue for dead letters must exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// The broker's URL, such as `https://mq-us-east-1.anypoint.mulesoft.com/api/v1`.
    pub url: String,
    /// The id of a client app or of a connected app.
    pub client_id: String,
    /// The app's secret.
    pub client_secret: String,
    /// The queue's name.
    pub queue: String,
    /// The name of the queue for dead letters.
    pub dead_letter: String,
    /// How long a message is locked at a time, in whole seconds. Default 120 s.
    pub lock: Option<Duration>,
    /// How long a poll waits for a message. A stop waits for the poll. Default and at most 20 s.
    pub poll: Option<Duration>,
    /// Set this if the credentials are a connected app's.
    pub connected_app: Option<ConnectedApp>,
    /// Whether messages that name no message group are kept in order too, as a FIFO queue's are.
    pub is_fifo: bool,
}

/// The ids that a connected app needs, since its token does not carry them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConnectedApp {
    /// The id of the queue's organization or business group.
    pub organization_id: String,
    /// The id of the queue's environment.
    pub environment_id: String,
    /// Where tokens come from. The default is the Anypoint Platform that the broker belongs to.
    pub token_url: Option<String>,
}

/// Leaves out the credentials.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Options")
            .field(&self.queue)
            .finish_non_exhaustive()
    }
}

/// The [`Source`] for Anypoint MQ. It needs a tokio runtime.
#[derive(Debug)]
pub struct Anypoint {
    api: Arc<Api>,
}

/// Settles one delivery, for as long as its lock lasts.
#[derive(Debug)]
pub struct Receipt {
    headers: Headers,
    properties: Value,
    locked_until: Mutex<Instant>,
}

impl Anypoint {
    /// Creates the source, which connects on first use.
    pub fn new(options: Options) -> Result<Self, SourceError> {
        Ok(Self {
            api: Arc::new(Api::new(options)?),
        })
    }

    fn lock(&self) -> Duration {
        let seconds = self
            .api
            .options
            .lock
            .map_or(120, |lock| lock.as_secs().clamp(1, 12 * 3600));
        Duration::from_secs(seconds)
    }

    fn poll(&self) -> Duration {
        self.api
            .options
            .poll
            .map_or(MAX_POLL, |poll| poll.min(MAX_POLL))
    }

    fn deliver(&self, mut received: Received, intake: &Intake<Receipt>) {
        let Options { queue, is_fifo, .. } = &self.api.options;
        let message = received.take_message();
        let Received {
            headers,
            properties,
            ..
        } = received;
        let envelope = Envelope {
            subject: queue.clone().into(),
            count: text(headers.delivery_count.clone()).parse().unwrap_or(1),
            group: headers
                .message_group_id
                .clone()
                .or(is_fifo.then(String::new)),
            // A queue has a delivery limit only if it has a dead letter queue of its own.
            limit: DeliveryLimit::Below,
        };
        let locked_until = Mutex::new(Instant::now() + self.lock());
        intake.deliver_with(
            message,
            Receipt {
                headers,
                properties,
                locked_until,
            },
            envelope,
        );
    }

    fn note_renewal(&self, receipt: &Receipt, renewed: Result<(), ApiError>) -> Done {
        match &renewed {
            Ok(()) => *receipt.locked_until.lock() = Instant::now() + self.lock(),
            Err(error) if error.is_expired_lock() => *receipt.locked_until.lock() = Instant::now(),
            Err(_) => {}
        }
        renewed.map_err(SourceError::of(RENEWING))
    }

    async fn renew_batch(&self, receipts: &[&Receipt]) -> Done {
        let item = |receipt: &&Receipt| {
            let mut item = receipt.headers.lock();
            item["ttl"] = self.lock().as_secs().into();
            item
        };
        let body = receipts.iter().map(item).collect();
        let response = self.api.call(
            Method::PATCH,
            &self.api.options.queue,
            &["locks"],
            Some(body),
        );
        let results: Vec<Done> = match response.await {
            Ok(Value::Array(items)) => {
                let note = |receipt: &&Receipt| {
                    let item = items
                        .iter()
                        .find(|item| item["messageId"] == *receipt.headers.message_id);
                    self.note_renewal(receipt, outcome(item.unwrap_or(&Value::Null)))
                };
                receipts.iter().map(note).collect()
            }
            // The response does not say which lock is at fault.
            Ok(_) | Err(ApiError::Status(StatusCode::BAD_REQUEST, _)) => {
                join_all(receipts.iter().map(|receipt| self.renew(receipt))).await
            }
            Err(error) => return Err(SourceError::new(RENEWING, error)),
        };
        results.into_iter().collect()
    }
}

impl Source for Anypoint {
    type Receipt = Receipt;

    /// A poll is left to run out, since a message that it locked after we had hung up would lose a
    /// delivery and wait for its lock to end.
    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        while let Some(demand) = intake.demand(|demand| demand.wanted > 0).await {
            let queue = &self.api.options.queue;
            let received = self
                .api
                .receive(queue, demand.wanted, self.poll(), self.lock());
            for message in received
                .await
                .map_err(SourceError::of("receive from Anypoint MQ"))?
            {
                self.deliver(message, intake);
            }
        }
        Ok(())
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        let acked = self
            .api
            .ack(&self.api.options.queue, &receipt.headers)
            .await;
        acked.map_err(SourceError::of("acknowledge to Anypoint MQ"))
    }

    async fn hand_back(&self, receipt: &Receipt) -> Done {
        let path = receipt.headers.lock_path();
        let response = self
            .api
            .call(Method::DELETE, &self.api.options.queue, &path, None)
            .await;
        let released = response.and_then(|response| outcome(&response));
        released.map_err(SourceError::of("hand a message back to Anypoint MQ"))
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        let Delivery {
            message, receipt, ..
        } = delivery;
        let mut properties = receipt.properties.as_object().cloned().unwrap_or_default();
        properties.retain(|name, _| !headers::is_replaced(name));
        let added = delivery.dead_letter_headers(reason);
        properties.extend(
            added
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        let body = String::from_utf8_lossy(&message.body);
        let mut letter =
            json!({"headers": {"messageId": message.id}, "properties": properties, "body": body});
        if let Some(group) = &receipt.headers.message_group_id {
            letter["headers"]["messageGroupId"] = group.as_str().into();
        }
        let queue = &self.api.options.dead_letter;
        let response = self
            .api
            .call(Method::PUT, queue, &[&message.id], Some(letter))
            .await;
        let stored = response.and_then(|response| outcome(&response));
        stored.map_err(SourceError::of("store a dead letter in Anypoint MQ"))
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.lock())
    }

    /// By the specification, this `ttl` is in seconds, though `lockTtl` is in milliseconds.
    async fn renew(&self, receipt: &Receipt) -> Done {
        let body = Some(json!({"ttl": self.lock().as_secs()}));
        let path = receipt.headers.lock_path();
        let response = self
            .api
            .call(Method::PATCH, &self.api.options.queue, &path, body)
            .await;
        self.note_renewal(receipt, response.and_then(|response| outcome(&response)))
    }

    async fn renew_all(&self, receipts: &[&Receipt]) -> Done {
        let batches = receipts
            .chunks(MAX_BATCH)
            .map(|batch| self.renew_batch(batch));
        join_all(batches).await.into_iter().collect()
    }

    fn is_lost(&self, receipt: &Receipt) -> bool {
        *receipt.locked_until.lock() <= Instant::now()
    }

    fn stop_time(&self) -> Duration {
        self.poll()
    }
}
