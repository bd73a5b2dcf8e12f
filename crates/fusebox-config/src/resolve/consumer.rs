use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use super::Modules;
use super::guards::{self, Defaults};
use super::requests::{client_tls, headers};
use super::source::source;
use crate::diagnostic::Findings;
use crate::schema::consumer;
use crate::value::{Block, Value};
use crate::{Consumer, bind};

const DEFAULTS: Defaults = Defaults {
    // Bad messages often come three in a row, and a false trip must cost little.
    breaker: &[
        ("rule", "consecutive"),
        ("errorsThreshold", "10"),
        ("tripTimeout", "1s"),
        ("enableExponentialBackoff", "true"),
        ("exponentialBackoffMultiplier", "2"),
        ("exponentialMaxWaitDurationInOpenState", "30s"),
    ],
    // The subscriber's own limit does not cut an attempt.
    time_limiter: None,
    bulkhead: None,
};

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
    let defaults = bind::defaults(consumer::KEYS);
    let mut consumers = Vec::new();
    for (name, setting) in &mut written.0 {
        let (Value::Block(block), origin) = (&mut setting.value, &setting.origin) else {
            continue;
        };
        block.inherit(&defaults);
        guards::follow_command(name, block, commands, modules);
        let policies = guards::assign(name, block, &DEFAULTS, modules, findings);
        for key in ["source", "deliverTo", "deadLetter"]
            .into_iter()
            .filter(|key| !block.has(key))
        {
            findings.error(origin, format!("consumer `{name}` needs a `{key}`"));
        }
        check_dead_letter(block, findings);
        let source = block
            .get("source")
            .and_then(|it| source(it.block()?, &it.origin, findings));
        let request_headers = headers(block.block("requestHeaders"), findings);
        let has_tls = block.url("deliverTo").is_none_or(|url| url.has_tls);
        let tls = client_tls(block, has_tls, files, findings);
        let size = |key| NonZeroUsize::new(block.count(key)? as usize);
        let complete = || {
            Some(Consumer {
                name: name.to_string(),
                source: source?,
                dead_letter: block.text("deadLetter")?.into(),
                deliver_to: block.url("deliverTo")?.clone(),
                request_headers,
                tls,
                policies,
                concurrency: size("concurrency")?,
                retry_interval: block.duration("retryInterval")?,
                max_strikes: NonZeroU32::new(block.count("maxStrikes")?)?,
                min_hold_time: block.duration("minHoldTime"),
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
    let (Some(name), source) = (block.text("deadLetter"), block.block("source")) else {
        return;
    };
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
