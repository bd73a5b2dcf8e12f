//! The headers that change on the way through.

use std::net::IpAddr;
use std::time::Duration;

use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, EXPECT, Entry, FORWARDED, HOST,
    PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Version};
use smallvec::SmallVec;

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// What a route needs to know of a request's client.
#[derive(Clone, Debug)]
pub struct ClientInfo {
    pub(crate) address: IpAddr,
    address_text: HeaderValue,
    scheme: HeaderValue,
    pub(crate) timeout: Duration,
}

impl ClientInfo {
    /// `timeout` is how long the client may pause in sending a body.
    pub fn new(address: IpAddr, has_tls: bool, timeout: Duration) -> Self {
        let address = address.to_canonical();
        let address_text = address.to_string().try_into();
        Self {
            address,
            address_text: address_text.unwrap_or(HeaderValue::from_static("unknown")),
            scheme: HeaderValue::from_static(if has_tls { "https" } else { "http" }),
            timeout,
        }
    }
}

/// Removes what concerns only one connection (RFC 9110, section 7.6.1).
///
/// `Transfer-Encoding` stays, since hyper frames the next hop by it.
pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // One pass over the few that are there costs less than looking each name up.
    let mut removed = SmallVec::<[HeaderName; 4]>::new();
    for (name, value) in &*headers {
        match *name {
            CONNECTION => {
                let tokens = value
                    .as_bytes()
                    .split(|byte| *byte == b',')
                    .map(<[u8]>::trim_ascii);
                let tokens = tokens.filter(|token| !token.eq_ignore_ascii_case(b"keep-alive"));
                let named = tokens.filter_map(|token| HeaderName::from_bytes(token).ok());
                removed.extend(named.filter(|name| *name != TRANSFER_ENCODING));
                removed.push(CONNECTION);
            }
            TRANSFER_ENCODING => removed.push(CONTENT_LENGTH),
            // gRPC needs this, and trailers do get through.
            TE if value == "trailers" => {}
            // hyper answers `100 Continue` itself, when the body is first read.
            EXPECT | TE | UPGRADE | PROXY_AUTHENTICATE | PROXY_AUTHORIZATION => {
                removed.push(name.clone());
            }
            _ if matches!(name.as_str(), "keep-alive" | "proxy-connection") => {
                removed.push(name.clone());
            }
            _ => {}
        }
    }
    for name in removed {
        headers.remove(name);
    }
}

/// Leaves a request's headers as HTTP/1.1 would have them, without the hop-by-hop ones.
pub(crate) fn normalize(request: &mut Parts) {
    let headers = &mut request.headers;
    remove_hop_by_hop(headers);
    if let Some(host) = request
        .uri
        .authority()
        .and_then(|authority| authority.as_str().parse().ok())
    {
        headers.insert(HOST, host);
    }
    if request.version == Version::HTTP_2 {
        join(headers, COOKIE, None, b"; ");
    }
}

/// Tells the upstream of the client, in `X-Forwarded-*`.
pub(crate) fn add_forwarded(headers: &mut HeaderMap, client: &ClientInfo) {
    match headers.get(HOST).cloned() {
        Some(host) => headers.insert(&FORWARDED_HOST, host),
        None => headers.remove(&FORWARDED_HOST),
    };
    headers.insert(&FORWARDED_PROTO, client.scheme.clone());
    join(
        headers,
        FORWARDED_FOR.clone(),
        Some(&client.address_text),
        b", ",
    );
}

/// Removes what earlier proxies have said of the client.
pub(crate) fn remove_forwarded(headers: &mut HeaderMap) {
    let is_forwarded =
        |name: &&HeaderName| **name == FORWARDED || name.as_str().starts_with("x-forwarded-");
    for name in headers
        .keys()
        .filter(is_forwarded)
        .cloned()
        .collect::<Vec<_>>()
    {
        headers.remove(name);
    }
}

pub(super) fn add_websocket_upgrade(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, const { HeaderValue::from_static("upgrade") });
    headers.insert(UPGRADE, const { HeaderValue::from_static("websocket") });
}

/// Makes one header of all those of this name, and of `last`.
fn join(headers: &mut HeaderMap, name: HeaderName, last: Option<&HeaderValue>, separator: &[u8]) {
    match (headers.entry(name), last) {
        (Entry::Vacant(entry), Some(last)) => _ = entry.insert(last.clone()),
        (Entry::Vacant(_), None) => {}
        (Entry::Occupied(mut entry), _) => {
            let parts: Vec<_> = entry
                .iter()
                .chain(last)
                .map(HeaderValue::as_bytes)
                .collect();
            if let Ok(joined) = HeaderValue::from_bytes(&parts.join(separator)) {
                entry.insert(joined);
            }
        }
    }
}

/// Whether a response is of a media type whose bodies need never end.
pub(crate) fn is_endless(headers: &HeaderMap) -> bool {
    const ENDLESS: [&str; 4] = [
        "text/event-stream",
        "multipart/x-mixed-replace",
        "application/x-ndjson",
        "application/stream+json",
    ];
    let content_type = headers
        .get(CONTENT_TYPE)
        .map_or(&[][..], HeaderValue::as_bytes);
    ENDLESS.iter().any(|endless| {
        content_type
            .get(..endless.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(endless.as_bytes()))
    })
}
