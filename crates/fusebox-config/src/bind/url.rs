use std::fmt;

use http::Uri;
use http::uri::Authority;

/// An upstream's address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpstreamUrl {
    /// Whether the scheme is `https`.
    pub has_tls: bool,
    /// The host and port.
    pub authority: Authority,
    /// What replaces the route's prefix. With none, a request's path is passed on as it is.
    pub path: Option<String>,
    /// Whether the URL came from a placeholder or a variable, so that its path may be a secret.
    pub(super) is_indirect: bool,
}

impl UpstreamUrl {
    /// The error says what the URL must be.
    pub(super) fn parse(word: &str) -> Result<Self, &'static str> {
        const EXAMPLE: &str = "a URL such as `http://127.0.0.1:8080`";
        let uri: Uri = word.parse().map_err(|_| EXAMPLE)?;
        let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(EXAMPLE);
        };
        if !matches!(scheme, "http" | "https") {
            return Err("an `http://` or `https://` URL");
        }
        if authority.as_str().contains('@') || word.contains(['?', '#']) {
            return Err("a URL with no user name, password, query or fragment");
        }
        let has_port = authority.as_str() != authority.host();
        if authority.host().is_empty()
            || has_port && authority.port_u16().is_none_or(|port| port == 0)
        {
            return Err("a URL with a host, and a port from 1 to 65535");
        }
        // `Uri` reads no path as `/`, but the two differ: only a path replaces the route's prefix.
        let has_path = uri.path() != "/" || word.ends_with('/');
        Ok(Self {
            has_tls: scheme == "https",
            authority: authority.clone(),
            path: has_path.then(|| uri.path().into()),
            is_indirect: false,
        })
    }
}

/// Leaves out any segment of the path that could be a token, as in the URL of a webhook.
impl fmt::Display for UpstreamUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |segment: &str| {
            let has_digit = segment.bytes().any(|byte| byte.is_ascii_digit());
            !self.is_indirect && segment.len() < 20 && (segment.len() < 8 || !has_digit)
        };
        let scheme = if self.has_tls { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.authority)?;
        for segment in self.path.iter().flat_map(|path| path.split('/').skip(1)) {
            write!(f, "/{}", if is_plain(segment) { segment } else { "…" })?;
        }
        Ok(())
    }
}
