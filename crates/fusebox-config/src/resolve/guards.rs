//! Which policies guard a route or a consumer.

use fusebox::PatternKind;

use super::Modules;
use super::inherit::Policies;
use crate::diagnostic::Findings;
use crate::value::{Block, Value};
use crate::{Origin, PolicyNames};

pub(super) type BuiltIn = &'static [(&'static str, &'static str)];

const POLICIES: [(&str, PatternKind); 5] = [
    ("retry", PatternKind::Retry),
    ("circuitBreaker", PatternKind::Breaker),
    ("rateLimiter", PatternKind::RateLimiter),
    ("timeLimiter", PatternKind::TimeLimiter),
    ("bulkhead", PatternKind::Bulkhead),
];

/// What an owner has where it names no policy.
pub(super) struct Defaults {
    pub(super) breaker: BuiltIn,
    pub(super) time_limiter: Option<BuiltIn>,
    pub(super) bulkhead: Option<BuiltIn>,
}

/// This comes first for all owners, so that no private policy can take a name that one asks for.
pub(super) fn share_all(
    owners: &Block,
    commands: &Block,
    modules: &mut Modules,
    findings: &mut Findings,
) {
    for (name, owner, _) in owners.blocks() {
        for (key, pattern) in POLICIES {
            share(
                name,
                owner,
                commands.has(name),
                key,
                modules.of(pattern),
                findings,
            );
        }
    }
}

/// Also leaves each policy's name in the owner's block, as `check` shows it.
pub(super) fn assign(
    name: &str,
    owner: &mut Block,
    defaults: &Defaults,
    modules: &mut Modules,
    findings: &mut Findings,
) -> PolicyNames {
    let [retry, breaker, rate_limiter, time_limiter, bulkhead] = POLICIES.map(|(key, pattern)| {
        let built_in = match pattern {
            PatternKind::Breaker => Some(defaults.breaker),
            PatternKind::TimeLimiter => defaults.time_limiter,
            PatternKind::Bulkhead => defaults.bulkhead,
            _ => None,
        };
        policy(name, owner, key, modules.of(pattern), built_in, findings)
    });
    PolicyNames {
        retry,
        breaker,
        rate_limiter,
        time_limiter,
        bulkhead,
    }
}

/// Makes sure of the shared instance that an owner names, or that its own name implies.
fn share(
    owner: &str,
    block: &Block,
    is_command: bool,
    key: &str,
    policies: &mut Policies,
    findings: &mut Findings,
) {
    let origin = block.origin(key);
    match block.text(key) {
        Some(name) if !policies.find(name) => {
            findings.error(
                &origin,
                format!(
                    "no {} named `{}` is declared",
                    policies.module.pattern,
                    origin.shown()
                ),
            );
        }
        None if !block.has(key) && policies.module.pattern == PatternKind::Breaker => {
            _ = policies.find(owner)
        }
        None if !block.has(key) && policies.instances.contains_key(owner) && !is_command => {
            let message = format!(
                "`{owner}` does not use the {} of its name; add `{key}: {owner}` if it should",
                policies.module.pattern
            );
            findings.note(&policies.instances[owner].origin, message);
        }
        _ => {}
    }
}

/// An owner that has a Hystrix command's breaker also has the limits that the command gives.
pub(super) fn follow_command(
    owner: &str,
    block: &mut Block,
    commands: &Block,
    modules: &mut Modules,
) {
    let breakers = modules.of(PatternKind::Breaker);
    let is_declared = breakers.find(owner);
    let (command, breaker) = match block.value("circuitBreaker").cloned() {
        Some(Value::Text(name)) => (name.clone(), breakers.instances.get(&name)),
        None if is_declared => (owner.into(), breakers.instances.get(owner)),
        None => ("default".into(), breakers.configs.get("default")),
        Some(_) => return,
    };
    if !commands.has(&command) || breaker.and_then(|it| it.block.text("rule")) != Some("hystrix") {
        return;
    }
    for (key, pattern) in [
        ("timeLimiter", PatternKind::TimeLimiter),
        ("bulkhead", PatternKind::Bulkhead),
    ] {
        if let Some(limit) = modules.of(pattern).instances.get(&command)
            && !block.has(key)
            && (pattern == PatternKind::Bulkhead || limit.block.is_written("timeoutDuration"))
        {
            // The default command is a pattern for each owner, and not one limit for them all.
            let value = match &*command {
                "default" => Value::Block(limit.block.clone()),
                _ => Value::Text(command.clone()),
            };
            block.set(key, value, limit.origin.clone());
        }
    }
}

fn policy(
    owner: &str,
    block: &mut Block,
    key: &str,
    policies: &mut Policies,
    built_in: Option<BuiltIn>,
    findings: &mut Findings,
) -> Option<String> {
    let origin = block.origin(key);
    let is_breaker = policies.module.pattern == PatternKind::Breaker;
    let name = match block.value(key) {
        Some(Value::Text(name)) => name.clone(),
        Some(Value::Block(inline)) => policies.declare_private(owner, inline, &origin, findings),
        _ if is_breaker && policies.find(owner) => owner.into(),
        _ if is_breaker && policies.configs.contains_key("default") => {
            policies.declare_private(owner, &Block::default(), &Origin::default(), findings)
        }
        _ => policies.declare_built_in(owner, built_in?),
    };
    if is_breaker && policies.is_private(&name) {
        policies.default_to(&name, &[("registerHealthIndicator", "true")]);
    }
    block.set(key, Value::Text(name.clone()), origin);
    Some(name.into())
}
