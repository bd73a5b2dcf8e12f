use std::net::IpAddr;
use std::time::Instant;

use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};

/// The target of the access log's events in `tracing`.
pub const ACCESS_LOG: &str = "fusebox::access";

/// A line of the access log, filled in as its request goes on.
#[derive(Debug)]
pub(crate) struct AccessLogEntry {
    started: Instant,
    method: Method,
    uri: Uri,
    status: Option<StatusCode>,
    fallback: Option<HeaderValue>,
    pub(crate) bytes: usize,
    pub(crate) error: Option<String>,
}

impl AccessLogEntry {
    pub(crate) fn new<B>(request: &Request<B>) -> Self {
        Self {
            started: Instant::now(),
            method: request.method().clone(),
            uri: request.uri().clone(),
            status: None,
            fallback: None,
            bytes: 0,
            error: None,
        }
    }

    pub(crate) fn note_response<B>(&mut self, response: &Response<B>) {
        self.status = Some(response.status());
        self.fallback = response.headers().get("fusebox-fallback").cloned();
    }

    /// The line leaves out the query, which may hold a credential.
    pub(crate) fn write(&self, route: Option<&str>, client: IpAddr, has_client_left: bool) {
        tracing::info!(
            target: ACCESS_LOG,
            route,
            client = %client,
            method = self.method.as_str(),
            path = self.uri.path(),
            status = self.status.map(|status| status.as_u16()),
            fallback = self.fallback.as_ref().and_then(|kind| kind.to_str().ok()),
            bytes = self.bytes,
            ms = self.started.elapsed().as_micros() as f64 / 1e3,
            error = self.error.as_deref().or(has_client_left.then_some("the client left")),
            "request"
        );
    }
}
