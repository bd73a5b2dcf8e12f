//! Finds the key that an environment variable names.

use super::{Keys, Kind, find_key};

/// The path of names that a variable's `words` spell out below `roots`, if they spell a key.
pub(crate) fn path_of_variable(words: &[&str], roots: Keys) -> Option<Vec<String>> {
    path(words, Kind::Block(roots))
}

/// An underscore may stand for a dot or for a dash, so this tries each way to split the words.
fn path(words: &[&str], kind: Kind) -> Option<Vec<String>> {
    let then = |name: String, rest, kind| Some([vec![name], path(rest, kind)?].concat());
    let mut splits = (1..=words.len()).map(|count| words.split_at(count));
    match kind {
        Kind::NameOrBlock(_) if words.is_empty() => Some(Vec::new()),
        Kind::Block(keys) | Kind::Group(keys) | Kind::NameOrBlock(keys) => {
            splits.find_map(|(name, rest)| {
                let name = name.concat();
                let key = find_key(&name, keys)?;
                then(name, rest, key.kind)
            })
        }
        Kind::Named(keys) => {
            splits.find_map(|(name, rest)| then(name.join("-"), rest, Kind::Block(keys)))
        }
        Kind::List(_) if matches!(words, [index] if index.parse::<u32>().is_ok()) => {
            Some(vec![words.concat()])
        }
        Kind::Dotted(_) | Kind::Unused(_) => None,
        _ => words.is_empty().then(Vec::new),
    }
}
