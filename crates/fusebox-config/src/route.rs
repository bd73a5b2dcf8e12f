use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use crate::{PolicyNames, Tls};

/// Requests under one path, and where they go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// Its name.
    pub name: String,
    /// The hosts that it serves, in lower case. With none, any.
    pub hosts: Vec<String>,
    /// The prefix that it serves, without a slash at the end. The root is the empty string.
    pub path: String,
    /// Where it sends requests. There is at least one.
    pub upstreams: Vec<Upstream>,
    /// The policies that it names. Of a breaker, each of several upstreams has a copy.
    pub policies: PolicyNames,
    /// The version of HTTP that its upstreams speak.
    pub protocol: Protocol,
    /// For those of its upstreams that have TLS.
    pub tls: Tls,
    /// Whether its time limiter is one that the file gives it, and not the built-in one.
    pub declares_time_limiter: bool,
    /// The limit on a request with all of its attempts.
    pub deadline: Option<Duration>,
    /// For how long an upstream that has recovered gets less than its share.
    pub ramp_up: Duration,
    /// Whether every request is safe to send twice.
    pub is_idempotent: bool,
    /// Whether upstreams get `X-Forwarded-*`.
    pub forwards_client: bool,
    /// The size of its cache, if it has one.
    pub cache_bytes: Option<u64>,
    /// Its answers when its upstreams give none.
    pub fallback: Option<Fallback>,
}

/// One place that requests go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upstream {
    /// Where it is.
    pub url: UpstreamUrl,
    /// Headers for each request.
    pub request_headers: HeaderMap,
    /// What guards it. Its breaker and its rate limiter may be keyed ones.
    pub policies: PolicyNames,
}

/// An upstream's address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpstreamUrl {
    /// Whether it is `https`.
    pub has_tls: bool,
    /// Its host and port.
    pub authority: Authority,
    /// What replaces the route's prefix. With none, the path is passed on as it is.
    pub path: Option<String>,
    pub(crate) is_indirect: bool,
}

/// Without any segment of the path that could be a token, as in the URL of a webhook.
impl fmt::Display for UpstreamUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |segment: &str| {
            !self.is_indirect
                && segment.len() < 20
                && (segment.len() < 8 || !segment.contains(|c: char| c.is_ascii_digit()))
        };
        let segments = self.path.iter().flat_map(|path| path.split('/').skip(1));
        write!(
            f,
            "{}://{}",
            if self.has_tls { "https" } else { "http" },
            self.authority
        )?;
        segments
            .map(|it| if is_plain(it) { it } else { "…" })
            .try_for_each(|segment| write!(f, "/{segment}"))
    }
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

/// What a route tries, in the order of these fields, when its upstreams fail or the call is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// The methods that get one.
    pub methods: Vec<Method>,
    /// How old the last good answer may be, and how many bytes of those are kept.
    pub stale: Option<(Duration, u64)>,
    /// Another upstream.
    pub upstream: Option<Upstream>,
    /// An answer that is always the same.
    pub fixed: Option<StaticResponse>,
}

/// An answer that is always the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StaticResponse {
    /// Its status.
    pub status: StatusCode,
    /// Its `Content-Type`.
    pub content_type: HeaderValue,
    /// Its body.
    pub body: Bytes,
}

/// Where a request's key is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyBy {
    /// The client's address.
    ClientAddress,
    /// A header.
    Header {
        /// Its name.
        name: HeaderName,
        /// Whether its values may be shown.
        is_shown: bool,
    },
}
