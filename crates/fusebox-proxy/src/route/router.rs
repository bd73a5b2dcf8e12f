//! Which route a request belongs to.

use foldhash::HashMap;
use http::uri::Authority;
use percent_encoding::percent_decode_str;

/// The longest name that DNS allows, and a port.
const MAX_HOST_BYTES: usize = 260;

/// Values by host and path prefix. A lookup costs one probe for each label and each segment, however
/// many routes there are.
#[derive(Debug)]
pub(crate) struct Router<T> {
    /// `*.example.com` is stored as `.example.com`.
    by_host: HashMap<Box<str>, Prefixes<T>>,
    for_any_host: Prefixes<T>,
}

#[derive(Debug)]
struct Prefixes<T> {
    values: HashMap<Box<str>, T>,
    longest: usize,
}

impl<T> Default for Router<T> {
    fn default() -> Self {
        Self {
            by_host: HashMap::default(),
            for_any_host: Prefixes::default(),
        }
    }
}

impl<T> Default for Prefixes<T> {
    fn default() -> Self {
        Self {
            values: HashMap::default(),
            longest: 0,
        }
    }
}

impl<T: Clone> Router<T> {
    pub(crate) fn insert(&mut self, hosts: &[String], path: &str, value: &T) {
        if hosts.is_empty() {
            self.for_any_host.insert(path, value.clone());
        }
        for host in hosts {
            self.by_host
                .entry(host.trim_start_matches('*').into())
                .or_default()
                .insert(path, value.clone());
        }
    }

    /// Returns the value of the most exact host that has a match, and of its longest prefix.
    pub(crate) fn find<'h>(
        &self,
        host: impl FnOnce() -> Option<&'h str>,
        path: &str,
    ) -> Option<&T> {
        let by_host = || {
            let authority = host()?
                .parse::<Authority>()
                .ok()
                .filter(|authority| authority.as_str().len() <= MAX_HOST_BYTES)?;
            let name = authority.host().trim_end_matches('.').to_ascii_lowercase();
            let mut starts = [0]
                .into_iter()
                .chain(name.match_indices('.').map(|(dot, _)| dot));
            starts.find_map(|start| self.by_host.get(&name[start..])?.find(path))
        };
        (!self.by_host.is_empty())
            .then(by_host)
            .flatten()
            .or_else(|| self.for_any_host.find(path))
    }
}

impl<T> Prefixes<T> {
    fn insert(&mut self, path: &str, value: T) {
        let prefix = path.trim_end_matches('/');
        self.longest = self.longest.max(prefix.len());
        self.values.insert(prefix.into(), value);
    }

    fn find(&self, path: &str) -> Option<&T> {
        if !path.starts_with('/') {
            return None;
        }
        let is_boundary = |end: &usize| path.as_bytes().get(*end).is_none_or(|byte| *byte == b'/');
        let mut ends = (0..=path.len().min(self.longest)).rev().filter(is_boundary);
        ends.find_map(|end| self.values.get(&path[..end]))
    }
}

/// Whether some server could read a segment of `path` as `..`, and so leave the route's prefix.
/// Servers differ on encoded slashes, backslashes and `;` parameters, so every reading counts.
pub(crate) fn has_parent_segment(path: &str) -> bool {
    if !path.contains(['.', '%']) {
        return false;
    }
    let decoded: std::borrow::Cow<'_, [u8]> = percent_decode_str(path).into();
    let mut segments = decoded.split(|byte| matches!(byte, b'/' | b'\\'));
    segments.any(|segment| matches!(segment, b".." | [b'.', b'.', b';' | b'?' | b'#' | 0, ..]))
}
