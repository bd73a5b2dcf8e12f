//! A route. A new key needs a field in [`Route`], a line in `keys!`, and a line in [`build`].

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use http::uri::{Authority, PathAndQuery};

use super::fallback::{self, DEFAULT_STORE_BYTES};
use super::stages::{self, Assigner};
use super::upstream::request_headers;
use super::{Fallback, PolicyNames, Tls, Upstream, tls};
use crate::bind::kind::{
    BYTES, FLAG, MILLIS_UP, URL_LIST, VERBATIM_MAP, WORD, WORD_LIST, block, choice, name_or_block,
};
use crate::bind::{
    Block, Keys, List, NameOrBlock, Reference, Setting, Text, Value, choices, key, keys, parse_flag,
};
use crate::diagnostic::Findings;
use crate::patterns::shared::Owner;
use crate::patterns::time_limiter;

/// Requests under one path, and where they go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The route's name.
    pub name: String,
    /// The hosts that the route serves, in lower case. With none, it serves any.
    pub hosts: Vec<String>,
    /// The prefix that the route serves, without a slash at the end. The root is the empty string.
    pub path: String,
    /// The endpoints that get the route's requests. There is at least one.
    pub upstreams: Vec<Upstream>,
    /// The route's policies. Each of several upstreams has its own copy of the breaker.
    pub policies: PolicyNames,
    /// The version of HTTP that the upstreams speak.
    pub protocol: Protocol,
    /// The certificates for `https://` upstreams.
    pub tls: Tls,
    /// Whether the time limiter comes from the file, and is not the built-in one.
    pub declares_time_limiter: bool,
    /// The time limit on a request with all of its attempts.
    pub deadline: Option<Duration>,
    /// For how long an upstream that has recovered gets less than its share.
    pub ramp_up: Duration,
    /// Whether every request is safe to send twice.
    pub is_idempotent: bool,
    /// Whether upstreams get `X-Forwarded-*`.
    pub forwards_client: bool,
    /// The size of the route's cache, if it has one.
    pub cache_bytes: Option<u64>,
    /// The responses to use when the upstreams fail or the call is refused.
    pub fallback: Option<Fallback>,
}

/// A version of HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// What TLS negotiates, or else HTTP/1.1.
    Auto,
    /// HTTP/1.1.
    Http1,
    /// HTTP/2.
    Http2,
}

choices! {
    Protocol:
    "auto" => Protocol::Auto,
    "http1" => Protocol::Http1,
    "h2" => Protocol::Http2,
    "h2c" => Protocol::Http2,
}

keys! {
    const OWN_KEYS;
    PATH: Text = key("path", WORD, "The prefix that the route serves, in whole segments."),
        default "/";
    HOSTS: List = key("host", WORD_LIST, "The hosts that the route serves, such as `shop.example.com` or `*.example.com`; by default, any.");
    UPSTREAMS: List = key("upstream", URL_LIST, "The endpoints that get its requests: a URL or a list. A path here replaces the prefix. Required.");
    PROTOCOL: Protocol = key("protocol", choice(), "What the upstreams speak; `auto` is what TLS negotiates, or else HTTP/1.1."),
        default Protocol::Auto;
    TLS: Block = key("tls", block(tls::CLIENT_KEYS), "For `https://` upstreams.");
    REQUEST_HEADERS: Block = key("requestHeaders", VERBATIM_MAP, "Headers for each request, such as an API key. They are never shown.");
    FORWARDED_HEADERS: bool = key("forwardedHeaders", FLAG, "Tell upstreams of the client, in `X-Forwarded-*`."),
        default true;
    IDEMPOTENT: bool = key("idempotent", FLAG, "Every request is safe to send twice, whatever its method."),
        default false;
    DEADLINE: Duration = key("deadline", MILLIS_UP, "The longest wait for the response headers, with all attempts.").too_few_millis(60);
    RAMP_UP: Duration = key("rampUp", MILLIS_UP, "For how long one of several upstreams gets less than its share after it recovers.").too_few_millis(120);
    CACHE: NameOrBlock = key("cache", name_or_block(&[CACHE_KEYS]), "`true`, or a block: keep the responses that say that they may be cached.");
}

keys! {
    const FALLBACK_KEYS;
    FALLBACK: Block = key("fallback", block(&[fallback::KEYS]), "The response when the upstream fails or the call is refused.");
}

keys! {
    const CACHE_KEYS;
    CACHE_BYTES: u32 = key("maxBytes", BYTES, "How much the cache holds."),
        default DEFAULT_STORE_BYTES;
}

pub(crate) const KEYS: Keys = &[OWN_KEYS, &stages::ROUTE_KEYS, FALLBACK_KEYS];

/// Builds the routes. Leaves each block as `check` shows it, with defaults and policies' names.
pub(super) fn build_all(
    written: &mut Block,
    assigner: &mut Assigner<'_>,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Vec<Route> {
    let defaults = Block::defaults(KEYS);
    let mut owners = HashMap::new();
    let mut routes = Vec::new();
    for (name, block, location) in written.blocks_mut() {
        block.inherit(&defaults);
        assigner.follow_command(name, block);
        let declares_time_limiter = block.has(time_limiter::STAGE_KEY);
        let policies = assigner.assign(Owner::Route, name, block, findings);
        if !block.has(UPSTREAMS) || block.get(UPSTREAMS).is_some_and(<[_]>::is_empty) {
            findings.error(location, format!("route `{name}` needs an `{UPSTREAMS}`"));
        }
        let route = build(
            name,
            block,
            policies,
            declares_time_limiter,
            files,
            findings,
        );
        // `check` shows a single upstream without a list's brackets.
        if let [only] = block.list(UPSTREAMS) {
            block.insert(UPSTREAMS, only.clone());
        }
        let Some(route) = route else { continue };
        let any_host = route.hosts.is_empty().then_some(None);
        for host in route.hosts.iter().map(Some).chain(any_host) {
            if let Some(other) = owners.insert((host.cloned(), route.path.clone()), name)
                && other != name
            {
                let same = host.map_or(format!("`{PATH}`"), |_| format!("`{HOSTS}` and `{PATH}`"));
                findings.error(
                    location,
                    format!("routes `{other}` and `{name}` have the same {same}"),
                );
            }
        }
        routes.push(route);
    }
    routes
}

fn build(
    name: &str,
    block: &Block,
    policies: PolicyNames,
    declares_time_limiter: bool,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Route> {
    let fallback = block
        .setting(FALLBACK)
        .and_then(|written| fallback::build(written, files, findings));
    let upstreams = upstreams(block, &policies, findings);
    let fallback_upstream = fallback.iter().flat_map(|fallback| &fallback.upstream);
    let mut endpoints = upstreams.iter().chain(fallback_upstream);
    let has_https = upstreams.is_empty() || endpoints.any(|upstream| upstream.url.has_tls);
    let tls = tls::build_for_client(block, TLS, has_https, files, findings);
    if block.has(RAMP_UP) && upstreams.len() == 1 {
        let message = format!("`{RAMP_UP}` has no effect with one upstream");
        findings.warning(&block.location(RAMP_UP), message);
    }
    Some(Route {
        name: name.into(),
        hosts: block
            .list(HOSTS)
            .iter()
            .filter_map(|item| host(item, findings))
            .collect(),
        cache_bytes: cache_bytes(block, findings),
        path: path(block, findings)?,
        upstreams,
        policies,
        protocol: block.get(PROTOCOL)?,
        tls,
        declares_time_limiter,
        deadline: block.get(DEADLINE),
        ramp_up: block.get(RAMP_UP).unwrap_or_default(),
        is_idempotent: block.flag(IDEMPOTENT),
        forwards_client: block.flag(FORWARDED_HEADERS),
        fallback,
    })
}

fn upstreams(route: &Block, policies: &PolicyNames, findings: &mut Findings) -> Vec<Upstream> {
    let request_headers = request_headers(route.block(REQUEST_HEADERS), findings);
    let mut seen = HashSet::new();
    let upstream = |item: &Setting| {
        let Value::Url(url) = item.value.clone() else {
            return None;
        };
        if !seen.insert(url.authority.clone()) {
            findings.error(
                &item.location,
                format!("this host and port are in `{UPSTREAMS}` twice"),
            );
        }
        Some(Upstream {
            url,
            request_headers: request_headers.clone(),
            policies: policies.clone(),
        })
    };
    route.list(UPSTREAMS).iter().filter_map(upstream).collect()
}

fn host(item: &Setting, findings: &mut Findings) -> Option<String> {
    let host = item.text()?.trim_end_matches('.').to_ascii_lowercase();
    let name = host.strip_prefix("*.").unwrap_or(&host);
    let is_bare_name = name
        .parse::<Authority>()
        .is_ok_and(|authority| authority.host() == name);
    if name.contains('*') || !is_bare_name {
        let message = format!(
            "a `{HOSTS}` must be a name such as `shop.example.com` or `*.example.com`, with no \
             scheme or port"
        );
        findings.error(&item.location, message);
    }
    Some(host)
}

fn cache_bytes(route: &Block, findings: &mut Findings) -> Option<u64> {
    let bytes = match route.get(CACHE)? {
        Reference::Inline(cache) => cache.with_defaults(&[CACHE_KEYS]).get(CACHE_BYTES),
        Reference::Name(word) => {
            let is_on = parse_flag(word);
            if is_on.is_none() {
                let message = format!(
                    "`{CACHE}` must be true, false or a block such as `{{{CACHE_BYTES}: 1000000}}`"
                );
                findings.error(&route.location(CACHE), message);
            }
            is_on?.then_some(DEFAULT_STORE_BYTES)
        }
    };
    bytes.map(u64::from)
}

fn path(route: &Block, findings: &mut Findings) -> Option<String> {
    let path = route.get(PATH)?;
    let is_literal = path.is_ascii() && !path.contains(['?', '#', '*', '{']);
    if !(path.starts_with('/') && is_literal && path.parse::<PathAndQuery>().is_ok()) {
        let message = format!(
            "`{PATH}` must be a prefix such as `/api`, percent-encoded and with no wildcard or \
             query; it matches everything below itself"
        );
        findings.error(&route.location(PATH), message);
        return None;
    }
    Some(path.trim_end_matches('/').into())
}
