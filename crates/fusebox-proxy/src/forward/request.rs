//! A client's request, as each attempt sends it.

use std::any::Any;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use fusebox::Clock;
use http::header::{CONTENT_TYPE, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Uri, Version};
use http_body::Body;

use super::grpc::{self, GrpcCall, GrpcMethods};
use super::headers;
use crate::body::{ClientBody, RequestBody};
use crate::error::ProxyError;
use crate::telemetry::WorkerMetrics;

/// What the requests of one route have in common on one worker.
#[derive(Debug)]
pub(crate) struct RouteContext {
    pub(crate) settings: Arc<fusebox_config::Route>,
    pub(crate) clock: Clock,
    pub(crate) metrics: WorkerMetrics,
    pub(crate) grpc_methods: Arc<GrpcMethods>,
}

#[derive(Debug)]
pub(crate) struct ProxyRequest {
    pub(crate) route: Arc<RouteContext>,
    pub(crate) method: Method,
    pub(super) uri: Uri,
    /// Without the hop-by-hop headers of the client's connection.
    pub(super) headers: HeaderMap,
    pub(super) body: ClientBody,
    pub(super) client: IpAddr,
    pub(crate) kind: RequestKind,
    /// Only for a gRPC call whose upstream can speak gRPC.
    pub(super) grpc: Option<GrpcCall>,
    is_safe_to_repeat: bool,
    may_be_processed: AtomicBool,
    has_client_left: AtomicBool,
    kept: OnceLock<Box<dyn Any + Send + Sync>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Plain,
    Grpc,
    WebSocket,
}

impl RequestKind {
    pub(crate) fn of<B>(request: &Request<B>) -> Self {
        let header = |name| {
            request
                .headers()
                .get(name)
                .map_or(&[][..], HeaderValue::as_bytes)
        };
        match (request.method(), request.version()) {
            (&Method::POST, Version::HTTP_2) if grpc::is_grpc_type(header(CONTENT_TYPE)) => {
                Self::Grpc
            }
            // No other upgrade is passed on, since what it carried would bypass every route.
            (&Method::GET, Version::HTTP_11)
                if header(UPGRADE).eq_ignore_ascii_case(b"websocket") =>
            {
                Self::WebSocket
            }
            _ => Self::Plain,
        }
    }
}

/// What a route has found out about a request.
pub(crate) struct RequestTraits {
    pub(crate) kind: RequestKind,
    /// Whether it is gRPC, and its upstream can speak that.
    pub(crate) is_grpc_call: bool,
    pub(crate) is_safe_to_repeat: bool,
}

impl ProxyRequest {
    pub(crate) fn new(
        route: Arc<RouteContext>,
        parts: Parts,
        body: ClientBody,
        client: IpAddr,
        traits: &RequestTraits,
    ) -> Self {
        Self {
            grpc: traits
                .is_grpc_call
                .then(|| GrpcCall::new(&parts, &route.grpc_methods, route.clock.now())),
            route,
            method: parts.method,
            uri: parts.uri,
            headers: parts.headers,
            body,
            client,
            kind: traits.kind,
            is_safe_to_repeat: traits.is_safe_to_repeat,
            may_be_processed: false.into(),
            has_client_left: false.into(),
            kept: OnceLock::new(),
        }
    }

    /// Whether an upstream may have acted on it.
    pub(crate) fn may_be_processed(&self) -> bool {
        self.may_be_processed.load(Relaxed)
    }

    pub(super) fn set_may_be_processed(&self, may_be_processed: bool) {
        self.may_be_processed.store(may_be_processed, Relaxed);
    }

    pub(super) fn has_client_left(&self) -> bool {
        self.has_client_left.load(Relaxed)
    }

    pub(super) fn note_client_left(&self) {
        self.has_client_left.store(true, Relaxed);
    }

    /// Drops `guard` once the request's last attempt has ended, which can be long after its client left.
    pub(crate) fn keep_until_ended(&self, guard: impl Any + Send + Sync) {
        _ = self.kept.set(Box::new(guard));
    }

    pub(crate) fn can_be_sent_again(&self) -> bool {
        let is_past_deadline = self
            .grpc
            .is_some_and(|grpc| grpc.is_past_deadline(self.route.clock.now()));
        let is_wanted = !self.has_client_left() && !is_past_deadline;
        is_wanted && (self.is_safe_to_repeat || !self.may_be_processed()) && self.body.can_replay()
    }

    /// Builds the request of one attempt, and starts its upload.
    pub(super) fn to_upstream(
        &self,
        upstream: &fusebox_config::Upstream,
        host: &HeaderValue,
    ) -> Result<Request<RequestBody>, ProxyError> {
        // An upstream would refuse this with a status that counts against it.
        if self.grpc.is_some() && grpc::has_bad_timeout(&self.headers) {
            return Err(ProxyError::BadGrpcTimeout);
        }
        let uri = self
            .upstream_uri(upstream.url.path.as_deref())
            .ok_or(ProxyError::BadPath)?;
        let mut request = Request::new(self.body.read());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = uri;
        let is_of_unknown_length = request.body().size_hint().exact().is_none();

        let headers = request.headers_mut();
        *headers = self.headers.clone();
        headers.insert(HOST, host.clone());
        for (name, value) in &upstream.request_headers {
            headers.insert(name, value.clone());
        }
        if is_of_unknown_length {
            // The body may have come over HTTP/2, and hyper would take a GET to have none.
            headers
                .entry(TRANSFER_ENCODING)
                .or_insert(const { HeaderValue::from_static("chunked") });
        }
        if self.grpc.is_some() {
            // Some servers reset a call that lacks this, and any HTTP/2 client can take trailers.
            headers.insert(TE, const { HeaderValue::from_static("trailers") });
        }
        if self.kind == RequestKind::WebSocket {
            headers::add_websocket_upgrade(headers);
        }
        Ok(request)
    }

    /// Returns the path and query, with `upstream_path` in place of the route's prefix.
    fn upstream_uri(&self, upstream_path: Option<&str>) -> Option<Uri> {
        let Some(base) = upstream_path else {
            return self.uri.path_and_query().cloned().map(Uri::from);
        };
        let rest = self.uri.path().strip_prefix(&self.route.settings.path)?;
        let base = if rest.is_empty() {
            base
        } else {
            base.trim_end_matches('/')
        };
        let (mark, query) = self.uri.query().map_or(("", ""), |query| ("?", query));
        Uri::try_from([base, rest, mark, query].concat()).ok()
    }
}
