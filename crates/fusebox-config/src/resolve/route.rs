use std::collections::HashMap;
use std::path::PathBuf;

use http::uri::PathAndQuery;

use super::Modules;
use super::fallback::fallback;
use super::guards::{self, Defaults};
use crate::diagnostic::Findings;
use crate::schema::sidecar;
use crate::value::{Block, Value};
use crate::{Route, bind};

const DEFAULTS: Defaults = Defaults {
    // Resilience4j's own defaults need 100 calls and wait a minute, too slow for a first try.
    breaker: &[
        ("slidingWindowSize", "20"),
        ("minimumNumberOfCalls", "10"),
        ("waitDurationInOpenState", "10s"),
        ("permittedNumberOfCallsInHalfOpenState", "3"),
        ("registerHealthIndicator", "true"),
    ],
    bulkhead: Some(&[("maxConcurrentCalls", "1024")]),
};

/// Also leaves each route's block as `check` shows it: with its defaults, and its policies by name.
pub(super) fn routes(
    written: &mut Block,
    commands: &Block,
    modules: &mut Modules,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Vec<Route> {
    let (defaults, mut owners, mut routes) =
        (bind::defaults(sidecar::ROUTE), HashMap::new(), Vec::new());
    for (name, setting) in &mut written.0 {
        let (Value::Block(route), origin) = (&mut setting.value, &setting.origin) else { continue };
        route.inherit(&defaults);
        guards::follow_command(name, route, commands, modules);
        let policies = guards::assign(name, route, &DEFAULTS, modules, findings);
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
