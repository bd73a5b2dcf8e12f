use smol_str::SmolStr;

use crate::Origin;

/// The deepest that keys may nest, in a file or in one dotted key.
pub(super) const MAX_DEPTH: usize = 64;

/// One key as it was written. Nodes are never merged, so siblings may have the same name.
#[derive(Debug)]
pub(crate) struct Node {
    /// For an item of a list, its index.
    pub(crate) name: SmolStr,
    pub(crate) origin: Origin,
    /// Empty for a key that has neither a value nor keys below it.
    pub(crate) text: Option<SmolStr>,
    pub(crate) children: Vec<Node>,
}

impl Node {
    /// The chain of nodes for a key such as `a.b[0]` or `a.[name.with.dots].c`. There is none for
    /// an empty key. One that nests too deep is cut short, and is then unknown like any other.
    pub(crate) fn at(
        key: &str,
        origin: &Origin,
        text: Option<SmolStr>,
        children: Vec<Self>,
    ) -> Option<Self> {
        let mut names = segments(key).take(MAX_DEPTH).collect::<Vec<_>>();
        let last = names.pop()?;
        let node = |name: &str, text, children| Self {
            name: name.into(),
            origin: origin.clone(),
            text,
            children,
        };
        let leaf = node(last, text, children);
        Some(names.into_iter().rfold(leaf, |child, name| node(name, None, vec![child])))
    }
}

fn segments(mut key: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        key = key.trim_start_matches('.');
        let (segment, rest) = match key.strip_prefix('[') {
            Some(inside) => inside.split_once(']').unwrap_or((inside, "")),
            None if key.is_empty() => return None,
            None => key.split_at(key.find(['.', '[']).unwrap_or(key.len())),
        };
        key = rest;
        Some(segment)
    })
}

/// A name as Spring compares it: without case, dashes or underscores.
pub(crate) fn relaxed(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !matches!(c, '-' | '_')).map(|c| c.to_ascii_lowercase())
}
