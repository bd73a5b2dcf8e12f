use std::collections::BTreeMap;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderMap;

use crate::{PolicyNames, Secret, Tls, UpstreamUrl};

/// A queue, and the endpoint that its messages go to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Consumer {
    /// Its name.
    pub name: String,
    /// Where the messages are.
    pub source: QueueSource,
    /// The subject, queue or topic for dead letters.
    pub dead_letter: String,
    /// Where each message is sent.
    pub deliver_to: UpstreamUrl,
    /// Headers for each request.
    pub request_headers: HeaderMap,
    /// For a `deliver_to` that has TLS.
    pub tls: Tls,
    /// What guards it.
    pub policies: PolicyNames,
    /// How many messages are delivered at once.
    pub concurrency: NonZeroUsize,
    /// The first wait of a held message.
    pub retry_interval: Duration,
    /// How many more failures dead-letter a suspect message.
    pub max_strikes: NonZeroU32,
    /// How long a message is held before its strikes count, if that is not left to its source.
    pub min_hold_time: Option<Duration>,
    /// How many answers in a row may blame their message.
    pub max_rejected_in_a_row: u32,
    /// With this many messages held, it fetches no more.
    pub max_held: NonZeroUsize,
    /// The same, in bytes.
    pub max_held_bytes: NonZeroUsize,
    /// When a message that still fails is dead-lettered.
    pub give_up_after: Option<Duration>,
}

/// A broker, and a queue on it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each field is the key of the same name")]
pub enum QueueSource {
    /// NATS JetStream.
    Nats {
        url: Secret,
        stream: String,
        consumer: String,
        credentials_file: Option<PathBuf>,
    },
    /// RabbitMQ.
    RabbitMq { url: Secret, queue: String },
    /// Kafka. Commas separate the brokers.
    Kafka {
        brokers: String,
        topic: String,
        group: String,
        properties: BTreeMap<String, Secret>,
    },
    /// Anypoint MQ.
    Anypoint {
        url: String,
        client_id: Secret,
        client_secret: Secret,
        queue: String,
        connected_app: Option<ConnectedApp>,
        fifo: bool,
    },
}

/// Where an Anypoint connected app's queue is, and where its tokens come from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each field is the key of the same name")]
pub struct ConnectedApp {
    pub organization_id: String,
    pub environment_id: String,
    pub token_url: Option<String>,
}
