use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use super::Modules;
use super::guards::{self, Defaults};
use super::requests::{client_tls, headers};
use crate::diagnostic::Findings;
use crate::schema::consumer;
use crate::value::{Block, Setting, Value};
use crate::{Consumer, Origin, QueueSource, Secret, bind};

const DEFAULTS: Defaults = Defaults {
    breaker: &[("rule", "consecutive"), ("errorsThreshold", "3"), ("tripTimeout", "30s")],
    bulkhead: None,
};

/// Each type of source: the keys that it needs, those that it may have, and its URL's schemes.
type SourceType =
    (&'static str, &'static [&'static str], &'static [&'static str], &'static [&'static str]);

const SOURCE_TYPES: [SourceType; 4] = [
    ("nats", &["url", "stream", "consumer"], &["credentialsFile"], &["nats://", "tls://"]),
    ("rabbitmq", &["url", "queue"], &[], &["amqp://", "amqps://"]),
    ("kafka", &["brokers", "topic", "group"], &["properties"], &[]),
    ("anypoint", &["url", "clientId", "clientSecret", "queue"], &[], &["https://", "http://"]),
];

/// The longest name of a queue in AMQP, and about that of a topic in Kafka.
const MAX_NAME_BYTES: usize = 255;

/// Also leaves each block as `check` shows it: with its defaults, and its policies by name.
pub(super) fn consumers(
    written: &mut Block,
    commands: &Block,
    modules: &mut Modules,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Vec<Consumer> {
    let (defaults, mut consumers) = (bind::defaults(consumer::KEYS), Vec::new());
    for (name, setting) in &mut written.0 {
        let (Value::Block(block), origin) = (&mut setting.value, &setting.origin) else { continue };
        block.inherit(&defaults);
        guards::follow_command(name, block, commands, modules);
        let policies = guards::assign(name, block, &DEFAULTS, modules, findings);
        for key in ["source", "deliverTo", "deadLetter"].into_iter().filter(|key| !block.has(key)) {
            findings.error(origin, format!("consumer `{name}` needs a `{key}`"));
        }
        check_dead_letter(block, findings);
        let source = block.get("source").and_then(|it| source(it.block()?, &it.origin, findings));
        let request_headers = headers(block.block("requestHeaders"), findings);
        let has_tls = !matches!(block.value("deliverTo"), Some(Value::Url(url)) if !url.has_tls);
        let tls = client_tls(block, has_tls, files, findings);
        let size = |key| NonZeroUsize::new(block.count(key)? as usize);
        let complete = || {
            let Value::Url(deliver_to) = block.value("deliverTo")?.clone() else { return None };
            Some(Consumer {
                name: name.to_string(),
                source: source?,
                dead_letter: block.text("deadLetter")?.into(),
                deliver_to,
                request_headers,
                tls,
                policies,
                concurrency: size("concurrency")?,
                retry_interval: block.duration("retryInterval")?,
                max_strikes: NonZeroU32::new(block.count("maxStrikes")?)?,
                max_rejected_in_a_row: block.count("maxRejectedInARow")?,
                max_held: size("maxHeld")?,
                max_held_bytes: size("maxHeldBytes")?,
                give_up_after: block.duration("giveUpAfter"),
            })
        };
        consumers.extend(complete());
    }
    consumers
}

fn check_dead_letter(block: &Block, findings: &mut Findings) {
    let (Some(name), source) = (block.text("deadLetter"), block.block("source")) else { return };
    let is_no_subject = source.text("type") == Some("nats") && name.contains(['*', '>', ' ']);
    let problem = if [source.text("queue"), source.text("topic")].contains(&Some(name)) {
        "`deadLetter` is the source itself, so a bad message would go round for ever"
    } else if is_no_subject || name.len() > MAX_NAME_BYTES {
        "`deadLetter` must be one name of up to 255 bytes, with no wildcard"
    } else {
        return;
    };
    findings.error(&block.origin("deadLetter"), problem);
}

fn source(block: &Block, origin: &Origin, findings: &mut Findings) -> Option<QueueSource> {
    if !block.has("type") {
        findings.error(origin, "a source needs a `type`: nats, rabbitmq, kafka or anypoint");
    }
    let (kind, needed, optional, schemes) =
        SOURCE_TYPES.into_iter().find(|it| Some(it.0) == block.text("type"))?;
    let is_empty = |key: &str| match block.value(key) {
        Some(Value::Verbatim(text)) => text.trim().is_empty(),
        Some(Value::List(items)) => items.is_empty(),
        value => value.is_none(),
    };
    for key in needed.iter().filter(|key| is_empty(key)) {
        findings.error(origin, format!("a `{kind}` source needs `{key}`"));
    }
    for (key, setting) in &block.0 {
        if ![needed, optional, &["type"]].concat().contains(&&**key) {
            findings.error(
                &setting.origin,
                format!("a `{kind}` source has no `{key}`; it takes `{}`", needed.join("`, `")),
            );
        }
    }
    let text = |key| block.text(key).map(|it| it.trim().to_owned());
    if !schemes.is_empty()
        && !is_empty("url")
        && !schemes.iter().any(|it| text("url").is_none_or(|url| url.starts_with(it)))
    {
        findings.error(
            &block.origin("url"),
            format!("`url` must start with `{}`", schemes.join("` or `")),
        );
    }
    let secret = |key| text(key).map(Secret);
    Some(match kind {
        "nats" => QueueSource::Nats {
            url: secret("url")?,
            stream: text("stream")?,
            consumer: text("consumer")?,
            credentials_file: text("credentialsFile")
                .map(|it| block.origin("credentialsFile").folder().join(it)),
        },
        "rabbitmq" => QueueSource::RabbitMq { url: secret("url")?, queue: text("queue")? },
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
        },
    })
}
