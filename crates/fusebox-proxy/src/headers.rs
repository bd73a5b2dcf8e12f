//! The headers that change on the way through.

use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, EXPECT, Entry, FORWARDED, HOST,
    PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Version};
use smallvec::SmallVec;

use crate::server::Peer;

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Removes what concerns only one connection (RFC 9110, section 7.6.1).
///
/// `Transfer-Encoding` stays, since hyper frames the next hop by it.
pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // One pass over the few that are there costs less than looking each name up.
    let mut doomed = SmallVec::<[HeaderName; 4]>::new();
    for (name, value) in &*headers {
        match *name {
            CONNECTION => {
                let tokens = value
                    .as_bytes()
                    .split(|byte| *byte == b',')
                    .map(<[u8]>::trim_ascii);
                let tokens = tokens.filter(|token| !token.eq_ignore_ascii_case(b"keep-alive"));
                let named = tokens.filter_map(|token| HeaderName::from_bytes(token).ok());
                doomed.extend(named.filter(|name| *name != TRANSFER_ENCODING));
                doomed.push(CONNECTION);
            }
            TRANSFER_ENCODING => doomed.push(CONTENT_LENGTH),
            // gRPC needs this, and trailers do get through.
            TE if value == "trailers" => {}
            // hyper answers `100 Continue` itself, when the body is first read.
            EXPECT | TE | UPGRADE | PROXY_AUTHENTICATE | PROXY_AUTHORIZATION => {
                doomed.push(name.clone());
            }
            _ if matches!(name.as_str(), "keep-alive" | "proxy-connection") => {
                doomed.push(name.clone());
            }
            _ => {}
        }
    }
    for name in doomed {
        headers.remove(name);
    }
}

/// Leaves a request's headers as HTTP/1.1 would have them, less those of the client's connection.
pub(crate) fn of_one_hop_less(head: &mut Parts) {
    let headers = &mut head.headers;
    remove_hop_by_hop(headers);
    if let Some(host) = head.uri.authority().and_then(|it| it.as_str().parse().ok()) {
        headers.insert(HOST, host);
    }
    if head.version == Version::HTTP_2 {
        join(headers, COOKIE, None, b"; ");
    }
}

/// With no peer, the upstream learns nothing of the client, nor of the proxies before this one.
pub(crate) fn tell_of_client(headers: &mut HeaderMap, peer: Option<&Peer>) {
    let Some(peer) = peer else {
        let tells =
            |name: &&HeaderName| **name == FORWARDED || name.as_str().starts_with("x-forwarded-");
        for name in headers.keys().filter(tells).cloned().collect::<Vec<_>>() {
            headers.remove(name);
        }
        return;
    };
    match headers.get(HOST).cloned() {
        Some(host) => headers.insert(&FORWARDED_HOST, host),
        None => headers.remove(&FORWARDED_HOST),
    };
    headers.insert(&FORWARDED_PROTO, peer.scheme.clone());
    join(
        headers,
        FORWARDED_FOR.clone(),
        Some(&peer.address_text),
        b", ",
    );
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

/// Whether an answer is of a media type whose bodies need never end.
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
    ENDLESS.iter().any(|it| {
        content_type
            .get(..it.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(it.as_bytes()))
    })
}
