use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use fusebox::PatternKind;
use http::uri::{Authority, PathAndQuery};

use super::Modules;
use super::fallback::fallback;
use super::guards::{self, BuiltIn, Defaults};
use super::requests::{client_tls, headers};
use crate::diagnostic::Findings;
use crate::schema::sidecar;
use crate::value::{Block, Setting, Value};
use crate::{PolicyNames, Protocol, Route, Upstream, bind};

const DEFAULTS: Defaults = Defaults {
    // Resilience4j's own defaults need 100 calls and wait a minute, too slow for a first try.
    breaker: &[
        ("slidingWindowSize", "20"),
        ("minimumNumberOfCalls", "10"),
        ("waitDurationInOpenState", "10s"),
        ("permittedNumberOfCallsInHalfOpenState", "3"),
    ],
    // A breaker is no use against a hang unless calls are limited in time.
    time_limiter: Some(&[("timeoutDuration", "30s")]),
    bulkhead: Some(&[("maxConcurrentCalls", "1024")]),
};

/// Without one, retries would multiply the load on an upstream just when it is struggling.
const BUDGET: BuiltIn = &[("budgetPercent", "20"), ("budgetFloorPerSecond", "10")];

/// Also leaves each route's block as `check` shows it: with its defaults, and its policies by name.
pub(super) fn routes(
    written: &mut Block,
    commands: &Block,
    modules: &mut Modules,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Vec<Route> {
    let defaults = bind::defaults(sidecar::ROUTE);
    let mut owners = HashMap::new();
    let mut routes = Vec::new();
    for (name, setting) in &mut written.0 {
        let (Value::Block(route), origin) = (&mut setting.value, &setting.origin) else {
            continue;
        };
        route.inherit(&defaults);
        guards::follow_command(name, route, commands, modules);
        let declares_time_limiter = route.has("timeLimiter");
        let policies = guards::assign(name, route, &DEFAULTS, modules, findings);
        if let Some(retry) = &policies.retry {
            modules.of(PatternKind::Retry).default_to(retry, BUDGET);
        }
        if !route.has("upstream")
            || route
                .value("upstream")
                .is_some_and(|it| matches!(it, Value::List(urls) if urls.is_empty()))
        {
            findings.error(origin, format!("route `{name}` needs an `upstream`"));
        }
        let Some(route) = complete(
            name,
            route,
            policies,
            declares_time_limiter,
            files,
            findings,
        ) else {
            continue;
        };
        for host in route
            .hosts
            .iter()
            .map(Some)
            .chain(route.hosts.is_empty().then_some(None))
        {
            if let Some(other) = owners
                .insert((host.cloned(), route.path.clone()), name)
                .filter(|it| *it != name)
            {
                let what = if host.is_some() {
                    "`host` and `path`"
                } else {
                    "`path`"
                };
                findings.error(
                    origin,
                    format!("routes `{other}` and `{name}` have the same {what}"),
                );
            }
        }
        routes.push(route);
    }
    routes
}

fn complete(
    name: &str,
    block: &mut Block,
    policies: PolicyNames,
    declares_time_limiter: bool,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Route> {
    let fallback = block
        .get("fallback")
        .and_then(|it| fallback(it, &policies, files, findings));
    let upstreams = upstreams(block, &policies, findings);
    let mut all = upstreams
        .iter()
        .chain(fallback.iter().flat_map(|it| &it.upstream));
    let tls = client_tls(
        block,
        upstreams.is_empty() || all.any(|it| it.url.has_tls),
        files,
        findings,
    );
    if block.has("rampUp") && upstreams.len() == 1 {
        findings.warning(
            &block.origin("rampUp"),
            "`rampUp` has no effect with one upstream",
        );
    }
    Some(Route {
        name: name.into(),
        hosts: block
            .list("host")
            .iter()
            .filter_map(|it| host(it, findings))
            .collect(),
        cache_bytes: cache_bytes(block, findings),
        path: path(block, findings)?,
        upstreams,
        policies,
        protocol: match block.text("protocol")? {
            "auto" => Protocol::Auto,
            "http1" => Protocol::Http1,
            _ => Protocol::Http2,
        },
        tls,
        declares_time_limiter,
        deadline: block.duration("deadline"),
        ramp_up: block.duration("rampUp").unwrap_or_default(),
        is_idempotent: block.flag("idempotent"),
        forwards_client: block.flag("forwardedHeaders"),
        fallback,
    })
}

fn upstreams(block: &mut Block, policies: &PolicyNames, findings: &mut Findings) -> Vec<Upstream> {
    let request_headers = headers(block.block("requestHeaders"), findings);
    let mut seen = HashSet::new();
    let upstream = |item: &Setting| {
        let Value::Url(url) = item.value.clone() else {
            return None;
        };
        if !seen.insert(url.authority.clone()) {
            findings.error(&item.origin, "this host and port are in `upstream` twice");
        }
        Some(Upstream {
            url,
            request_headers: request_headers.clone(),
            policies: policies.clone(),
        })
    };
    let upstreams = block.list("upstream").iter().filter_map(upstream).collect();
    if let [only] = block.list("upstream") {
        block.0.insert("upstream".into(), only.clone());
    }
    upstreams
}

fn host(item: &Setting, findings: &mut Findings) -> Option<String> {
    let host = item.text()?.trim_end_matches('.').to_ascii_lowercase();
    let name = host.strip_prefix("*.").unwrap_or(&host);
    if name.contains('*') || !name.parse::<Authority>().is_ok_and(|it| it.host() == name) {
        findings.error(&item.origin, "a `host` must be a name such as `shop.example.com` or `*.example.com`, with no scheme or port");
    }
    Some(host)
}

fn cache_bytes(route: &Block, findings: &mut Findings) -> Option<u64> {
    if let Some(word) = route.text("cache") {
        match bind::flag(word) {
            Some(true) => {}
            Some(false) => return None,
            None => findings.error(
                &route.origin("cache"),
                "`cache` must be true, false or a block such as `{maxBytes: 1000000}`",
            ),
        }
    }
    route.get("cache")?;
    bind::with_defaults(route.block("cache"), sidecar::CACHE)
        .count("maxBytes")
        .map(u64::from)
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
