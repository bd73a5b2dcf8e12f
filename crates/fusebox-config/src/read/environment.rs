//! Overrides from the environment, named as in Spring: `RESILIENCE4J_RETRY_INSTANCES_A_MAXATTEMPTS`.

use std::collections::BTreeMap;

use super::{Node, json, segments};
use crate::diagnostic::Findings;
use crate::location::{Location, Source};

pub(crate) type Variables = BTreeMap<String, String>;

/// A longer name is no override, and trying each way to split it would take too long.
const MAX_WORDS: usize = 24;

/// What the words of a variable's name stand for.
pub(crate) enum Meaning {
    /// The key at this path.
    Key(Vec<String>),
    /// No key, though the variable was surely meant as one.
    Misspelt,
    /// Something else: a file may use it in a placeholder, and Kubernetes makes up names such as
    /// `FUSEBOX_PORT`.
    Unrelated,
}

/// Makes a node of each variable that names a key. The nodes take `rank` and the rank after it.
pub(crate) fn read(
    variables: &Variables,
    rank: usize,
    meaning: fn(&[&str]) -> Meaning,
    findings: &mut Findings,
) -> Vec<Node> {
    let mut nodes = Vec::new();
    let mut from_json = Vec::new();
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
            // This variable outranks the others.
            let source = Source {
                rank: (rank + 1, 0),
                ..source
            };
            match json::read(value, &source) {
                Ok(documents) => from_json.extend(documents.into_iter().flatten()),
                Err((location, why)) => findings.error(&location, why),
            }
        } else if name.contains('.') {
            nodes.push(Node::leaf(value, Location::of(&source)).at(segments(name)));
        } else {
            match meaning(&words) {
                Meaning::Key(path) => {
                    let leaf = Node::leaf(value, Location::of(&source));
                    nodes.push(leaf.at(path.iter().map(String::as_str)));
                }
                Meaning::Misspelt => findings.warning(
                    &Location::of(&source),
                    "this variable names no key, and is not applied",
                ),
                Meaning::Unrelated => {}
            }
        }
    }
    nodes.append(&mut from_json);
    nodes
}
