//! Which route a path belongs to, and what the path becomes upstream.

use foldhash::HashMap;
use http::Uri;
use percent_encoding::percent_decode_str;

/// Values by path prefix. A lookup costs one probe for each segment, however many routes there are.
#[derive(Debug)]
pub(crate) struct Router<T> {
    by_prefix: HashMap<Box<str>, T>,
    longest: usize,
}

impl<T> FromIterator<(String, T)> for Router<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(routes: I) -> Self {
        let routes =
            routes.into_iter().map(|(path, value)| (path.trim_end_matches('/').into(), value));
        let by_prefix: HashMap<Box<str>, T> = routes.collect();
        Self { longest: by_prefix.keys().map(|prefix| prefix.len()).max().unwrap_or(0), by_prefix }
    }
}

impl<T> Router<T> {
    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.by_prefix.values()
    }

    /// The value of the longest prefix of whole segments, and the rest of the path.
    pub(crate) fn find<'p>(&self, path: &'p str) -> Option<(&T, &'p str)> {
        if !path.starts_with('/') {
            return None;
        }
        let is_boundary = |end: &usize| path.as_bytes().get(*end).is_none_or(|byte| *byte == b'/');
        (0..=path.len().min(self.longest)).rev().filter(is_boundary).find_map(|end| {
            let (prefix, rest) = path.split_at(end);
            Some((self.by_prefix.get(prefix)?, rest))
        })
    }
}

/// Whether some server could read a segment of `path` as `..`, and so leave the route's prefix.
/// Servers differ on encoded slashes, backslashes and `;` parameters, so every reading counts.
pub(crate) fn climbs(path: &str) -> bool {
    if !path.contains(['.', '%']) {
        return false;
    }
    let decoded: std::borrow::Cow<'_, [u8]> = percent_decode_str(path).into();
    let mut segments = decoded.split(|byte| matches!(byte, b'/' | b'\\'));
    segments.any(|segment| matches!(segment, b".." | [b'.', b'.', b';' | b'?' | b'#' | 0, ..]))
}

/// The target to ask the upstream for, where `rest` is what follows the route's prefix.
pub(crate) fn rewrite(uri: &Uri, rest: &str, upstream_path: Option<&str>) -> Option<Uri> {
    let Some(base) = upstream_path else { return uri.path_and_query().cloned().map(Uri::from) };
    let base = if rest.is_empty() { base } else { base.trim_end_matches('/') };
    let (mark, query) = uri.query().map_or(("", ""), |query| ("?", query));
    Uri::try_from([base, rest, mark, query].concat()).ok()
}
