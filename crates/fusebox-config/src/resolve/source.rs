//! A consumer's `source`: its broker, and a queue on it.

use crate::diagnostic::Findings;
use crate::value::{Block, Setting, Value};
use crate::{ConnectedApp, Origin, QueueSource, Secret};

struct Broker {
    name: &'static str,
    needed: &'static [&'static str],
    optional: &'static [&'static str],
    /// What its `url` may start with.
    schemes: &'static [&'static str],
}

const BROKERS: [Broker; 4] = [
    Broker {
        name: "nats",
        needed: &["url", "stream", "consumer"],
        optional: &["credentialsFile"],
        schemes: &["nats://", "tls://"],
    },
    Broker {
        name: "rabbitmq",
        needed: &["url", "queue"],
        optional: &[],
        schemes: &["amqp://", "amqps://"],
    },
    Broker {
        name: "kafka",
        needed: &["brokers", "topic", "group"],
        optional: &["properties"],
        schemes: &[],
    },
    Broker {
        name: "anypoint",
        needed: &["url", "clientId", "clientSecret", "queue"],
        optional: &["organizationId", "environmentId", "tokenUrl", "fifo"],
        schemes: &["https://", "http://"],
    },
];

pub(super) fn source(
    block: &Block,
    origin: &Origin,
    findings: &mut Findings,
) -> Option<QueueSource> {
    if !block.has("type") {
        findings.error(
            origin,
            "a source needs a `type`: nats, rabbitmq, kafka or anypoint",
        );
    }
    let broker = BROKERS
        .iter()
        .find(|it| Some(it.name) == block.text("type"))?;
    broker.check(block, origin, findings);

    let text = |key| block.text(key).map(|it| it.trim().to_owned());
    let secret = |key| text(key).map(Secret);
    Some(match broker.name {
        "nats" => QueueSource::Nats {
            url: secret("url")?,
            stream: text("stream")?,
            consumer: text("consumer")?,
            credentials_file: text("credentialsFile")
                .map(|it| block.origin("credentialsFile").folder().join(it)),
        },
        "rabbitmq" => QueueSource::RabbitMq {
            url: secret("url")?,
            queue: text("queue")?,
        },
        "kafka" => QueueSource::Kafka {
            brokers: block
                .list("brokers")
                .iter()
                .filter_map(Setting::text)
                .collect::<Vec<_>>()
                .join(","),
            topic: text("topic")?,
            group: text("group")?,
            properties: block
                .block("properties")
                .0
                .iter()
                .filter_map(|(key, it)| Some((key.to_string(), Secret(it.text()?.into()))))
                .collect(),
        },
        _ => QueueSource::Anypoint {
            url: text("url")?,
            client_id: secret("clientId")?,
            client_secret: secret("clientSecret")?,
            queue: text("queue")?,
            connected_app: connected_app(block, origin, findings),
            fifo: block.flag("fifo"),
        },
    })
}

fn connected_app(block: &Block, origin: &Origin, findings: &mut Findings) -> Option<ConnectedApp> {
    let text = |key| block.text(key).map(|text| text.trim().to_owned());
    let token_url = text("tokenUrl");
    if token_url
        .as_ref()
        .is_some_and(|url| !url.starts_with("https://") && !url.starts_with("http://"))
    {
        findings.error(
            &block.origin("tokenUrl"),
            "`tokenUrl` must start with `https://` or `http://`",
        );
    }
    match (text("organizationId"), text("environmentId")) {
        (Some(organization_id), Some(environment_id)) => Some(ConnectedApp {
            organization_id,
            environment_id,
            token_url,
        }),
        (None, None) if token_url.is_none() => None,
        _ => {
            findings.error(
                origin,
                "a connected app needs both `organizationId` and `environmentId`",
            );
            None
        }
    }
}

impl Broker {
    fn check(&self, block: &Block, origin: &Origin, findings: &mut Findings) {
        let Self {
            name,
            needed,
            optional,
            schemes,
        } = self;
        let is_empty = |key: &str| match block.value(key) {
            Some(Value::Verbatim(text)) => text.trim().is_empty(),
            Some(Value::List(items)) => items.is_empty(),
            value => value.is_none(),
        };
        for key in needed.iter().filter(|key| is_empty(key)) {
            findings.error(origin, format!("a `{name}` source needs `{key}`"));
        }
        let is_known = |key| key == "type" || needed.contains(&key) || optional.contains(&key);
        for (key, setting) in block.0.iter().filter(|(key, _)| !is_known(key.as_str())) {
            let message = format!(
                "a `{name}` source has no `{key}`; it takes `{}`",
                needed.join("`, `")
            );
            findings.error(&setting.origin, message);
        }
        if let Some(Secret(url)) = block.secret("url")
            && !schemes.is_empty()
            && !schemes.iter().any(|scheme| url.starts_with(scheme))
        {
            let message = format!("`url` must start with `{}`", schemes.join("` or `"));
            findings.error(&block.origin("url"), message);
        }
    }
}
