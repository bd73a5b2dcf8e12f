//! A consumer's `source`: its broker, and a queue on it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::bind::kind::{FLAG, VERBATIM, VERBATIM_MAP, WORD, WORD_LIST, choice};
use crate::bind::{Block, Choice, Key, List, Secret, Setting, Text, Value, choices, key, keys};
use crate::diagnostic::Findings;
use crate::location::Location;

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

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Broker {
    Nats,
    RabbitMq,
    Kafka,
    Anypoint,
}

choices! {
    Broker:
    "nats" => Broker::Nats,
    "rabbitmq" => Broker::RabbitMq,
    "kafka" => Broker::Kafka,
    "anypoint" => Broker::Anypoint,
}

keys! {
    pub(crate) const KEYS;
    BROKER: Broker = key("type", choice(), "The broker. Required.");
    URL: Text = key("url", VERBATIM, "The broker's URL, for all but `kafka`. It may hold credentials, and is never shown.");
    STREAM: Text = key("stream", WORD, "For `nats`, the stream.");
    CONSUMER: Text = key("consumer", WORD, "For `nats`, its durable pull consumer.");
    CREDENTIALS_FILE: Text = key("credentialsFile", WORD, "For `nats`, an optional `.creds` file.");
    QUEUE: Text = key("queue", WORD, "For `rabbitmq` and `anypoint`, the queue.");
    BROKERS: List = key("brokers", WORD_LIST, "For `kafka`, each broker as `host:port`.");
    TOPIC: Text = key("topic", WORD, "For `kafka`, the topic.");
    GROUP: Text = key("group", WORD, "For `kafka`, the consumer group.");
    PROPERTIES: Block = key("properties", VERBATIM_MAP, "For `kafka`, optional settings of librdkafka, such as for TLS and SASL.");
    CLIENT_ID: Text = key("clientId", VERBATIM, "For `anypoint`, the id of a connected app or a client app.");
    CLIENT_SECRET: Text = key("clientSecret", VERBATIM, "For `anypoint`, that app's secret.");
    ORGANIZATION_ID: Text = key("organizationId", WORD, "For `anypoint` with a connected app, the queue's organization.");
    ENVIRONMENT_ID: Text = key("environmentId", WORD, "For `anypoint` with a connected app, the queue's environment.");
    TOKEN_URL: Text = key("tokenUrl", WORD, "For `anypoint` with a connected app, where tokens come from. By default it follows from `url`.");
    FIFO: bool = key("fifo", FLAG, "For `anypoint`, keep messages that name no message group in order too.");
}

/// Which of the keys one broker takes.
struct Requirements {
    needed: &'static [Key],
    optional: &'static [Key],
    /// What the broker's `url` may start with.
    schemes: &'static [&'static str],
}

const HTTP_SCHEMES: &[&str] = &["https://", "http://"];

impl Broker {
    fn requirements(self) -> Requirements {
        macro_rules! list {
            ($($key:ident),*) => { const { &[$($key.untyped()),*] } };
        }
        match self {
            Self::Nats => Requirements {
                needed: list![URL, STREAM, CONSUMER],
                optional: list![CREDENTIALS_FILE],
                schemes: &["nats://", "tls://"],
            },
            Self::RabbitMq => Requirements {
                needed: list![URL, QUEUE],
                optional: &[],
                schemes: &["amqp://", "amqps://"],
            },
            Self::Kafka => Requirements {
                needed: list![BROKERS, TOPIC, GROUP],
                optional: list![PROPERTIES],
                schemes: &[],
            },
            Self::Anypoint => Requirements {
                needed: list![URL, CLIENT_ID, CLIENT_SECRET, QUEUE],
                optional: list![ORGANIZATION_ID, ENVIRONMENT_ID, TOKEN_URL, FIFO],
                schemes: HTTP_SCHEMES,
            },
        }
    }

    /// Reports the keys that the broker needs and `block` lacks, and those that it does not take.
    fn check(self, block: &Block, location: &Location, findings: &mut Findings) {
        let name = self.name();
        let Requirements {
            needed,
            optional,
            schemes,
        } = self.requirements();
        let is_empty = |key: &&Key| match block.setting(**key).map(|setting| &setting.value) {
            Some(Value::Verbatim(text)) => text.trim().is_empty(),
            Some(Value::List(items)) => items.is_empty(),
            value => value.is_none(),
        };
        for key in needed.iter().filter(is_empty) {
            findings.error(location, format!("a `{name}` source needs `{key}`"));
        }
        for (written, setting) in block.settings() {
            let mut taken = needed.iter().chain(optional);
            if written != BROKER.name && !taken.any(|key| key.name == written) {
                let needed: Vec<_> = needed.iter().map(|key| key.name).collect();
                let message = format!(
                    "a `{name}` source has no `{written}`; it takes `{}`",
                    needed.join("`, `")
                );
                findings.error(&setting.location, message);
            }
        }
        check_scheme(block, URL, schemes, findings);
    }
}

pub(super) fn build(written: &Setting, findings: &mut Findings) -> Option<QueueSource> {
    let block = written.block()?;
    let location = &written.location;
    if !block.has(BROKER) {
        let (last, others) = Broker::NAMES.split_last()?;
        let message = format!(
            "a source needs a `{BROKER}`: {} or {last}",
            others.join(", ")
        );
        findings.error(location, message);
    }
    let broker = block.get(BROKER)?;
    broker.check(block, location, findings);

    let text = |key| trimmed(block, key);
    let secret = |key| text(key).map(Secret);
    Some(match broker {
        Broker::Nats => QueueSource::Nats {
            url: secret(URL)?,
            stream: text(STREAM)?,
            consumer: text(CONSUMER)?,
            credentials_file: text(CREDENTIALS_FILE)
                .map(|path| block.location(CREDENTIALS_FILE).folder().join(path)),
        },
        Broker::RabbitMq => QueueSource::RabbitMq {
            url: secret(URL)?,
            queue: text(QUEUE)?,
        },
        Broker::Kafka => {
            let brokers: Vec<_> = block
                .list(BROKERS)
                .iter()
                .filter_map(Setting::text)
                .collect();
            let properties = block
                .block(PROPERTIES)
                .settings()
                .filter_map(|(name, value)| Some((name.into(), Secret(value.text()?.into()))));
            QueueSource::Kafka {
                brokers: brokers.join(","),
                topic: text(TOPIC)?,
                group: text(GROUP)?,
                properties: properties.collect(),
            }
        }
        Broker::Anypoint => QueueSource::Anypoint {
            url: text(URL)?,
            client_id: secret(CLIENT_ID)?,
            client_secret: secret(CLIENT_SECRET)?,
            queue: text(QUEUE)?,
            connected_app: connected_app(block, location, findings),
            fifo: block.flag(FIFO),
        },
    })
}

fn connected_app(
    block: &Block,
    location: &Location,
    findings: &mut Findings,
) -> Option<ConnectedApp> {
    check_scheme(block, TOKEN_URL, HTTP_SCHEMES, findings);
    let token_url = trimmed(block, TOKEN_URL);
    match (
        trimmed(block, ORGANIZATION_ID),
        trimmed(block, ENVIRONMENT_ID),
    ) {
        (Some(organization_id), Some(environment_id)) => Some(ConnectedApp {
            organization_id,
            environment_id,
            token_url,
        }),
        (None, None) if token_url.is_none() => None,
        _ => {
            let message =
                format!("a connected app needs both `{ORGANIZATION_ID}` and `{ENVIRONMENT_ID}`");
            findings.error(location, message);
            None
        }
    }
}

/// Reports a URL that starts with none of `schemes`, unless there are none to choose from.
fn check_scheme(block: &Block, key: Key<Text>, schemes: &[&str], findings: &mut Findings) {
    if let Some(Secret(url)) = block.secret(key)
        && !schemes.is_empty()
        && !schemes.iter().any(|scheme| url.starts_with(scheme))
    {
        let message = format!("`{key}` must start with `{}`", schemes.join("` or `"));
        findings.error(&block.location(key), message);
    }
}

fn trimmed(block: &Block, key: Key<Text>) -> Option<String> {
    block.get(key).map(|text| text.trim().into())
}
