//! A route's fallback.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode};

use super::files::read_file;
use super::upstream::request_headers;
use super::{PolicyNames, Upstream};
use crate::bind::kind::{BYTES, MILLIS_UP, URL, VERBATIM, VERBATIM_MAP, WORD, WORD_LIST, whole};
use crate::bind::{Block, List, Setting, Text, UpstreamUrl, key, keys};
use crate::diagnostic::Findings;
use crate::location::Location;

/// What a route tries, in the order of these fields, when its upstreams fail or the call is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// The methods that get a fallback.
    pub methods: Vec<Method>,
    /// How old the last good response may be, and how many bytes of such responses are kept.
    pub stale: Option<(Duration, u64)>,
    /// Another upstream.
    pub upstream: Option<Upstream>,
    /// A response that is always the same.
    pub fixed: Option<StaticResponse>,
}

/// A response that is always the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StaticResponse {
    /// The response's status.
    pub status: StatusCode,
    /// The response's `Content-Type`.
    pub content_type: HeaderValue,
    /// The response's body.
    pub body: Bytes,
}

/// The default size of a route's cache, and of its store of stale responses.
pub(super) const DEFAULT_STORE_BYTES: u32 = 32 << 20;

keys! {
    pub(super) const KEYS;
    STALE: Duration = key("stale", MILLIS_UP, "First, the last good response to the same request, if it is no older than this.").too_few_millis(600);
    STALE_BYTES: u32 = key("staleMaxBytes", BYTES, "How many bytes of those responses are kept."),
        default DEFAULT_STORE_BYTES;
    UPSTREAM: UpstreamUrl = key("upstream", URL, "Then another upstream.");
    REQUEST_HEADERS: Block = key("requestHeaders", VERBATIM_MAP, "Headers for that upstream, which does not get the route's.");
    FILE: Text = key("file", WORD, "Last, a fixed response: a file with the body, of up to 16 MB.");
    BODY: Text = key("body", VERBATIM, "The body itself.");
    CONTENT_TYPE: Text = key("contentType", WORD, "By default from the file's extension, or plain text.");
    STATUS: u32 = key("status", whole(200, 599), "The fixed response's status."),
        default 200;
    METHODS: List = key("methods", WORD_LIST, "Methods that get the fallback besides GET and HEAD.");
}

/// Builds a fallback. Its upstream gets its policies later, as copies of the route's.
pub(super) fn build(
    written: &Setting,

    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<Fallback> {
    let block = written.block()?.with_defaults(&[KEYS]);
    let mut methods = vec![Method::GET, Method::HEAD];
    for item in block.list(METHODS) {
        match item.text()?.to_ascii_uppercase().parse() {
            Ok(method) => methods.push(method),
            Err(_) => findings.error(&item.location, "expected an HTTP method, such as POST"),
        }
    }
    for (key, needs) in [
        (STALE_BYTES.untyped(), STALE.untyped()),
        (REQUEST_HEADERS.untyped(), UPSTREAM.untyped()),
    ] {
        if block.is_written(key) && !block.has(needs) {
            findings.warning(
                &block.location(key),
                format!("`{key}` has no effect without `{needs}`"),
            );
        }
    }
    let is_fixed =
        block.has(FILE) || block.has(BODY) || block.has(CONTENT_TYPE) || block.is_written(STATUS);
    let fixed = if is_fixed || !(block.has(STALE) || block.has(UPSTREAM)) {
        Some(static_response(&block, &written.location, files, findings)?)
    } else {
        None
    };
    let request_headers = request_headers(block.block(REQUEST_HEADERS), findings);
    let upstream = block.get(UPSTREAM).map(|url| Upstream {
        url: url.clone(),
        request_headers,
        policies: PolicyNames::default(),
    });
    let stale = block.get(STALE).zip(block.get(STALE_BYTES).map(u64::from));
    Some(Fallback {
        methods,
        stale,
        upstream,
        fixed,
    })
}

fn static_response(
    block: &Block,
    location: &Location,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Option<StaticResponse> {
    let (body, default_type) = match (block.has(FILE), block.has(BODY)) {
        (true, false) => {
            let guessed_type = mime_guess::from_path(block.get(FILE)?).first_raw();
            let body = read_file(block.setting(FILE)?, "fallback file", files, findings)?;
            (body, guessed_type.unwrap_or("application/octet-stream"))
        }
        (false, true) => (block.get(BODY)?.into(), "text/plain; charset=utf-8"),
        (false, false) if block.is_written(STATUS) => (Vec::new(), "text/plain"),
        _ => {
            let message = format!(
                "a fallback needs `{STALE}`, an `{UPSTREAM}`, or either a `{FILE}` or a `{BODY}`"
            );
            findings.error(location, message);
            return None;
        }
    };
    let Ok(content_type) = HeaderValue::from_str(block.get(CONTENT_TYPE).unwrap_or(default_type))
    else {
        findings.error(
            &block.location(CONTENT_TYPE),
            "expected a media type, such as `text/html`",
        );
        return None;
    };
    Some(StaticResponse {
        status: StatusCode::from_u16(block.get(STATUS)? as u16).ok()?,
        content_type,
        body: body.into(),
    })
}
