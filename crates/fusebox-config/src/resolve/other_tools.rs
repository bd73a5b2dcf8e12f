//! Hystrix's commands and thread pools, and Sentinel's resources, as instances.

use std::collections::BTreeMap;
use std::time::Duration;

use fusebox::PatternKind;

use super::Modules;
use super::inherit::Policy;
use crate::diagnostic::Findings;
use crate::schema::{self, breaker, hystrix};
use crate::value::{Block, Value};
use crate::{Origin, bind};

/// Each of Hystrix's blocks with what it inherits from the one called `default`, and then `defaults`.
fn inheriting<'a>(
    written: &'a Block,
    defaults: &'a Block,
) -> impl Iterator<Item = (&'a str, Block, &'a Origin)> {
    written.blocks().map(move |(name, own, origin)| {
        let mut block = own.clone();
        block.inherit(written.block("default"));
        block.inherit(defaults);
        (name, block, origin)
    })
}

/// A policy of some of a block's values, each under a name of its own.
fn renamed(block: &Block, origin: &Origin, keys: &[(&str, &str)]) -> Policy {
    let values = keys
        .iter()
        .filter_map(|(from, to)| Some(((*to).into(), block.get(from)?.clone())));
    Policy {
        block: Block(values.collect()),
        origin: origin.clone(),
    }
}

pub(super) fn hystrix_commands(written: &Block, modules: &mut Modules, findings: &mut Findings) {
    let rule_keys: Vec<_> = schema::each(&[breaker::HYSTRIX])
        .map(|key| (key.name, key.name))
        .collect();
    for (name, command, origin) in inheriting(
        written,
        &bind::defaults(&[hystrix::TIMEOUT, hystrix::SEMAPHORE]),
    ) {
        let mut breaker = renamed(&command, origin, &rule_keys);
        breaker
            .block
            .set("rule", Value::Text("hystrix".into()), origin.clone());
        if name == "default" {
            modules.of(PatternKind::Breaker).offer_default(&breaker);
        }
        modules
            .of(PatternKind::Breaker)
            .offer(name, breaker, findings);

        if !matches!(
            command.block("timeout").value("enabled"),
            Some(Value::Flag(false))
        ) {
            let limiter = renamed(
                &command,
                origin,
                &[("timeoutInMilliseconds", "timeoutDuration")],
            );
            modules
                .of(PatternKind::TimeLimiter)
                .offer(name, limiter, findings);
        }
        if command.text("strategy") == Some("SEMAPHORE") {
            let bulkhead = renamed(
                &command,
                origin,
                &[("maxConcurrentRequests", "maxConcurrentCalls")],
            );
            modules
                .of(PatternKind::Bulkhead)
                .offer(name, bulkhead, findings);
        }
    }
}

pub(super) fn hystrix_thread_pools(
    written: &Block,
    modules: &mut Modules,
    findings: &mut Findings,
) {
    for (name, pool, origin) in inheriting(written, &bind::defaults(hystrix::THREAD_POOL)) {
        let is_above = |one, other| pool.number(one) > pool.number(other);
        let grows = pool.flag("allowMaximumSizeToDivergeFromCoreSize")
            && is_above("maximumSize", "coreSize");
        let max = if grows { "maximumSize" } else { "coreSize" };
        let queue = if is_above("maxQueueSize", "queueSizeRejectionThreshold") {
            "queueSizeRejectionThreshold"
        } else {
            "maxQueueSize"
        };
        let mut policy = renamed(
            &pool,
            origin,
            &[
                ("coreSize", "coreThreadPoolSize"),
                (max, "maxThreadPoolSize"),
            ],
        );
        policy.block.set(
            "queueCapacity",
            Value::Number(pool.number(queue).unwrap_or(0.0).max(0.0)),
            pool.origin(queue),
        );
        let minutes = u64::from(pool.count("keepAliveTimeMinutes").unwrap_or(1));
        policy.block.set(
            "keepAliveDuration",
            Value::Duration(Duration::from_secs(60 * minutes)),
            pool.origin("keepAliveTimeMinutes"),
        );
        modules
            .of(PatternKind::ThreadPool)
            .offer(name, policy, findings);
    }
}

/// A later file's rules for a resource replace an earlier one's.
pub(super) fn sentinel_rules(files: &[Block], modules: &mut Modules, findings: &mut Findings) {
    let mut resources = BTreeMap::new();
    for file in files {
        let mut rules: Vec<_> = file.blocks().collect();
        rules.sort_by_key(|(index, ..)| index.parse::<usize>().ok());
        let mut in_file: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (_, rule, origin) in rules {
            if rule.flag("regex") {
                findings.warning(
                    &rule.origin("regex"),
                    "`regex` is not applied: the resource is taken as a plain name",
                );
            }
            match rule.text("resource") {
                Some(_) if !rule.has("timeWindow") => findings.error(
                    origin,
                    "a degrade rule needs `timeWindow`; Sentinel's flow rules and other kinds do not load",
                ),
                Some(resource) => in_file.entry(resource).or_default().push((rule, origin)),
                None => findings.error(origin, "a degrade rule needs a `resource`"),
            }
        }
        resources.append(&mut in_file);
    }

    let keys: Vec<_> = schema::each(&[breaker::SENTINEL])
        .map(|key| (key.name, key.name))
        .collect();
    for (resource, rules) in resources {
        let mut policies = rules
            .into_iter()
            .map(|(rule, origin)| renamed(rule, origin, &keys));
        let Some(mut first) = policies.next() else {
            continue;
        };
        first
            .block
            .set("rule", Value::Text("sentinel".into()), first.origin.clone());
        let mut more = Block::default();
        for (index, policy) in policies.enumerate() {
            more.set(
                &format!("{index:02}"),
                Value::Block(policy.block),
                policy.origin,
            );
        }
        if more.has("00") {
            first
                .block
                .set("moreRules", Value::Block(more.clone()), more.origin("00"));
        }
        modules
            .of(PatternKind::Breaker)
            .offer(resource, first, findings);
    }
}
