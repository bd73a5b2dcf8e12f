use std::collections::HashMap;
use std::path::PathBuf;

use fusebox::PatternKind;
use http::uri::PathAndQuery;

use super::Modules;
use super::fallback::fallback;
use super::inherit::Policies;
use crate::diagnostic::Findings;
use crate::schema::sidecar;
use crate::value::{Block, Value};
use crate::{Origin, PolicyNames, Route, bind};

type BuiltIn = &'static [(&'static str, &'static str)];

/// Resilience4j's own defaults need 100 calls and wait a minute, too slow for a first try.
const BREAKER: BuiltIn = &[
    ("slidingWindowSize", "20"),
    ("minimumNumberOfCalls", "10"),
    ("waitDurationInOpenState", "10s"),
    ("permittedNumberOfCallsInHalfOpenState", "3"),
];

/// Each policy's key, and what a route has without it. A breaker is no use against a hang unless
/// calls are limited in time and in number.
const POLICIES: [(&str, PatternKind, Option<BuiltIn>); 5] = [
    ("retry", PatternKind::Retry, None),
    ("circuitBreaker", PatternKind::Breaker, Some(BREAKER)),
    ("rateLimiter", PatternKind::RateLimiter, None),
    ("timeLimiter", PatternKind::TimeLimiter, Some(&[("timeoutDuration", "30s")])),
    ("bulkhead", PatternKind::Bulkhead, Some(&[("maxConcurrentCalls", "1024")])),
];

/// Also leaves each route's block as `check` shows it: with its defaults, and its policies by name.
pub(super) fn routes(
    written: &mut Block,
    commands: &Block,
    modules: &mut Modules,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Vec<Route> {
    // Shared policies first, so that no private one can take a name that another route asks for.
    for (name, route, _) in written.blocks() {
        for (key, pattern, _) in POLICIES {
            share(name, route, commands.has(name), key, modules.of(pattern), findings);
        }
    }
    let (defaults, mut owners, mut routes) =
        (bind::defaults(sidecar::ROUTE), HashMap::new(), Vec::new());
    for (name, setting) in &mut written.0 {
        let (Value::Block(route), origin) = (&mut setting.value, &setting.origin) else { continue };
        route.inherit(&defaults);
        follow_command(name, route, commands, modules);
        let [retry, breaker, rate_limiter, time_limiter, bulkhead] =
            POLICIES.map(|(key, pattern, built_in)| {
                policy(name, route, key, modules.of(pattern), built_in, findings)
            });
        let policies = PolicyNames { retry, breaker, rate_limiter, time_limiter, bulkhead };
        let fallback = route.get("fallback").and_then(|it| fallback(it, files, findings));
        if !route.has("upstream") {
            findings.error(origin, format!("route `{name}` needs an `upstream`"));
        }
        let Some(path) = path(route, findings) else { continue };
        if let Some(other) = owners.insert(path.clone(), name) {
            findings.error(origin, format!("routes `{other}` and `{name}` have the same `path`"));
        }
        if let Some(Value::Url(upstream)) = route.value("upstream").cloned() {
            routes.push(Route { name: name.to_string(), path, upstream, policies, fallback });
        }
    }
    routes
}

/// Makes sure of the shared instance that a route names, or that its own name implies.
fn share(
    owner: &str,
    route: &Block,
    is_command: bool,
    key: &str,
    policies: &mut Policies,
    findings: &mut Findings,
) {
    let origin = route.origin(key);
    match route.text(key) {
        Some(name) if !policies.find(name) => {
            findings.error(
                &origin,
                format!("no {} named `{}` is declared", policies.module.pattern, origin.shown()),
            );
        }
        None if !route.has(key) && policies.module.pattern == PatternKind::Breaker => {
            _ = policies.find(owner)
        }
        None if !route.has(key) && policies.instances.contains_key(owner) && !is_command => {
            let message = format!(
                "route `{owner}` does not use the {} of its name; add `{key}: {owner}` if it should",
                policies.module.pattern
            );
            findings.note(&policies.instances[owner].origin, message);
        }
        _ => {}
    }
}

/// A route that has a Hystrix command's breaker also has the limits that the command gives.
fn follow_command(owner: &str, route: &mut Block, commands: &Block, modules: &mut Modules) {
    let breakers = modules.of(PatternKind::Breaker);
    let is_declared = breakers.find(owner);
    let (command, breaker) = match route.value("circuitBreaker").cloned() {
        Some(Value::Text(name)) => (name.clone(), breakers.instances.get(&name)),
        None if is_declared => (owner.into(), breakers.instances.get(owner)),
        None => ("default".into(), breakers.configs.get("default")),
        Some(_) => return,
    };
    if !commands.has(&command) || breaker.and_then(|it| it.block.text("rule")) != Some("hystrix") {
        return;
    }
    for (key, pattern) in
        [("timeLimiter", PatternKind::TimeLimiter), ("bulkhead", PatternKind::Bulkhead)]
    {
        if let Some(limit) = modules.of(pattern).instances.get(&command)
            && !route.has(key)
            && (pattern == PatternKind::Bulkhead || limit.block.is_written("timeoutDuration"))
        {
            // The default command is a pattern for each route, and not one limit for them all.
            let value = match &*command {
                "default" => Value::Block(limit.block.clone()),
                _ => Value::Text(command.clone()),
            };
            route.set(key, value, limit.origin.clone());
        }
    }
}

fn policy(
    owner: &str,
    route: &mut Block,
    key: &str,
    policies: &mut Policies,
    built_in: Option<BuiltIn>,
    findings: &mut Findings,
) -> Option<String> {
    let (origin, is_breaker) = (route.origin(key), policies.module.pattern == PatternKind::Breaker);
    let name = match route.value(key) {
        Some(Value::Text(name)) => name.clone(),
        Some(Value::Block(inline)) => policies.declare_private(owner, inline, &origin, findings),
        _ if is_breaker && policies.find(owner) => owner.into(),
        _ if is_breaker && policies.configs.contains_key("default") => {
            policies.declare_private(owner, &Block::default(), &Origin::default(), findings)
        }
        _ => policies.declare_built_in(owner, built_in?),
    };
    route.set(key, Value::Text(name.clone()), origin);
    Some(name.into())
}

fn path(route: &Block, findings: &mut Findings) -> Option<String> {
    let path = route.text("path")?;
    let is_literal = path.is_ascii() && !path.contains(['?', '#', '*', '{']);
    if !(path.starts_with('/') && is_literal && path.parse::<PathAndQuery>().is_ok()) {
        let message = "`path` must be a prefix such as `/api`, percent-encoded and with no \
                       wildcard or query; it matches everything below itself";
        findings.error(&route.origin("path"), message);
        return None;
    }
    Some(path.trim_end_matches('/').into())
}
