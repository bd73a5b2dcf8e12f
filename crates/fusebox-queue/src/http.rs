//! Delivers each message to an HTTP endpoint, so that a service in any language can consume.

use std::time::Duration;

use bytes::Bytes;
use fusebox::ErrorType;
use fusebox_upstream::{Client, Origin, ResponseBody};
use http::header::{CONTENT_TYPE, HOST};
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::{Failure, Handler, Message};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const BLAMING_STATUSES: [u16; 4] = [400, 413, 415, 422];

/// A body is read for its error text and to free its connection, but no further than this.
const MAX_BODY_BYTES: usize = 64 * 1024;
const MAX_TEXT_BYTES: usize = 1024;
const MAX_BODY_WAIT: Duration = Duration::from_millis(250);

/// A message's headers that would change the request's framing or its target.
const NOT_PASSED_ON: [&str; 17] = [
    "connection",
    "content-length",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// A [`Handler`] that POSTs each message. Any 2xx response is a success.
#[derive(Clone, Debug)]
pub struct Endpoint {
    client: Client<Full<Bytes>>,
    origin: Origin,
    path: PathAndQuery,
    headers: HeaderMap,
}

impl Endpoint {
    /// Creates an endpoint without TLS. `headers` go with every request, and replace a message's
    /// own headers of the same names.
    pub fn new(authority: Authority, path: PathAndQuery, headers: HeaderMap) -> Self {
        Self::at(authority.into(), path, headers)
    }

    /// Creates an endpoint as [`new`](Self::new) does, at an origin that may have TLS.
    pub fn at(origin: Origin, path: PathAndQuery, mut headers: HeaderMap) -> Self {
        headers
            .values_mut()
            .for_each(|value| value.set_sensitive(true));
        if let Ok(host) = origin.authority.as_str().parse() {
            headers.entry(HOST).or_insert(host);
        }
        Self {
            client: Client::new(origin.clone()),
            origin,
            path,
            headers,
        }
    }

    /// Waits up to `limit` for the endpoint to accept a connection, and returns whether it did.
    pub async fn wait_until_up(&self, limit: Duration) -> bool {
        let up = async {
            while TcpStream::connect(self.origin.host_and_port())
                .await
                .is_err()
            {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(limit, up).await.is_ok()
    }

    fn request(&self, message: Message) -> Request<Full<Bytes>> {
        let key = message.default_key().into_owned();
        let mut request = Request::new(Full::new(message.body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.path.clone().into();
        let headers = request.headers_mut();
        headers.clone_from(&self.headers);
        let own = message.headers.into_iter().filter_map(|(name, value)| {
            HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::from_maybe_shared(value).ok())
        });
        for (name, value) in own {
            if !NOT_PASSED_ON.contains(&name.as_str()) && !self.headers.contains_key(&name) {
                // The map is full at some 24,000 names, far more than any server accepts.
                _ = headers.try_append(name, value);
            }
        }
        let bytes = HeaderValue::from_static("application/octet-stream");
        for (name, value) in [
            (IDEMPOTENCY_KEY, key.try_into().ok()),
            (CONTENT_TYPE, Some(bytes)),
        ] {
            if let Some((entry, value)) = headers.try_entry(name).ok().zip(value) {
                _ = entry.or_try_insert(value);
            }
        }
        request
    }
}

impl Handler for Endpoint {
    async fn handle(&self, message: Message) -> Result<(), Failure> {
        let response = self.client.send(self.request(message)).await;
        let (response, body) = response.map_err(|error| Failure::of(&error))?.into_parts();
        let mut start = Vec::new();
        if !body.is_end_stream() {
            _ = timeout(MAX_BODY_WAIT, read_body(body, &mut start)).await;
        }
        classify(response.status, &response.headers, &start)
    }
}

async fn read_body(mut body: ResponseBody<Full<Bytes>>, start: &mut Vec<u8>) {
    let mut length = 0;
    while length <= MAX_BODY_BYTES
        && let Some(Ok(frame)) = body.frame().await
    {
        let data = frame.into_data().unwrap_or_default();
        length += data.len();
        start.extend(data.iter().take(MAX_TEXT_BYTES - start.len()));
    }
}

fn classify(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Result<(), Failure> {
    let header = |name| {
        headers
            .get(name)
            .and_then(|value: &HeaderValue| value.to_str().ok())
    };
    let named = header("fusebox-error-type");
    let is_blamed = header("fusebox-blame").is_some_and(|who| who.eq_ignore_ascii_case("message"));
    if status.is_success() && named.is_none() && !is_blamed {
        return Ok(());
    }
    let error_type = named
        .and_then(|name| name.parse().ok())
        .unwrap_or(ErrorType::http(status.as_u16()));
    let text = String::from_utf8_lossy(body)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let separator = if text.is_empty() { "" } else { ": " };
    let wait = fusebox::http::retry_after(headers);
    let detail = format_args!("the endpoint answered {status}{separator}{text}");
    let failure = Failure::new(error_type, detail).wait(wait);
    // With `Retry-After`, even a 413 says that the same request may yet succeed.
    let blames = is_blamed || wait.is_none() && BLAMING_STATUSES.contains(&status.as_u16());
    Err(if blames {
        failure.blaming_message()
    } else {
        failure
    })
}
