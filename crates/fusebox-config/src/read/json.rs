//! JSON with comments: an array is Sentinel's list of degrade rules, and an object is read as YAML is.

use std::collections::HashSet;
use std::sync::Arc;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::node::{MAX_DEPTH, NodeCounter};
use super::{Document, Node, ReadError, broken_line, segments};
use crate::location::{Location, Source};

/// Where Sentinel's rules are put in the tree. No key that a user writes has this name.
pub(crate) const SENTINEL_ROOT: &str = "[sentinel]";

pub(super) fn read(text: &str, file: &Source) -> Result<Vec<Document>, ReadError> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default()).map_err(
        |error| {
            (
                broken_line(text, ':', file, error.line_display()),
                format!("invalid JSON: {}", error.kind()),
            )
        },
    )?;
    let Some(value) = parsed.value else {
        return Ok(Vec::new());
    };
    let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut reader = Reader {
        source: file.document(0),
        line_ends,
        counter: NodeCounter::default(),
    };
    let root = reader.node(&value, Location::of(file), 0)?;
    match value {
        Value::Array(_) => Ok(vec![vec![root.at([SENTINEL_ROOT])]]),
        Value::Object(_) => Ok(vec![root.children]),
        _ => Err((
            Location::of(file),
            "expected a list of Sentinel's degrade rules, or an object".into(),
        )),
    }
}

struct Reader {
    source: Arc<Source>,
    line_ends: Vec<usize>,
    counter: NodeCounter,
}

impl Reader {
    fn node(
        &mut self,
        value: &Value<'_>,
        location: Location,
        depth: usize,
    ) -> Result<Node, ReadError> {
        if depth > MAX_DEPTH {
            return Err((location, format!("values nest more than {MAX_DEPTH} deep")));
        }
        let mut children = Vec::new();
        match value {
            Value::StringLit(string) => return Ok(Node::leaf(&string.value, location)),
            Value::NumberLit(number) => return Ok(Node::leaf(number.value, location)),
            Value::BooleanLit(flag) => return Ok(Node::leaf(&flag.value.to_string(), location)),
            Value::NullKeyword(_) => {}
            Value::Array(array) => {
                for (index, item) in array.elements.iter().enumerate() {
                    children.push(self.child(&index.to_string(), "", item.start(), item, depth)?);
                }
            }
            Value::Object(object) => {
                let mut seen = HashSet::new();
                for property in &object.properties {
                    let key = property.name.as_str();
                    let lead = format!("{:?}: ", property.name.as_str());
                    let child = self.child(key, &lead, property.start(), &property.value, depth)?;
                    children.push(Node {
                        is_duplicate: !seen.insert(key),
                        ..child
                    });
                }
            }
        }
        Ok(Node::branch(children, location))
    }

    fn child(
        &mut self,
        key: &str,
        lead: &str,
        offset: usize,
        value: &Value<'_>,
        depth: usize,
    ) -> Result<Node, ReadError> {
        let location = Location::new(
            &self.source,
            self.line_ends.partition_point(|end| *end < offset) + 1,
            lead,
        );
        self.counter
            .count(key)
            .map_err(|why| (location.clone(), why))?;
        Ok(self.node(value, location, depth + 1)?.at(segments(key)))
    }
}
