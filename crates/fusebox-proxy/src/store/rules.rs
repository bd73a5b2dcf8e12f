//! What may be stored, and what is fresh. RFC 9111 is left to `http-cache-semantics`.

use std::time::{Duration, SystemTime};

use http::header::{AGE, CACHE_CONTROL, DATE, EXPIRES, PRAGMA, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_cache_semantics::{BeforeRequest, CacheOptions, CachePolicy};

use super::sought::is_harmless;
use super::{Sought, Stored};
use crate::headers;
use crate::meter::Count;

/// Only what an upstream says is fresh is fresh; nothing is guessed.
const OPTIONS: CacheOptions = CacheOptions {
    shared: true,
    cache_heuristic: 0.0,
    immutable_min_time_to_live: Duration::ZERO,
    ignore_cargo_cult: false,
};

/// What the stores make of an answer's head. An error is the reason that it is not kept.
pub(super) struct Verdict {
    pub(super) age: Duration,
    pub(super) fresh_for: Result<Duration, Count>,
    pub(super) as_stale: Result<(), Count>,
}

pub(super) fn judge(sought: &Sought, status: StatusCode, headers: &HeaderMap) -> Verdict {
    let (policy, now) = policy(&request(&sought.directives), status, headers);
    let is_authorized = sought.directives.contains_key(http::header::AUTHORIZATION);
    let for_anyone = if headers.contains_key(SET_COOKIE) {
        Err(Count::SetsCookie)
    } else if says(headers, &["private"]) {
        Err(Count::Private)
    } else if says(headers, &["no-store"]) || says(&sought.directives, &["no-store"]) {
        Err(Count::NoStore)
    } else if tokens(headers, &VARY)
        .any(|name| name == "*" || is_harmless(&name) || name.contains("forwarded"))
    {
        // The key has every other header of the client's, so it keeps their variants apart already.
        Err(Count::Varies)
    } else if headers::is_endless(headers) {
        Err(Count::TooLarge)
    } else if says(headers, &["no-cache"]) {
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
        StatusCode::OK if says(headers, &["must-revalidate", "proxy-revalidate"]) => {
            Err(Count::MustRevalidate)
        }
        StatusCode::OK => Ok(()),
        _ => Err(Count::OtherStatus),
    });
    Verdict {
        age: policy.age(now),
        fresh_for,
        as_stale,
    }
}

pub(super) fn satisfies(stored: &Stored, elapsed: Duration, sought: &Sought) -> bool {
    if !sought.has_directives() {
        return elapsed < stored.fresh_for;
    }
    let (policy, then) = policy(&Request::new(()), stored.status, &stored.headers);
    matches!(
        policy.before_request(&request(&sought.directives), then + elapsed),
        BeforeRequest::Fresh(_)
    )
}

fn request(directives: &HeaderMap) -> Request<()> {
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

pub(super) fn lowercased(value: &HeaderValue) -> HeaderValue {
    HeaderValue::from_bytes(&value.as_bytes().to_ascii_lowercase())
        .unwrap_or_else(|_| value.clone())
}

fn says(headers: &HeaderMap, directives: &[&str]) -> bool {
    tokens(headers, &CACHE_CONTROL)
        .any(|it| directives.contains(&it.split('=').next().unwrap_or_default().trim()))
}

fn tokens<'h>(
    headers: &'h HeaderMap,
    name: &http::HeaderName,
) -> impl Iterator<Item = String> + use<'h> {
    let all = headers
        .get_all(name)
        .into_iter()
        .flat_map(|it| it.as_bytes().split(|byte| *byte == b','));
    all.map(|token| String::from_utf8_lossy(token.trim_ascii()).to_lowercase())
}
