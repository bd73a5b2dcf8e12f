//! The headers that change on the way through.

use http::header::{
    CONNECTION, CONTENT_LENGTH, EXPECT, Entry, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE,
    TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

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
                let tokens = value.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
                let tokens = tokens.filter(|token| !token.eq_ignore_ascii_case(b"keep-alive"));
                let named = tokens.filter_map(|token| HeaderName::from_bytes(token).ok());
                doomed.extend(named.filter(|name| *name != TRANSFER_ENCODING));
                doomed.push(CONNECTION);
            }
            TRANSFER_ENCODING => doomed.push(CONTENT_LENGTH),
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

/// Turns a client's headers into the upstream's.
pub(crate) fn forward(headers: &mut HeaderMap, upstream: &HeaderValue, client: &HeaderValue) {
    remove_hop_by_hop(headers);
    match headers.insert(HOST, upstream.clone()) {
        Some(host) => headers.insert(&FORWARDED_HOST, host),
        None => headers.remove(&FORWARDED_HOST),
    };
    headers.insert(&FORWARDED_PROTO, const { HeaderValue::from_static("http") });
    match headers.entry(&FORWARDED_FOR) {
        Entry::Vacant(entry) => drop(entry.insert(client.clone())),
        Entry::Occupied(mut entry) => {
            let hops: Vec<_> = entry.iter().chain([client]).map(HeaderValue::as_bytes).collect();
            let chain = HeaderValue::from_bytes(&hops.join(&b", "[..]));
            entry.insert(chain.unwrap_or_else(|_| client.clone()));
        }
    }
}
