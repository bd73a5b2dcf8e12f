//! A client's request, as each attempt sends it.

use std::net::IpAddr;

use http::header::{CONNECTION, HOST, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body::Body;

use crate::problem::Problem;
use crate::router;
use crate::targets::Target;
use crate::upload::{ClientBody, Upload};

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    /// How much of the path is the route's prefix.
    prefix: usize,
    /// Without those of the client's connection.
    pub(crate) headers: HeaderMap,
    pub(crate) body: ClientBody,
    pub(crate) client: IpAddr,
    pub(crate) kind: Kind,
    pub(crate) is_safe_to_repeat: bool,
    /// Whether an upstream may have acted on it.
    pub(crate) was_seen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    Grpc,
    WebSocket,
}

impl Call {
    pub(crate) fn new(
        head: Parts,
        prefix: usize,
        body: ClientBody,
        client: IpAddr,
        kind: Kind,
        is_safe_to_repeat: bool,
    ) -> Self {
        let Parts {
            method,
            uri,
            headers,
            ..
        } = head;
        Self {
            method,
            uri,
            prefix,
            headers,
            body,
            client,
            kind,
            is_safe_to_repeat,
            was_seen: false,
        }
    }

    pub(crate) fn can_be_sent_again(&self) -> bool {
        (self.is_safe_to_repeat || !self.was_seen) && self.body.can_replay()
    }

    pub(crate) fn request_to(&self, target: &Target) -> Result<Request<Upload>, Problem> {
        let rest = &self.uri.path()[self.prefix..];
        let uri = router::rewrite(&self.uri, rest, target.upstream.path.as_deref())
            .ok_or(Problem::BadPath)?;
        let mut request = Request::new(self.body.read());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = uri;
        let is_of_unknown_length = request.body().size_hint().exact().is_none();

        let headers = request.headers_mut();
        *headers = self.headers.clone();
        headers.insert(HOST, target.host.clone());
        for (name, value) in &target.upstream.headers {
            headers.insert(name, value.clone());
        }
        if is_of_unknown_length {
            // It may have come over HTTP/2, and hyper would take a GET to have no body.
            headers
                .entry(TRANSFER_ENCODING)
                .or_insert(const { HeaderValue::from_static("chunked") });
        }
        if self.kind == Kind::WebSocket {
            ask_for_websocket(headers);
        }
        Ok(request)
    }
}

pub(crate) fn ask_for_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, const { HeaderValue::from_static("upgrade") });
    headers.insert(UPGRADE, const { HeaderValue::from_static("websocket") });
}
