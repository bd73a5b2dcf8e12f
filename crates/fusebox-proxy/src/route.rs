use std::time::Duration;

use bytes::Bytes;
use fusebox::Breaker;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::uri::Authority;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};

use crate::answer::Answer;

/// Requests under one path, where they go, and what guards them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Route {
    /// The prefix that it serves, in whole segments. The longest match wins.
    pub path: String,
    /// The upstream's host and port.
    pub upstream: Authority,
    /// What replaces the prefix. With none, the path is passed on as it is.
    pub upstream_path: Option<String>,
    /// Its breaker.
    pub breaker: Breaker,
    /// How long the upstream may take over the head of its answer. Default 30 s.
    pub time_limit: Duration,
    /// How many requests may be in flight. Default 1,024.
    pub max_in_flight: usize,
    /// Its answer when the upstream fails or the call is refused.
    pub fallback: Option<Fallback>,
}

impl Route {
    /// A route with the default limits and no fallback.
    pub fn new(path: impl Into<String>, upstream: Authority, breaker: Breaker) -> Self {
        Self {
            path: path.into(),
            upstream,
            upstream_path: None,
            breaker,
            time_limit: Duration::from_secs(30),
            max_in_flight: 1024,
            fallback: None,
        }
    }
}

/// A fixed answer for when the upstream fails or the call is refused.
#[derive(Clone, Debug)]
pub struct Fallback {
    /// Its status.
    pub status: StatusCode,
    /// Its `Content-Type`.
    pub content_type: HeaderValue,
    /// Its body.
    pub body: Bytes,
    /// The methods that get it. A write that did not happen must not look like a success.
    pub methods: Vec<Method>,
}

impl Fallback {
    pub(crate) fn response(&self) -> Response<Answer> {
        let mut response = Response::new(Answer::whole(self.body.clone()));
        *response.status_mut() = self.status;
        response.headers_mut().extend([
            (CONTENT_TYPE, self.content_type.clone()),
            (CACHE_CONTROL, const { HeaderValue::from_static("no-store") }),
            const { (HeaderName::from_static("fusebox-fallback"), HeaderValue::from_static("static")) },
        ]);
        response
    }
}
