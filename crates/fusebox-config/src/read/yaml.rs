//! YAML, with its aliases and merge keys expanded. Every scalar stays the text that was written.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};
use smol_str::{SmolStr, ToSmolStr};

use super::node::{MAX_DEPTH, NodeCounter};
use super::{Document, Node, ReadError, broken_line, segments};
use crate::location::{Location, Source};

/// Of a file with its aliases expanded, in bytes of text plus [`NODE_WEIGHT`] for each value.
const MAX_WEIGHT: usize = 64 * 1024 * 1024;
const NODE_WEIGHT: usize = 48;

/// A file under `src/main/resources` may hold `version: @project.version@`, which is not YAML until
/// Maven has filled it in. So the parser sees this noncharacter in place of each `@`.
const MASKED_AT: &str = "\u{fdd0}";

/// A value before its aliases are expanded, with the size that it will have afterwards.
struct Yaml {
    shape: Shape,
    start: Marker,
    weight: usize,
    height: usize,
}

enum Shape {
    Scalar(SmolStr),
    Sequence(Vec<Rc<Yaml>>),
    Mapping(Vec<Entry>),
}

type Entry = (Rc<Yaml>, Rc<Yaml>);

/// Where reading stopped, and why.
type ParseError = (Marker, String);

pub(super) fn read(text: &str, file: &Source) -> Result<Vec<Document>, ReadError> {
    let masked = text.replace('@', MASKED_AT);
    let mut reader = Reader {
        events: Parser::new_from_str(&masked),
        anchors: HashMap::new(),
        weight: 0,
    };
    let documents = reader
        .documents()
        .map_err(|(at, why)| (broken_line(text, ':', file, at.line()), why))?;
    let mut counter = NodeCounter::default();
    let nodes = |(index, document): (usize, &Rc<Yaml>)| {
        children(document, &file.document(index), &mut counter)
    };
    documents
        .iter()
        .enumerate()
        .map(nodes)
        .collect::<Result<_, _>>()
        .map_err(|why| (Location::of(file), why))
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<Yaml>>,
    weight: usize,
}

impl Reader<'_> {
    fn documents(&mut self) -> Result<Vec<Rc<Yaml>>, ParseError> {
        let documents = self.values(0)?;
        match documents
            .iter()
            .find(|document| matches!(&document.shape, Shape::Scalar(text) if !text.is_empty()))
        {
            Some(text) => Err((
                text.start,
                "expected `key: value` lines, but found plain text".into(),
            )),
            None => Ok(documents),
        }
    }

    /// The values up to the end of the current collection, or of the stream.
    fn values(&mut self, depth: usize) -> Result<Vec<Rc<Yaml>>, ParseError> {
        let mut values = Vec::new();
        while let Some(next) = self.events.next() {
            let (event, span) =
                next.map_err(|error| (*error.marker(), format!("invalid YAML: {}", error.info())))?;
            let too_deep = || {
                (
                    span.start,
                    format!("values nest more than {MAX_DEPTH} deep"),
                )
            };
            let (shape, anchor) = match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::Alias { anchor_id, .. } => {
                    let endless = || (span.start, "this alias is inside its own anchor".into());
                    let value = self.anchors.get(&anchor_id).ok_or_else(endless)?.clone();
                    if depth + value.height > MAX_DEPTH {
                        return Err(too_deep());
                    }
                    self.weigh(value.weight, span.start)?;
                    values.push(value);
                    continue;
                }
                _ if depth > MAX_DEPTH => return Err(too_deep()),
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    ..
                } => {
                    let text = match (style, &*value) {
                        (ScalarStyle::Plain { .. }, "~" | "null" | "Null" | "NULL") => "".into(),
                        (_, text) if text.is_ascii() => text.into(),
                        (_, text) => text.replace(MASKED_AT, "@").into(),
                    };
                    (Shape::Scalar(text), anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => {
                    (Shape::Sequence(self.values(depth + 1)?), anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => {
                    let values = self.values(depth + 1)?;
                    let pairs = values
                        .as_chunks()
                        .0
                        .iter()
                        .map(|[key, value]| (as_key(key), value.clone()));
                    (Shape::Mapping(pairs.collect()), anchor_id)
                }
                _ => continue,
            };
            self.weigh(shape.own_weight(), span.start)?;
            let value = Rc::new(Yaml::new(shape, span.start));
            if anchor != 0 {
                self.anchors.insert(anchor, value.clone());
            }
            values.push(value);
        }
        Ok(values)
    }

    fn weigh(&mut self, weight: usize, at: Marker) -> Result<(), ParseError> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT {
            return Err((
                at,
                "with its aliases expanded, this file is too large to read".into(),
            ));
        }
        Ok(())
    }
}

impl Shape {
    fn own_weight(&self) -> usize {
        NODE_WEIGHT
            + if let Self::Scalar(text) = self {
                text.len()
            } else {
                0
            }
    }
}

impl Yaml {
    fn new(shape: Shape, start: Marker) -> Self {
        let parts: Vec<_> = match &shape {
            Shape::Scalar(_) => Vec::new(),
            Shape::Sequence(items) => items.iter().collect(),
            Shape::Mapping(entries) => entries
                .iter()
                .flat_map(|(key, value)| [key, value])
                .collect(),
        };
        let weight = shape.own_weight() + parts.iter().map(|part| part.weight).sum::<usize>();
        let height = parts.iter().map(|part| part.height + 1).max().unwrap_or(0);
        Self {
            shape,
            start,
            weight,
            height,
        }
    }

    fn as_text(&self) -> Option<&SmolStr> {
        if let Shape::Scalar(text) = &self.shape {
            Some(text)
        } else {
            None
        }
    }

    /// A mapping's own entries, then those that its merge keys bring and that it lacks.
    fn entries(&self) -> Vec<&Entry> {
        let own = match &self.shape {
            Shape::Scalar(_) => return Vec::new(),
            Shape::Sequence(mappings) => return merge(Vec::new(), mappings.iter()),
            Shape::Mapping(entries) => entries.iter(),
        };
        let (merges, own): (Vec<_>, _) =
            own.partition(|(key, _)| key.as_text().is_some_and(|name| name == "<<"));
        merge(own, merges.into_iter().map(|(_, value)| value))
    }
}

/// Spring reads `[a.b]:` as a name in brackets, though to YAML it is a list. Any other collection
/// gets a name that is reported if it is among our keys.
fn as_key(key: &Rc<Yaml>) -> Rc<Yaml> {
    let name = match &key.shape {
        Shape::Scalar(_) => return key.clone(),
        Shape::Sequence(items) if items.len() == 1 => {
            items[0].as_text().map(|name| format!("[{name}]"))
        }
        _ => None,
    };
    let name = name.unwrap_or(char::REPLACEMENT_CHARACTER.into());
    Rc::new(Yaml::new(Shape::Scalar(name.into()), key.start))
}

fn merge<'a>(mut own: Vec<&'a Entry>, from: impl Iterator<Item = &'a Rc<Yaml>>) -> Vec<&'a Entry> {
    let mut present: HashSet<_> = own.iter().map(|(key, _)| key.as_text()).collect();
    own.extend(
        from.flat_map(|mapping| mapping.entries())
            .filter(|(key, _)| present.insert(key.as_text())),
    );
    own
}

fn children(
    parent: &Yaml,
    source: &Arc<Source>,
    counter: &mut NodeCounter,
) -> Result<Vec<Node>, String> {
    let mut node = |key: &str, lead: &str, start: Marker, value: &Yaml, is_duplicate| {
        counter.count(key)?;
        let location = Location::new(source, start.line(), " ".repeat(start.col().min(80)) + lead);
        let node = match value.as_text() {
            Some(text) => Node::leaf(text, location),
            None => Node::branch(children(value, source, counter)?, location),
        };
        Ok(Node {
            is_duplicate,
            ..node
        }
        .at(segments(key)))
    };
    if let Shape::Sequence(items) = &parent.shape {
        let items = items.iter().enumerate();
        return items
            .map(|(index, item)| node(&index.to_smolstr(), "- ", item.start, item, false))
            .collect();
    }
    let mut seen = HashSet::new();
    let entries = parent
        .entries()
        .into_iter()
        .filter_map(|(key, value)| Some((key.as_text()?, key.start, value)));
    entries
        .map(|(key, start, value)| node(key, &format!("{key}: "), start, value, !seen.insert(key)))
        .collect()
}
