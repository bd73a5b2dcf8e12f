//! The policies that an upstream has its own copy of.

use std::collections::{BTreeMap, BTreeSet};

use fusebox::PatternKind::{Breaker, Bulkhead, TimeLimiter};

use super::{Config, PolicyNames};

/// Copies a route's breaker for each of several upstreams, and for its fallback's upstream. A
/// breaker that only its copies use is dropped, since it would always look closed.
pub(super) fn copy_for_upstreams(config: &mut Config) {
    let Config {
        routes,
        consumers,
        breakers,
        keyed_breakers,
        bulkheads,
        ..
    } = config;
    let mut copy_breaker = |from: Option<&str>, to: &str| {
        copy(breakers, from, to);
        copy(keyed_breakers, from, to);
    };
    let mut templates = BTreeSet::new();
    for route in routes.iter_mut() {
        let policies = &route.policies;
        if let Some(upstream) = route
            .fallback
            .as_mut()
            .and_then(|fallback| fallback.upstream.as_mut())
        {
            // The fallback has its own bulkhead, since the route's is full just when it is needed.
            let name = format!("{}/fallback", route.name);
            copy(bulkheads, policies.get(Bulkhead), &name);
            copy_breaker(policies.get(Breaker), &name);
            upstream.policies = PolicyNames::default();
            upstream
                .policies
                .set(TimeLimiter, policies.get(TimeLimiter));
            upstream.policies.set(Bulkhead, Some(&name));
            upstream.policies.set(Breaker, Some(&name));
        }
        if let Some(template) = policies.get(Breaker)
            && route.upstreams.len() > 1
        {
            templates.insert(template.to_owned());
            for upstream in &mut route.upstreams {
                let name = format!("{template}/{}", upstream.url.authority);
                copy_breaker(Some(template), &name);
                upstream.policies.set(Breaker, Some(&name));
            }
        }
    }
    let upstreams = routes.iter().flat_map(|route| &route.upstreams);
    let in_use = upstreams
        .map(|upstream| &upstream.policies)
        .chain(consumers.iter().map(|consumer| &consumer.policies));
    for name in in_use.filter_map(|policies| policies.get(Breaker)) {
        templates.remove(name);
    }
    breakers.retain(|name, _| !templates.contains(name));
    keyed_breakers.retain(|name, _| !templates.contains(name));
}

/// Copies a policy to a new name, unless one is declared under that name already.
fn copy<S: Clone>(all: &mut BTreeMap<String, S>, from: Option<&str>, to: &str) {
    if let Some(settings) = from.and_then(|from| all.get(from)).cloned() {
        all.entry(to.into()).or_insert(settings);
    }
}
