//! What may be stored, and what is fresh. RFC 9111 is left to `http-cache-semantics`.

use std::time::{Duration, SystemTime};

use http::header::{AGE, CACHE_CONTROL, DATE, EXPIRES, PRAGMA, SET_COOKIE, VARY};
use http::{HeaderMap, Request, Response, StatusCode};
use http_cache_semantics::{BeforeRequest, CacheOptions, CachePolicy};

use super::request::{CacheRequest, is_ignored, lowercased};
use crate::forward::headers;
use crate::telemetry::Count;

/// Only what an upstream says is fresh is fresh; nothing is guessed.
const OPTIONS: CacheOptions = CacheOptions {
    shared: true,
    cache_heuristic: 0.0,
    immutable_min_time_to_live: Duration::ZERO,
    ignore_cargo_cult: false,
};

/// Whether each store may keep a response. An error is the reason that it is not kept.
pub(super) struct Storability {
    pub(super) age: Duration,
    pub(super) fresh_for: Result<Duration, Count>,
    pub(super) as_stale: Result<(), Count>,
}

pub(super) fn storability(
    request: &CacheRequest,
    status: StatusCode,
    headers: &HeaderMap,
) -> Storability {
    let (policy, now) = policy(&request_with(&request.directives), status, headers);
    let is_authorized = request.directives.contains_key(http::header::AUTHORIZATION);
    let for_anyone = if headers.contains_key(SET_COOKIE) {
        Err(Count::SetsCookie)
    } else if has_directive(headers, &["private"]) {
        Err(Count::Private)
    } else if has_directive(headers, &["no-store"])
        || has_directive(&request.directives, &["no-store"])
    {
        Err(Count::NoStore)
    } else if tokens(headers, &VARY)
        .any(|name| name == "*" || is_ignored(&name) || name.contains("forwarded"))
    {
        // The key has every other header of the client's, so it keeps their variants apart already.
        Err(Count::Varies)
    } else if headers::is_endless(headers) {
        Err(Count::TooLarge)
    } else if has_directive(headers, &["no-cache"]) {
        Err(Count::MustRevalidate)
    } else {
        Ok(())
    };
    let fresh_for = for_anyone.and_then(|()| match policy.time_to_live(now) {
        Duration::ZERO if is_authorized && !policy.is_storable() => Err(Count::Authorized),
        Duration::ZERO => Err(Count::NotFresh),
        time => Ok(time),
    });
    let as_stale = for_anyone.and(match status {
        StatusCode::OK if has_directive(headers, &["must-revalidate", "proxy-revalidate"]) => {
            Err(Count::MustRevalidate)
        }
        StatusCode::OK => Ok(()),
        _ => Err(Count::OtherStatus),
    });
    Storability {
        age: policy.age(now),
        fresh_for,
        as_stale,
    }
}

/// Whether a response that was stored `elapsed` ago is as fresh as the request's directives ask.
pub(super) fn satisfies(
    status: StatusCode,
    headers: &HeaderMap,
    elapsed: Duration,
    request: &CacheRequest,
) -> bool {
    let (policy, then) = policy(&Request::new(()), status, headers);
    matches!(
        policy.before_request(&request_with(&request.directives), then + elapsed),
        BeforeRequest::Fresh(_)
    )
}

fn request_with(directives: &HeaderMap) -> Request<()> {
    let mut request = Request::new(());
    request.headers_mut().clone_from(directives);
    request
}

/// The library reads directives only in lower case, and adds to an `Age` without checking it.
fn policy(
    request: &Request<()>,
    status: StatusCode,
    headers: &HeaderMap,
) -> (CachePolicy, SystemTime) {
    let mut response = Response::new(());
    let now = SystemTime::now();
    *response.status_mut() = status;
    for (name, value) in headers {
        let value = match *name {
            CACHE_CONTROL | PRAGMA => lowercased(value),
            AGE if value.len() > 9 => i32::MAX.into(),
            AGE | DATE | EXPIRES => value.clone(),
            _ => continue,
        };
        response.headers_mut().append(name, value);
    }
    (
        CachePolicy::new_options(request, &response, now, OPTIONS),
        now,
    )
}

fn has_directive(headers: &HeaderMap, directives: &[&str]) -> bool {
    tokens(headers, &CACHE_CONTROL)
        .any(|token| directives.contains(&token.split('=').next().unwrap_or_default().trim()))
}

fn tokens<'h>(
    headers: &'h HeaderMap,
    name: &http::HeaderName,
) -> impl Iterator<Item = String> + use<'h> {
    let all = headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    all.map(|token| String::from_utf8_lossy(token.trim_ascii()).to_lowercase())
}
