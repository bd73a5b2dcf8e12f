//! A Kafka topic, read as a member of a consumer group.
//!
//! Each partition delivers one message at a time. That keeps its order, and makes the offset after
//! the last acknowledged message the one to commit.

mod letters;
mod partitions;
mod poller;
mod records;
mod replayed;

use std::collections::BTreeMap;
use std::fmt;

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::select;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message as _};

pub use letters::Letters;

use self::poller::Shared;
use self::records::{kept_headers, message};
use crate::source::Done;
use crate::{Delivery, DeliveryLimit, Envelope, Intake, Source, SourceError};

/// The header that holds a record's key.
pub const KEY: &str = "Kafka-Key";
/// The header that a record with no value has, to tell it from one whose value is empty.
pub const TOMBSTONE: &str = "Kafka-Tombstone";

/// The client's default properties, which a user's properties override.
const DEFAULTS: [(&str, &str); 7] = [
    // With librdkafka's own default, a new group would skip the backlog.
    ("auto.offset.reset", "earliest"),
    ("auto.commit.interval.ms", "1000"),
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.wait.max.ms", "100"),
    ("queued.max.messages.kbytes", "16384"),
    // A dead letter is as large as its original, whatever the broker allows.
    ("message.max.bytes", "16777216"),
    ("enable.metrics.push", "false"),
];

/// The properties that override a user's, since a message could otherwise be lost.
const REQUIRED: [(&str, &str); 4] = [
    ("enable.auto.commit", "true"),
    ("enable.auto.offset.store", "false"),
    ("acks", "all"),
    ("message.timeout.ms", "8000"),
];

/// The Kafka topic to read.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// The bootstrap brokers, each as `host:port`, with commas between.
    pub brokers: String,
    /// The topic.
    pub topic: String,
    /// The consumer group.
    pub group: String,
    /// The topic for dead letters.
    pub dead_letter: String,
    /// More of librdkafka's settings, such as `security.protocol` and `sasl.password`.
    pub properties: BTreeMap<String, String>,
}

/// Leaves out the properties, which may hold a password.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Options")
            .field(&self.topic)
            .field(&self.group)
            .finish_non_exhaustive()
    }
}

/// The [`Source`] for Kafka. It polls from a thread of its own, and so stays in its group however
/// long it is paused.
pub struct Kafka {
    options: Options,
    config: ClientConfig,
    shared: Arc<Shared>,
    producer: OnceLock<FutureProducer>,
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kafka")
            .field(&self.options)
            .finish_non_exhaustive()
    }
}

/// Settles one record, for as long as its partition stays assigned.
#[derive(Debug)]
pub struct Receipt {
    record: OwnedMessage,
    assignment: u64,
}

impl Kafka {
    /// Creates the source, which connects on first use.
    pub fn new(options: Options) -> Result<Self, SourceError> {
        let own = options
            .properties
            .iter()
            .map(|(key, value)| (&**key, &**value));
        let place = [
            ("bootstrap.servers", &*options.brokers),
            ("group.id", &options.group),
        ];
        let mut config = ClientConfig::new();
        for (key, value) in DEFAULTS.into_iter().chain(own).chain(REQUIRED).chain(place) {
            config.set(key, value);
        }
        // The client's own message quotes the value.
        if let Err(KafkaError::ClientConfig(_, _, key, _)) = config.create_native_config() {
            let why = format!("librdkafka has no property `{key}`, or not with this value");
            return Err(SourceError::new("use Kafka", why));
        }
        Ok(Self {
            options,
            config,
            shared: Arc::default(),
            producer: OnceLock::new(),
        })
    }

    async fn store(
        &self,
        original: &OwnedMessage,
        headers: OwnedHeaders,
    ) -> Result<(), KafkaError> {
        let key = original.key();
        let payload = original.payload();
        let letter = FutureRecord {
            key,
            payload,
            ..FutureRecord::to(&self.options.dead_letter)
        };
        let stored = self
            .producer()?
            .send(letter.headers(headers), Duration::ZERO)
            .await;
        stored.map(drop).map_err(|(error, _)| error)
    }

    fn producer(&self) -> Result<&FutureProducer, KafkaError> {
        if let Some(producer) = self.producer.get() {
            return Ok(producer);
        }
        let producer = self.config.create()?;
        Ok(self.producer.get_or_init(|| producer))
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        self.shared.state.lock().is_closing = true;
    }
}

impl Source for Kafka {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        self.shared
            .start(&self.config, &self.options.topic)
            .map_err(SourceError::of("use Kafka"))?;
        let mut result = Ok(());
        while let Some(demand) = intake.demand(|demand| demand.wanted > 0).await {
            let changed = self.shared.changed.listen();
            let ready = self.shared.take_ready(demand.wanted);
            let error = self.shared.state.lock().error.take();
            let is_short = ready.len() < demand.wanted;
            for receipt in ready {
                let envelope = Envelope {
                    subject: Bytes::copy_from_slice(receipt.record.topic().as_bytes()),
                    // Kafka does not count deliveries.
                    count: 1,
                    group: Some(receipt.assignment.to_string()),
                    limit: DeliveryLimit::Below,
                };
                intake.deliver_with(message(&receipt.record), receipt, envelope);
            }
            if let Some(error) = error {
                result = Err(SourceError::new("read from Kafka", error));
                break;
            }
            if is_short {
                select(changed, pin!(intake.stopped())).await;
            }
        }
        self.shared.state.lock().is_fetching = false;
        result
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        self.shared.state.lock().partitions.finish(receipt);
        self.shared.changed.notify(usize::MAX);
        Ok(())
    }

    /// Does nothing. The record's offset is not committed, so the partition's next owner starts
    /// with it.
    async fn hand_back(&self, _: &Receipt) -> Done {
        Ok(())
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        let original = &delivery.receipt.record;
        let added = delivery.dead_letter_headers(reason);
        let all = added
            .iter()
            .fold(kept_headers(original), |all, (key, value)| {
                all.insert(Header {
                    key,
                    value: Some(value),
                })
            });
        let stored = match self.store(original, all).await {
            Err(KafkaError::MessageProduction(RDKafkaErrorCode::MessageSizeTooLarge)) => {
                self.store(original, kept_headers(original)).await
            }
            stored => stored,
        };
        stored.map_err(SourceError::of("store a dead letter in Kafka"))
    }

    fn is_lost(&self, receipt: &Receipt) -> bool {
        !self.shared.state.lock().partitions.is_assigned(receipt)
    }

    async fn close(&self) -> Done {
        self.shared.close().await;
        Ok(())
    }
}
