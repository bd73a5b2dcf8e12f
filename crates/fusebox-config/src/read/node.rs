use smol_str::SmolStr;

use crate::location::Location;

/// The deepest that keys may nest, in a file or in one dotted key.
pub(super) const MAX_DEPTH: usize = 64;

/// The most nodes in one file. Ten thousand instances take a tenth of this.
const MAX_NODES: usize = 5_000_000;

/// One key as it was written. Nodes are never merged, so siblings may have the same name.
#[derive(Debug)]
pub(crate) struct Node {
    /// For an item of a list, its index.
    pub(crate) name: SmolStr,
    pub(crate) location: Location,
    /// Empty for a key that has neither a value nor keys below it.
    pub(crate) text: Option<SmolStr>,
    pub(crate) children: Vec<Node>,
    /// Whether the node's mapping has the very same key further up, which YAML and JSON do not allow.
    pub(crate) is_duplicate: bool,
}

impl Node {
    pub(crate) fn leaf(text: &str, location: Location) -> Self {
        Self {
            text: Some(text.into()),
            ..Self::branch(Vec::new(), location)
        }
    }

    /// A node with children. With none, it is a key whose value is empty.
    pub(crate) fn branch(children: Vec<Self>, location: Location) -> Self {
        let text = children.is_empty().then(SmolStr::default);
        Self {
            name: SmolStr::default(),
            location,
            text,
            children,
            is_duplicate: false,
        }
    }

    /// Puts the node at the end of a chain of nodes with these names. A chain that is too long is cut
    /// short, and is then an unknown key like any other.
    pub(crate) fn at<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut names: Vec<_> = names.into_iter().take(MAX_DEPTH).collect();
        let last = Self {
            name: names.pop().unwrap_or_default().into(),
            ..self
        };
        names.into_iter().rfold(last, |child, name| {
            let location = child.location.clone();
            Self {
                name: name.into(),
                ..Self::branch(vec![child], location)
            }
        })
    }

    /// The node's value, unless that is empty.
    pub(crate) fn word(&self) -> Option<&str> {
        self.text
            .as_deref()
            .map(str::trim)
            .filter(|word| !word.is_empty())
    }
}

/// Counts a file's nodes, so that its tree stays in proportion to real configuration.
#[derive(Default)]
pub(super) struct NodeCounter(usize);

impl NodeCounter {
    pub(super) fn count(&mut self, key: &str) -> Result<(), String> {
        self.0 += segments(key).take(MAX_DEPTH).count();
        if self.0 > MAX_NODES {
            return Err(format!(
                "this file has more than {MAX_NODES} keys and parts of keys"
            ));
        }
        Ok(())
    }
}

/// The names in a key such as `a.b[0]` or `a.[name.with.dots].c`.
pub(crate) fn segments(mut key: &str) -> impl Iterator<Item = &str> {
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
    name.chars()
        .filter(|character| !matches!(character, '-' | '_'))
        .map(|character| character.to_ascii_lowercase())
}

pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    relaxed(one).eq(relaxed(other))
}

/// Every node that was written for a dotted key.
pub(crate) fn find<'a>(roots: &'a [Node], key: &str) -> Vec<&'a Node> {
    let mut levels = vec![roots];
    let mut found = Vec::new();
    for name in segments(key) {
        found = levels
            .into_iter()
            .flatten()
            .filter(|node| is_same_name(&node.name, name))
            .collect();
        levels = found.iter().map(|node| &*node.children).collect();
    }
    found
}
