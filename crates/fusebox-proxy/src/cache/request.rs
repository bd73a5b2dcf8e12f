//! What makes two requests the same to a store.

use std::hash::BuildHasher;

use aws_lc_rs::digest::{Context, SHA256};
use foldhash::fast::FixedState;
use http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, IF_NONE_MATCH, PRAGMA};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method};
use smallvec::SmallVec;

/// A digest of a request, so that a store holds no credential.
pub(super) type Key = [u8; 32];

/// A credential can have any name, so every header keeps requests apart but for these: the ids of
/// traces and requests, and what speaks to the cache itself.
const IGNORED_HEADERS: [&str; 20] = [
    "b3",
    "cache-control",
    "grpc-trace-bin",
    "if-modified-since",
    "if-none-match",
    "newrelic",
    "pragma",
    "priority",
    "request-context",
    "request-id",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "x-correlation-id",
    "x-datadog-parent-id",
    "x-datadog-trace-id",
    "x-request-id",
];

pub(super) fn is_ignored(name: &str) -> bool {
    IGNORED_HEADERS.contains(&name) || name.starts_with("x-b3-")
}

/// A request, as the stores know it.
#[derive(Debug)]
pub(crate) struct CacheRequest {
    /// Whether a stored response could serve it at all.
    pub(super) is_lookup: bool,
    is_get: bool,
    pub(super) key: Key,
    pub(super) url_hash: u64,
    /// The headers that caching rules read, with no credential's value.
    pub(super) directives: HeaderMap,
}

impl CacheRequest {
    pub(crate) fn new(parts: &Parts, is_bodiless: bool) -> Self {
        let headers = &parts.headers;
        let target = parts
            .uri
            .path_and_query()
            .map_or("", |target| target.as_str());
        let mut keyed_headers: SmallVec<[_; 16]> = headers
            .iter()
            .filter(|(name, _)| !is_ignored(name.as_str()))
            .collect();
        keyed_headers.sort_by_key(|(name, _)| name.as_str());
        // No part can hold a newline, so different requests never give the same text.
        let mut text = SmallVec::<[u8; 1024]>::from_slice(target.as_bytes());
        for part in keyed_headers
            .iter()
            .flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()])
        {
            text.push(b'\n');
            text.extend_from_slice(part);
        }
        let mut key = Key::default();
        let mut digest = Context::new(&SHA256);
        digest.update(&text);
        key.copy_from_slice(digest.finish().as_ref());

        let mut directives = HeaderMap::new();
        for (name, value) in headers {
            match *name {
                CACHE_CONTROL | PRAGMA => _ = directives.append(name, lowercased(value)),
                IF_NONE_MATCH => _ = directives.append(name, value.clone()),
                AUTHORIZATION => _ = directives.insert(name, HeaderValue::from_static("")),
                _ => {}
            }
        }
        let is_get = parts.method == Method::GET;
        let host = headers.get(HOST).map(HeaderValue::as_bytes);
        let is_lookup = is_bodiless && (is_get || parts.method == Method::HEAD);
        Self {
            is_lookup,
            is_get,
            key,
            url_hash: FixedState::default().hash_one((host, target)),
            directives,
        }
    }

    pub(super) fn has_directives(&self) -> bool {
        self.directives.contains_key(CACHE_CONTROL) || self.directives.contains_key(PRAGMA)
    }

    /// Whether equal requests can use its response, and it theirs.
    pub(super) fn may_share_a_load(&self) -> bool {
        self.is_get && !self.has_directives()
    }

    /// Whether the client already has the response with this `ETag`.
    pub(super) fn has_copy(&self, tag: &HeaderValue) -> bool {
        fn opaque(tag: &[u8]) -> &[u8] {
            tag.strip_prefix(b"W/").unwrap_or(tag)
        }
        let known = self
            .directives
            .get_all(IF_NONE_MATCH)
            .into_iter()
            .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
        known
            .map(<[u8]>::trim_ascii)
            .any(|known| known == b"*" || opaque(known) == opaque(tag.as_bytes()))
    }
}

pub(super) fn lowercased(value: &HeaderValue) -> HeaderValue {
    HeaderValue::from_bytes(&value.as_bytes().to_ascii_lowercase())
        .unwrap_or_else(|_| value.clone())
}
