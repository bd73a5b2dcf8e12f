//! An upstream, and the headers that are added to each request.

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::PolicyNames;
use crate::bind::{Block, UpstreamUrl};
use crate::diagnostic::Findings;

/// An endpoint that a route sends requests to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upstream {
    /// The endpoint's URL.
    pub url: UpstreamUrl,
    /// Headers for each request.
    pub request_headers: HeaderMap,
    /// The policies that guard the endpoint. The breaker and the rate limiter may be keyed.
    pub policies: PolicyNames,
}

/// Reads a block of `requestHeaders`. The values are marked as sensitive.
pub(super) fn request_headers(written: &Block, findings: &mut Findings) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, setting) in written.settings() {
        let Some(text) = setting.text() else { continue };
        let added =
            header(name, text).is_some_and(|(name, value)| headers.try_insert(name, value).is_ok());
        if !added {
            let message = "a request header needs a valid name and a value of one line, and \
                           cannot frame the body";
            findings.error(&setting.location, message);
        }
    }
    headers
}

fn header(name: &str, text: &str) -> Option<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name).ok()?;
    let mut value = HeaderValue::try_from(text.trim()).ok()?;
    value.set_sensitive(true);
    (name != CONTENT_LENGTH && name != TRANSFER_ENCODING).then_some((name, value))
}
