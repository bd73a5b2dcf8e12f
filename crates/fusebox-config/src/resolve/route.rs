use std::collections::HashMap;

use http::uri::PathAndQuery;
use http::{HeaderValue, Method, StatusCode};

use super::inherit::Policies;
use super::with_defaults;
use crate::diagnostic::Findings;
use crate::schema::{self, sidecar};
use crate::value::{Block, Setting, Value};
use crate::{Fallback, Origin, Route, bind, read};

/// Resilience4j's own defaults need 100 calls and wait a minute, too slow for a first try.
const UNCONFIGURED_BREAKER: [(&str, &str); 4] = [
    ("slidingWindowSize", "20"),
    ("minimumNumberOfCalls", "10"),
    ("waitDurationInOpenState", "10s"),
    ("permittedNumberOfCallsInHalfOpenState", "3"),
];

pub(super) fn routes(
    written: &Block,
    breakers: &mut Policies<'_>,
    findings: &mut Findings,
) -> Vec<Route> {
    let mut owners = HashMap::new();
    let route = |(name, block, origin): (&str, &Block, &Origin)| {
        let block = with_defaults(block.clone(), sidecar::ROUTE);
        let breaker = breaker(name, &block, breakers, findings);
        let fallback = block.get("fallback").and_then(|it| fallback(it, findings));
        if !block.has("upstream") {
            findings.error(origin, format!("route `{name}` needs an `upstream`"));
        }
        let path = path(&block, findings)?;
        if let Some(other) = owners.insert(path.clone(), name.to_owned()) {
            findings.error(origin, format!("routes `{other}` and `{name}` have the same `path`"));
        }
        let Value::Url(upstream) = block.value("upstream")?.clone() else { return None };
        Some(Route { name: name.into(), path, upstream, breaker, fallback })
    };
    written.blocks().filter_map(route).collect()
}

fn path(route: &Block, findings: &mut Findings) -> Option<String> {
    let path = route.text("path")?;
    let is_literal = path.is_ascii() && !path.contains(['?', '#', '*', '{']);
    if !(path.starts_with('/') && is_literal && path.parse::<PathAndQuery>().is_ok()) {
        let message = "`path` must be a prefix such as `/api`, percent-encoded and with no \
                       wildcard or query; it matches everything below itself";
        findings.error(&route.origin("path"), message).showing(path);
        return None;
    }
    Some(path.trim_end_matches('/').into())
}

/// Finds or declares the route's breaker, and gives its name.
fn breaker(
    route: &str,
    block: &Block,
    breakers: &mut Policies<'_>,
    findings: &mut Findings,
) -> String {
    let origin = block.origin("circuitBreaker");
    let name = block.text("circuitBreaker").unwrap_or(route);
    let is_declared = breakers.instances.contains_key(name);
    match block.value("circuitBreaker") {
        Some(Value::Block(_)) if is_declared => {
            let message = format!(
                "this private breaker would be named `{name}`, as a declared one is; rename one of them"
            );
            findings.error(&origin, message);
        }
        Some(Value::Block(inline)) => breakers.declare(name, inline, findings),
        _ if is_declared => {}
        Some(_) if !breakers.has_config(name) => {
            findings.error(&origin, format!("no breaker named `{name}` is declared")).showing(name);
        }
        None if !breakers.has_config("default") && !breakers.has_config(name) => {
            let value = |key: &'static schema::Key| {
                Some((key, UNCONFIGURED_BREAKER.iter().find(|it| it.0 == key.name)?.1))
            };
            let built_in = bind::built_in(schema::each(schema::breaker::KEYS).filter_map(value));
            breakers.declare(name, &built_in, findings);
        }
        _ => breakers.declare(name, &Block::default(), findings),
    }
    name.into()
}

fn fallback(written: &Setting, findings: &mut Findings) -> Option<Fallback> {
    let block = with_defaults(written.block()?.clone(), sidecar::FALLBACK);
    let mut methods = vec![Method::GET, Method::HEAD];
    for item in block.list("methods") {
        match item.text()?.to_ascii_uppercase().parse() {
            Ok(method) => methods.push(method),
            Err(_) => drop(findings.error(&item.origin, "expected an HTTP method, such as POST")),
        }
    }
    let (body, usual_type) = match (block.text("file"), block.text("body")) {
        (Some(file), None) => {
            let origin = block.origin("file");
            let path = origin.folder().join(file);
            let report = |error| {
                let message = format!("cannot read the fallback file {}: {error}", path.display());
                findings.error(&origin, message).showing(file);
            };
            let guess = mime_guess::from_path(file).first_raw();
            (
                read::bounded(&path).map_err(report).ok()?,
                guess.unwrap_or("application/octet-stream"),
            )
        }
        (None, Some(body)) => (body.into(), "text/plain; charset=utf-8"),
        (None, None) if !block.origin("status").is_default() => (Vec::new(), "text/plain"),
        _ => {
            findings.error(&written.origin, "a fallback needs either a `file` or a `body`");
            return None;
        }
    };
    let Ok(content_type) = HeaderValue::from_str(block.text("contentType").unwrap_or(usual_type))
    else {
        findings.error(&block.origin("contentType"), "expected a media type, such as `text/html`");
        return None;
    };
    let status = StatusCode::from_u16(block.count("status")? as u16).ok()?;
    Some(Fallback { status, content_type, body, methods })
}
