//! Headers between the wire, the client and a [`Message`](crate::Message). A server stores any
//! bytes as headers, but the client takes only UTF-8, and only ASCII names without spaces.

use async_nats::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

const NOT_IN_A_NAME: &AsciiSet = &CONTROLS.add(b' ');

pub(super) fn from_client(headers: Option<&HeaderMap>) -> Vec<(String, Bytes)> {
    let all = headers
        .into_iter()
        .flat_map(HeaderMap::iter)
        .flat_map(|(name, values)| {
            values
                .iter()
                .map(|value| (name.to_string(), Bytes::from(value.to_string())))
        });
    all.collect()
}

/// Converts headers for the client. A value that it would refuse is percent-encoded.
pub(super) fn to_client(headers: &[(String, Bytes)]) -> HeaderMap {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let text = str::from_utf8(value)
            .ok()
            .and_then(|text| text.parse().ok());
        let encoded = || {
            percent_encode(value, CONTROLS)
                .to_string()
                .parse::<HeaderValue>()
                .ok()
        };
        if let (Ok(name), Some(value)) = (name.parse::<HeaderName>(), text.or_else(encoded)) {
            map.append(name, value);
        }
    }
    map
}

/// Reads a stored header block, whatever it holds. A name that the client would refuse is
/// percent-encoded, and a line with no colon is a name with no value.
pub(super) fn parse(block: &[u8]) -> Vec<(String, Bytes)> {
    let mut headers: Vec<(String, Vec<u8>)> = Vec::new();
    let lines = block.split(|byte| *byte == b'\n').skip(1);
    for line in lines.filter(|line| !line.trim_ascii().is_empty()) {
        if let Some((_, value)) = headers.last_mut().filter(|_| line[0].is_ascii_whitespace()) {
            value.extend(line.trim_ascii_end());
            continue;
        }
        let mut parts = line.trim_ascii_end().splitn(2, |byte| *byte == b':');
        let name = percent_encode(parts.next().unwrap_or_default(), NOT_IN_A_NAME).to_string();
        headers.push((name, parts.next().unwrap_or_default().trim_ascii().into()));
    }
    headers
        .into_iter()
        .map(|(name, value)| (name, value.into()))
        .collect()
}

/// Whether the client can parse a header block. It drops its connection at one that it cannot.
pub(super) fn is_readable(block: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(block) else {
        return false;
    };
    let mut lines = text.lines();
    let Some(first) = lines.next() else {
        return true;
    };
    let status = first
        .strip_prefix("NATS/1.0")
        .and_then(|rest| rest.trim().split(' ').next());
    let mut may_fold = false;
    status.is_some_and(|code| code.is_empty() || code.trim().parse::<StatusCode>().is_ok())
        && lines.all(|line| {
            let is_folded = std::mem::replace(&mut may_fold, !line.is_empty())
                && line.starts_with(char::is_whitespace);
            let is_header = |(name, _): (&str, _)| name.parse::<HeaderName>().is_ok();
            line.is_empty() || is_folded || line.split_once(':').is_some_and(is_header)
        })
}
