//! What the author of a key in the wrong place, or misspelt, must have meant.

use smol_str::SmolStr;

use crate::read::{Node, is_same_name, relaxed};
use crate::schema::{self, Key, Keys, Kind, MODULES};

/// One level of the path to a key: its name, and the keys that it has, if it is a block.
#[derive(Clone)]
pub(super) struct Step {
    pub(super) name: SmolStr,
    pub(super) keys: Keys,
}

pub(super) fn dotted(path: &[Step]) -> String {
    path.iter()
        .map(|step| &*step.name)
        .collect::<Vec<_>>()
        .join(".")
}

pub(super) fn key_for(name: &str, keys: &[&'static [Key]]) -> Option<&'static Key> {
    schema::each(keys).find(|key| key.spellings().any(|known| is_same_name(name, known)))
}

/// Why `node` is unknown at the end of `path`, and what to write in its place.
pub(super) fn for_unknown(node: &Node, path: &[Step]) -> Option<String> {
    let (here, above) = path.split_last()?;
    doubled(node, path)
        .or_else(|| belongs_further_up(&node.name, above))
        .or_else(|| belongs_further_down(node, path, here.keys))
        .or_else(|| belongs_to_another_module(node, here.keys))
        .or_else(|| nearest(&node.name, here.keys).map(|key| format!("did you mean `{key}`?")))
        .or_else(|| ends_a_dotted_name(node, path))
}

fn doubled(node: &Node, path: &[Step]) -> Option<String> {
    let is_doubled = path
        .iter()
        .any(|step| !step.keys.is_empty() && is_same_name(&step.name, &node.name));
    is_doubled.then(|| {
        format!(
            "`{}` is in the path twice; remove this one and move its keys out a level",
            node.name
        )
    })
}

pub(super) fn belongs_further_up(name: &str, above: &[Step]) -> Option<String> {
    let depth = above
        .iter()
        .rposition(|step| key_for(name, step.keys).is_some())?;
    Some(format!(
        "it is indented too far, and belongs at `{}.{name}`",
        dotted(&above[..=depth])
    ))
}

/// A policy's own key, or its name, written where `instances` or the like should have come first.
fn belongs_further_down(node: &Node, path: &[Step], keys: Keys) -> Option<String> {
    let path = dotted(path);
    let name = &node.name;
    // From the end, since a route lists its breaker first, which has keys like every other policy's.
    schema::each(keys)
        .rev()
        .filter(|key| key.name != "configs")
        .find_map(|key| match key.kind {
            Kind::Named(&Kind::Block(inner)) if key_for(name, inner).is_some() => {
                let or_default = key_for("configs", keys)
                    .map(|_| format!(" or `{path}.configs.default.{name}`"));
                Some(format!(
                    "it belongs at `{path}.{}.NAME.{name}`{}",
                    key.name,
                    or_default.unwrap_or_default()
                ))
            }
            Kind::Named(&Kind::Block(inner))
                if node
                    .children
                    .iter()
                    .any(|it| key_for(&it.name, inner).is_some()) =>
            {
                Some(format!(
                    "the `{0}` level is missing; write `{path}.{0}.{name}`",
                    key.name
                ))
            }
            Kind::Block(inner) | Kind::Group(inner) | Kind::Policy(inner)
                if node.text.is_some() && key_for(name, inner).is_some() =>
            {
                Some(format!("it belongs at `{path}.{}.{name}`", key.name))
            }
            _ => None,
        })
}

fn belongs_to_another_module(node: &Node, keys: Keys) -> Option<String> {
    key_for("baseConfig", keys)?;
    let owners = MODULES
        .iter()
        .filter(|module| key_for(&node.name, module.block).is_some());
    let owners: Vec<_> = owners
        .map(|module| format!("`{}`", module.key.name))
        .collect();
    (!owners.is_empty()).then(|| format!("it is a key only of {}", owners.join(" and ")))
}

pub(super) fn nearest(name: &str, keys: &[&'static [Key]]) -> Option<&'static str> {
    let written: String = relaxed(name).take(100).collect();
    let likeness = |key: &Key| {
        let known: String = relaxed(key.name).collect();
        let is_part = written.len() >= 5 && known.starts_with(&written);
        strsim::normalized_damerau_levenshtein(&written, &known).max(if is_part {
            0.7
        } else {
            0.0
        })
    };
    let scored = schema::each(keys).map(|key| (likeness(key), key.name));
    scored
        .filter(|(likeness, _)| *likeness >= 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

fn ends_a_dotted_name(node: &Node, path: &[Step]) -> Option<String> {
    let here = path.last()?;
    let has_keys = node
        .children
        .iter()
        .any(|child| key_for(&child.name, here.keys).is_some());
    has_keys.then(|| {
        format!(
            "a name with a dot needs brackets, as in `\"[{}.{}]\"`",
            here.name, node.name
        )
    })
}

/// A duration that was written as a block, such as `{seconds: 2}`, as it should have been.
pub(super) fn duration_from_parts(node: &Node) -> Option<String> {
    const UNITS: [(&str, &str); 6] = [
        ("days", "d"),
        ("hours", "h"),
        ("minutes", "m"),
        ("seconds", "s"),
        ("millis", "ms"),
        ("milliseconds", "ms"),
    ];
    let part = |child: &Node| {
        let (_, unit) = UNITS
            .iter()
            .find(|(name, _)| is_same_name(name, &child.name))?;
        Some(format!("{}{unit}", child.word()?.parse::<u32>().ok()?))
    };
    node.children.iter().map(part).collect()
}

/// For a top-level key that is not ours: whether it holds settings that were meant for us.
pub(super) fn for_stray(root: &Node) -> Option<(&Node, String)> {
    let holds =
        |node: &Node, is_sought: &dyn Fn(&Node) -> bool| node.children.iter().any(is_sought);
    let is_module = |node: &Node| {
        MODULES
            .iter()
            .any(|module| is_same_name(module.key.name, &node.name))
            && holds(node, &|child| {
                ["instances", "configs", "backends"].contains(&&*child.name)
            })
    };
    if is_module(root) {
        return Some((root, format!("it belongs at `resilience4j.{}`", root.name)));
    }
    if let Some(ours) = nearest(&root.name, &[schema::ROOTS]).filter(|_| !root.children.is_empty())
    {
        return holds(root, &|child| is_module(child) || child.name == "routes")
            .then(|| (root, format!("did you mean `{ours}`?")));
    }
    let indented = root
        .children
        .iter()
        .find(|it| key_for(&it.name, &[schema::ROOTS]).is_some() && holds(it, &is_module))?;
    Some((
        indented,
        "it is indented too far, and belongs at the top level".into(),
    ))
}
