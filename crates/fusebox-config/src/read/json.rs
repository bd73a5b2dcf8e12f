//! JSON with comments: an array is Sentinel's list of degrade rules, and an object is read as YAML is.

use std::collections::HashSet;
use std::sync::Arc;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::node::{Census, MAX_DEPTH};
use super::{Document, Node, Stop, broken_line, segments};
use crate::Origin;
use crate::origin::Source;

/// Where Sentinel's rules are put in the tree. No key that a user writes has this name.
pub(crate) const SENTINEL_ROOT: &str = "[sentinel]";

pub(super) fn read(text: &str, file: &Source) -> Result<Vec<Document>, Stop> {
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
        census: Census::default(),
    };
    let root = reader.node(&value, Origin::of(file), 0)?;
    match value {
        Value::Array(_) => Ok(vec![vec![root.at([SENTINEL_ROOT])]]),
        Value::Object(_) => Ok(vec![root.children]),
        _ => Err((
            Origin::of(file),
            "expected a list of Sentinel's degrade rules, or an object".into(),
        )),
    }
}

struct Reader {
    source: Arc<Source>,
    line_ends: Vec<usize>,
    census: Census,
}

impl Reader {
    fn node(&mut self, value: &Value<'_>, origin: Origin, depth: usize) -> Result<Node, Stop> {
        if depth > MAX_DEPTH {
            return Err((origin, format!("values nest more than {MAX_DEPTH} deep")));
        }
        let mut children = Vec::new();
        match value {
            Value::StringLit(string) => return Ok(Node::leaf(&string.value, origin)),
            Value::NumberLit(number) => return Ok(Node::leaf(number.value, origin)),
            Value::BooleanLit(flag) => return Ok(Node::leaf(&flag.value.to_string(), origin)),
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
        Ok(Node::branch(children, origin))
    }

    fn child(
        &mut self,
        key: &str,
        lead: &str,
        offset: usize,
        value: &Value<'_>,
        depth: usize,
    ) -> Result<Node, Stop> {
        let origin = Origin::new(
            &self.source,
            self.line_ends.partition_point(|end| *end < offset) + 1,
            lead,
        );
        self.census
            .count(key)
            .map_err(|why| (origin.clone(), why))?;
        Ok(self.node(value, origin, depth + 1)?.at(segments(key)))
    }
}
