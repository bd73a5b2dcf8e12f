//! Policies of which there is more than one: for each of a route's upstreams, or for each key.

use std::collections::{BTreeMap, BTreeSet};

use fusebox::{PatternKind, keyed};

use super::Modules;
use super::inherit::Policies;
use crate::diagnostic::Findings;
use crate::value::Block;
use crate::{Config, KeyBy, KeyedPolicy, PolicyNames};

pub(super) fn make(config: &mut Config, modules: &mut Modules, findings: &mut Findings) {
    config.keyed_breakers = by_key(
        &mut config.breakers,
        modules.of(PatternKind::Breaker),
        findings,
    );
    config.keyed_rate_limiters = by_key(
        &mut config.rate_limiters,
        modules.of(PatternKind::RateLimiter),
        findings,
    );
    for consumer in &config.consumers {
        let PolicyNames {
            breaker,
            rate_limiter,
            ..
        } = &consumer.policies;
        for (pattern, name) in [
            (PatternKind::Breaker, breaker),
            (PatternKind::RateLimiter, rate_limiter),
        ] {
            let policy = name
                .as_deref()
                .and_then(|name| modules.of(pattern).instances.get(name));
            if let Some(key) = policy.and_then(|it| it.block.get("keyBy")) {
                findings.error(
                    &key.origin,
                    format!(
                        "the consumer `{}` cannot use a keyed {pattern}",
                        consumer.name
                    ),
                );
            }
        }
    }
    for_each_upstream(config);
}

/// Takes out those that have a `keyBy`.
fn by_key<S>(
    all: &mut BTreeMap<String, S>,
    policies: &Policies,
    findings: &mut Findings,
) -> BTreeMap<String, KeyedPolicy<S>> {
    let keyed = policies.instances.iter().filter_map(|(name, policy)| {
        let key_by = key_by(&policy.block, findings)?;
        let max_keys = policy.block.count("maxKeys");
        let max_keys = max_keys.unwrap_or(keyed::Settings::<()>::default().max_keys);
        Some((
            name.to_string(),
            KeyedPolicy {
                key_by,
                settings: keyed::Settings {
                    each: all.remove(&**name)?,
                    max_keys,
                },
            },
        ))
    });
    keyed.collect()
}

fn key_by(block: &Block, findings: &mut Findings) -> Option<KeyBy> {
    let text = block.text("keyBy")?;
    let key_by = match text.split_once(':') {
        Some((kind, name)) if kind.eq_ignore_ascii_case("header") => {
            name.trim().parse().ok().map(|name| KeyBy::Header {
                name,
                is_shown: block.flag("showKeys"),
            })
        }
        _ => crate::read::is_same_name(text, "clientAddress").then_some(KeyBy::ClientAddress),
    };
    if key_by.is_none() {
        findings.error(
            &block.origin("keyBy"),
            "`keyBy` must be `clientAddress`, or a header as in `header:X-Tenant`",
        );
    }
    key_by
}

/// A breaker that was only a pattern for others is dropped, since it would always look closed.
fn for_each_upstream(config: &mut Config) {
    let Config {
        routes,
        consumers,
        breakers,
        keyed_breakers,
        bulkheads,
        ..
    } = config;
    let mut patterns = BTreeSet::new();
    for route in routes.iter_mut() {
        let mut copy_breaker = |policies: &mut PolicyNames, name: String| {
            copy(breakers, policies.breaker.as_ref(), &name);
            copy(keyed_breakers, policies.breaker.as_ref(), &name);
            policies.breaker = Some(name);
        };
        if let Some(upstream) = route.fallback.as_mut().and_then(|it| it.upstream.as_mut()) {
            // Its own bulkhead too, since the route's is full just when it is needed.
            let name = format!("{}/fallback", route.name);
            let policies = &mut upstream.policies;
            copy(bulkheads, policies.bulkhead.as_ref(), &name);
            policies.bulkhead = Some(name.clone());
            policies.retry = None;
            policies.rate_limiter = None;
            copy_breaker(policies, name);
        }
        if let Some(pattern) = route
            .policies
            .breaker
            .as_ref()
            .filter(|_| route.upstreams.len() > 1)
        {
            patterns.insert(pattern.clone());
            for upstream in &mut route.upstreams {
                copy_breaker(
                    &mut upstream.policies,
                    format!("{pattern}/{}", upstream.url.authority),
                );
            }
        }
    }
    let of_routes = routes
        .iter()
        .flat_map(|route| &route.upstreams)
        .map(|it| &it.policies);
    for name in of_routes
        .chain(consumers.iter().map(|it| &it.policies))
        .filter_map(|it| it.breaker.as_ref())
    {
        patterns.remove(name);
    }
    breakers.retain(|name, _| !patterns.contains(name));
    keyed_breakers.retain(|name, _| !patterns.contains(name));
}

/// One that is declared under the new name stays as it is.
fn copy<S: Clone>(all: &mut BTreeMap<String, S>, from: Option<&String>, to: &str) {
    if let Some(settings) = from.and_then(|from| all.get(from)).cloned() {
        all.entry(to.into()).or_insert(settings);
    }
}
