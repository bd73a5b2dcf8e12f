use smol_str::SmolStr;

use crate::Origin;

/// The deepest that keys may nest, in a file or in one dotted key.
pub(super) const MAX_DEPTH: usize = 64;

/// The most nodes in one file. Ten thousand instances take a tenth of this.
const MAX_NODES: usize = 5_000_000;

/// One key as it was written. Nodes are never merged, so siblings may have the same name.
#[derive(Debug)]
pub(crate) struct Node {
    /// For an item of a list, its index.
    pub(crate) name: SmolStr,
    pub(crate) origin: Origin,
    /// Empty for a key that has neither a value nor keys below it.
    pub(crate) text: Option<SmolStr>,
    pub(crate) children: Vec<Node>,
    /// Whether its mapping has the very same key further up, which YAML and JSON do not allow.
    pub(crate) is_duplicate: bool,
}

impl Node {
    pub(crate) fn leaf(text: &str, origin: Origin) -> Self {
        Self {
            text: Some(text.into()),
            ..Self::branch(Vec::new(), origin)
        }
    }

    /// With no children, it is a key whose value is empty.
    pub(crate) fn branch(children: Vec<Self>, origin: Origin) -> Self {
        let text = children.is_empty().then(SmolStr::default);
        Self {
            name: SmolStr::default(),
            origin,
            text,
            children,
            is_duplicate: false,
        }
    }

    /// Puts it at the end of a chain of nodes with these names. A chain that is too long is cut
    /// short, and is then an unknown key like any other.
    pub(crate) fn at<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut names: Vec<_> = names.into_iter().take(MAX_DEPTH).collect();
        let last = Self {
            name: names.pop().unwrap_or_default().into(),
            ..self
        };
        names.into_iter().rfold(last, |child, name| {
            let origin = child.origin.clone();
            Self {
                name: name.into(),
                ..Self::branch(vec![child], origin)
            }
        })
    }

    /// Its value, unless that is empty.
    pub(crate) fn word(&self) -> Option<&str> {
        self.text
            .as_deref()
            .map(str::trim)
            .filter(|word| !word.is_empty())
    }
}

/// Counts a file's nodes, so that its tree stays in proportion to real configuration.
#[derive(Default)]
pub(super) struct Census(usize);

impl Census {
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
        .filter(|c| !matches!(c, '-' | '_'))
        .map(|c| c.to_ascii_lowercase())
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
