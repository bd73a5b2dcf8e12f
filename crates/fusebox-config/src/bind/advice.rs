//! Advice on misplaced and misspelt keys that holds for any schema.

use smol_str::SmolStr;

use super::{Key, Keys, each_key, find_key};
use crate::read::{Node, is_same_name, relaxed};

/// Says why a node is unknown at the end of a path, and what to write in its place.
pub(crate) type Advisor = fn(&Node, &[Step]) -> Option<String>;

/// One level of the path to a key: its name, and the keys that it has, if it is a block.
#[derive(Clone)]
pub(crate) struct Step {
    pub(super) name: SmolStr,
    pub(crate) keys: Keys,
}

pub(crate) fn dotted(path: &[Step]) -> String {
    path.iter()
        .map(|step| &*step.name)
        .collect::<Vec<_>>()
        .join(".")
}

pub(crate) fn doubled(node: &Node, path: &[Step]) -> Option<String> {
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

pub(crate) fn belongs_further_up(name: &str, above: &[Step]) -> Option<String> {
    let depth = above
        .iter()
        .rposition(|step| find_key(name, step.keys).is_some())?;
    Some(format!(
        "it is indented too far, and belongs at `{}.{name}`",
        dotted(&above[..=depth])
    ))
}

/// The key whose name is most like `name`, if any is close.
pub(crate) fn nearest(name: &str, keys: &[&'static [Key]]) -> Option<&'static str> {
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
    let scored = each_key(keys).map(|key| (likeness(key), key.name));
    scored
        .filter(|(likeness, _)| *likeness >= 0.7)
        .max_by(|(one, _), (other, _)| one.total_cmp(other))
        .map(|(_, name)| name)
}

pub(crate) fn ends_a_dotted_name(node: &Node, path: &[Step]) -> Option<String> {
    let here = path.last()?;
    let has_keys = node
        .children
        .iter()
        .any(|child| find_key(&child.name, here.keys).is_some());
    has_keys.then(|| {
        format!(
            "a name with a dot needs brackets, as in `\"[{}.{}]\"`",
            here.name, node.name
        )
    })
}

/// Turns a duration that was written as a block, such as `{seconds: 2}`, into its text form.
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
