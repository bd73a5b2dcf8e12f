//! Overrides from the environment, named as in Spring: `RESILIENCE4J_RETRY_INSTANCES_A_MAXATTEMPTS`.

use std::collections::BTreeMap;

use super::{Node, is_same_name, json, segments};
use crate::Origin;
use crate::diagnostic::Findings;
use crate::origin::Source;
use crate::schema::{self, Kind, hystrix};

pub(crate) type Variables = BTreeMap<String, String>;

/// A longer name is no override, and trying each way to split it would take too long.
const MAX_WORDS: usize = 24;

/// The variables that name a key. Others are ignored: a file may use them in placeholders, and
/// Kubernetes makes up names such as `FUSEBOX_PORT`. They take `rank` and the rank after it.
pub(crate) fn read(variables: &Variables, rank: usize, findings: &mut Findings) -> Vec<Node> {
    let mut nodes = Vec::new();
    let mut whole = Vec::new();
    for (name, value) in variables {
        let lower = name.to_ascii_lowercase();
        let words: Vec<_> = lower
            .split('_')
            .filter(|word| !word.is_empty())
            .take(MAX_WORDS)
            .collect();
        let source = Source {
            is_environment: true,
            ..Source::new(format!("${name}").as_ref(), rank)
        };
        if name == "SPRING_APPLICATION_JSON" {
            // It outranks the other variables.
            match json::read(
                value,
                &Source {
                    rank: (rank + 1, 0),
                    ..source
                },
            ) {
                Ok(documents) => whole.extend(documents.into_iter().flatten()),
                Err((origin, why)) => findings.error(&origin, why),
            }
        } else if name.contains('.') {
            nodes.push(Node::leaf(value, Origin::of(&source)).at(segments(name)));
        } else if let Some(path) = path(&words, &Kind::Block(&[schema::ROOTS, &[hystrix::ROOT]])) {
            nodes.push(Node::leaf(value, Origin::of(&source)).at(path.iter().map(String::as_str)));
        } else if let [
            "resilience4j" | "fusebox",
            ..,
            "configs" | "instances" | "backends",
        ] = &words[..words.len().min(3)]
        {
            findings.warning(
                &Origin::of(&source),
                "this variable names no key, and is not applied",
            );
        }
    }
    nodes.append(&mut whole);
    nodes
}

/// The names that `words` spell out below `kind`. An underscore may stand for a dot or for a dash.
fn path(words: &[&str], kind: &Kind) -> Option<Vec<String>> {
    let then = |name: String, rest, kind| Some([vec![name], path(rest, kind)?].concat());
    let mut splits = (1..=words.len()).map(|count| words.split_at(count));
    match kind {
        Kind::Policy(_) if words.is_empty() => Some(Vec::new()),
        Kind::Block(keys) | Kind::Group(keys) | Kind::Policy(keys) => {
            splits.find_map(|(name, rest)| {
                let name = name.concat();
                let key = schema::each(keys)
                    .find(|key| key.spellings().any(|it| is_same_name(it, &name)))?;
                then(name, rest, &key.kind)
            })
        }
        Kind::Named(kind) => splits.find_map(|(name, rest)| then(name.join("-"), rest, kind)),
        Kind::List(_) if matches!(words, [index] if index.parse::<u32>().is_ok()) => {
            Some(vec![words.concat()])
        }
        Kind::Dotted(_) | Kind::Unused(_) => None,
        _ => words.is_empty().then(Vec::new),
    }
}
