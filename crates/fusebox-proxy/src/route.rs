use bytes::Bytes;
use fusebox::Pipeline;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::uri::Authority;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};

use crate::Meter;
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
    /// What guards it. Without a time limiter, nothing protects it from an upstream that hangs.
    pub pipeline: Pipeline,
    /// Its answer when the upstream fails or the call is refused.
    pub fallback: Option<Fallback>,
    /// What it counts.
    pub meter: Meter,
}

impl Route {
    /// A route that passes paths on as they are, and has no fallback.
    pub fn new(path: impl Into<String>, upstream: Authority, pipeline: Pipeline) -> Self {
        Self {
            path: path.into(),
            upstream,
            upstream_path: None,
            pipeline,
            fallback: None,
            meter: Meter::default(),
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
        let mut response = Response::new(self.body.clone().into());
        *response.status_mut() = self.status;
        response.headers_mut().extend([
            (CONTENT_TYPE, self.content_type.clone()),
            (CACHE_CONTROL, const { HeaderValue::from_static("no-store") }),
            const { (HeaderName::from_static("fusebox-fallback"), HeaderValue::from_static("static")) },
        ]);
        response
    }
}
