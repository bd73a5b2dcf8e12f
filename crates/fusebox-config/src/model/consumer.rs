//! A queue consumer.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use fusebox_queue::Settings;
use http::HeaderMap;

use super::source::{self, Broker};
use super::stages::{self, Assigner};
use super::upstream::request_headers;
use super::{PolicyNames, QueueSource, Tls, tls};
use crate::bind::kind::{
    ANY_DURATION, COUNT, MILLIS_UP, ONE_UP, URL, VERBATIM_MAP, WORD, ZERO_UP, block, whole,
};
use crate::bind::{Block, Key, Keys, Text, UpstreamUrl, key, keys};
use crate::diagnostic::Findings;
use crate::patterns::shared::Owner;

/// A queue, and the endpoint that its messages go to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Consumer {
    /// The consumer's name.
    pub name: String,
    /// The broker and the queue that the messages come from.
    pub source: QueueSource,
    /// The subject, queue or topic for dead letters.
    pub dead_letter: String,
    /// The endpoint that each message is sent to.
    pub deliver_to: UpstreamUrl,
    /// Headers for each request.
    pub request_headers: HeaderMap,
    /// The certificates for an `https://` endpoint.
    pub tls: Tls,
    /// The policies that guard the endpoint.
    pub policies: PolicyNames,
    /// The settings of the consumer's subscriber.
    pub settings: Settings,
}

keys! {
    const OWN_KEYS;
    SOURCE: Block = key("source", block(&[source::KEYS]), "The broker and the queue that the messages come from. Required.");
    DELIVER_TO: UpstreamUrl = key("deliverTo", URL, "The endpoint that each message is POSTed to. Required.");
    REQUEST_HEADERS: Block = key("requestHeaders", VERBATIM_MAP, "Headers for each request, such as credentials.");
    TLS: Block = key("tls", block(tls::CLIENT_KEYS), "For an `https://` endpoint, as for a route.");
    DEAD_LETTER: Text = key("deadLetter", WORD, "The subject, queue or topic for dead letters, on the same broker. Required.");
    CONCURRENCY: u32 = key("concurrency", whole(1, 10_000), "How many messages are delivered at once."),
        default Settings::default().concurrency.get() as u32;
    RETRY_INTERVAL: Duration = key("retryInterval", MILLIS_UP, "The first wait of a held message.").too_few_millis(9),
        default Settings::default().retry_interval;
    MAX_STRIKES: u32 = key("maxStrikes", ONE_UP, "How many more failures dead-letter a suspect message."),
        default Settings::default().max_strikes.get();
    MIN_HOLD_TIME: Duration = key("minHoldTime", ANY_DURATION, "Strikes dead-letter no message sooner after its first failure. By default 30 s, or 5 s on Kafka and in a FIFO group.").too_few_millis(600);
    MAX_REJECTED_IN_A_ROW: u32 = key("maxRejectedInARow", ZERO_UP, "How many responses in a row may blame their message."),
        default Settings::default().max_rejected_in_a_row;
    MAX_HELD: u32 = key("maxHeld", COUNT, "With this many messages held, the consumer fetches no more."),
        default Settings::default().max_held.get() as u32;
    MAX_HELD_BYTES: u32 = key("maxHeldBytes", ONE_UP, "With this many bytes held, the consumer fetches no more."),
        default Settings::default().max_held_bytes.get() as u32;
    GIVE_UP_AFTER: Duration = key("giveUpAfter", MILLIS_UP, "Dead-letter a message that still fails after this long.").too_few_millis(600);
}

pub(crate) const KEYS: Keys = &[OWN_KEYS, &stages::CONSUMER_KEYS];

/// The longest name of a queue in AMQP, and about that of a topic in Kafka.
const MAX_NAME_BYTES: usize = 255;

/// Builds the consumers. Leaves each block as `check` shows it, with defaults and policies' names.
pub(super) fn build_all(
    written: &mut Block,
    assigner: &mut Assigner<'_>,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Vec<Consumer> {
    let defaults = Block::defaults(KEYS);
    let mut consumers = Vec::new();
    for (name, block, location) in written.blocks_mut() {
        block.inherit(&defaults);
        assigner.follow_command(name, block);
        let policies = assigner.assign(Owner::Consumer, name, block, findings);
        for key in [
            SOURCE.untyped(),
            DELIVER_TO.untyped(),
            DEAD_LETTER.untyped(),
        ] {
            if !block.has(key) {
                findings.error(location, format!("consumer `{name}` needs a `{key}`"));
            }
        }
        consumers.extend(build(name, block, policies, files, findings));
    }
    consumers
}

fn build(
    name: &str,
    block: &Block,
    policies: PolicyNames,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Consumer> {
    check_dead_letter(block, findings);
    let source = block
        .setting(SOURCE)
        .and_then(|written| source::build(written, findings));
    let request_headers = request_headers(block.block(REQUEST_HEADERS), findings);
    let has_https = block.get(DELIVER_TO).is_none_or(|url| url.has_tls);
    let tls = tls::build_for_client(block, TLS, has_https, files, findings);
    Some(Consumer {
        name: name.into(),
        source: source?,
        dead_letter: block.get(DEAD_LETTER)?.into(),
        deliver_to: block.get(DELIVER_TO)?.clone(),
        request_headers,
        tls,
        policies,
        settings: settings(block)?,
    })
}

fn settings(block: &Block) -> Option<Settings> {
    let size = |key: Key<u32>| NonZeroUsize::new(block.get(key)? as usize);
    Some(Settings {
        concurrency: size(CONCURRENCY)?,
        retry_interval: block.get(RETRY_INTERVAL)?,
        max_strikes: NonZeroU32::new(block.get(MAX_STRIKES)?)?,
        min_hold_time: block.get(MIN_HOLD_TIME),
        max_rejected_in_a_row: block.get(MAX_REJECTED_IN_A_ROW)?,
        max_held: size(MAX_HELD)?,
        max_held_bytes: size(MAX_HELD_BYTES)?,
        give_up_after: block.get(GIVE_UP_AFTER),
    })
}

fn check_dead_letter(block: &Block, findings: &mut Findings) {
    let Some(name) = block.get(DEAD_LETTER) else {
        return;
    };
    let source = block.block(SOURCE);
    let is_nats = source.get(source::BROKER) == Some(Broker::Nats);
    let problem = if [source.get(source::QUEUE), source.get(source::TOPIC)].contains(&Some(name)) {
        format!("`{DEAD_LETTER}` is the source itself, so a bad message would go round for ever")
    } else if (is_nats && name.contains(['*', '>', ' '])) || name.len() > MAX_NAME_BYTES {
        format!(
            "`{DEAD_LETTER}` must be one name of up to {MAX_NAME_BYTES} bytes, with no wildcard"
        )
    } else {
        return;
    };
    findings.error(&block.location(DEAD_LETTER), problem);
}
