//! Checks the tree of text against the schema, and types its values.

mod scalar;

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::diagnostic::Findings;
use crate::read::{Node, relaxed};
use crate::schema::{self, Key, Keys, Kind};
use crate::value::{Block, Setting, Value};
use crate::{Level, Origin};

/// What is under `resilience4j` and `fusebox`, as one block. The rest of the tree is not ours.
pub(crate) fn bind(roots: &[Node], findings: &mut Findings) -> Block {
    let mut bound = Block::default();
    // Spring skips unknown keys, and applications keep their own under `resilience4j`.
    for (root, unknown) in [(schema::RESILIENCE4J, Level::Warning), (schema::FUSEBOX, Level::Error)]
    {
        let nodes: Vec<_> = roots.iter().filter(|node| is_spelling_of(&node.name, &root)).collect();
        let mut binder = Binder { findings, unknown, path: Vec::new() };
        if let Some(Setting { value: Value::Block(block), .. }) =
            binder.child(root.name, &nodes, &root.kind)
        {
            bound.merge(block);
        }
    }
    bound
}

/// The built-in values of `keys`.
pub(crate) fn defaults(keys: impl Iterator<Item = &'static Key>) -> Block {
    built_in(keys.filter_map(|key| Some((key, key.default?))))
}

/// A block of values that we chose, given as a user would write them.
pub(crate) fn built_in<'a>(values: impl Iterator<Item = (&'static Key, &'a str)>) -> Block {
    let setting = |(key, text): (&Key, _)| {
        let value = match key.kind {
            Kind::List(_) => Value::List(Vec::new()),
            kind => scalar::parse(text, &kind).unwrap_or(Value::Invalid),
        };
        (SmolStr::new_static(key.name), Setting { value, origin: Origin::default() })
    };
    Block(values.map(setting).collect())
}

fn is_spelling_of(name: &str, key: &Key) -> bool {
    [key.name].iter().chain(key.aliases).any(|known| relaxed(name).eq(relaxed(known)))
}

struct Binder<'a> {
    findings: &'a mut Findings,
    /// How much it matters that something is not applied.
    unknown: Level,
    path: Vec<SmolStr>,
}

/// Each method takes every node that was written for one key, from the earliest to the latest.
impl Binder<'_> {
    fn child(&mut self, name: &str, nodes: &[&Node], kind: &Kind) -> Option<Setting> {
        self.path.push(name.into());
        let setting = nodes.last().and_then(|latest| self.setting(nodes, latest, kind));
        self.path.pop();
        setting
    }

    fn setting(&mut self, nodes: &[&Node], latest: &Node, kind: &Kind) -> Option<Setting> {
        let has_text = latest.text.as_ref().is_some_and(|text| !text.is_empty());
        let value = match *kind {
            Kind::Policy(_) if has_text => return self.scalar(latest, &Kind::Word),
            Kind::Block(_) | Kind::Named(_) if has_text => {
                let message = format!("`{}` takes a block of keys, not a value", self.path());
                self.findings.add(self.unknown, &latest.origin, message);
                return None;
            }
            Kind::Block(keys) | Kind::Policy(keys) => Value::Block(self.block(nodes, keys)),
            Kind::Named(kind) => Value::Block(self.named(nodes, kind)),
            Kind::List(kind) => return Some(self.list(nodes, latest, kind)),
            _ => return self.scalar(latest, kind),
        };
        Some(Setting { value, origin: nodes[0].origin.clone() })
    }

    fn block(&mut self, nodes: &[&Node], keys: Keys) -> Block {
        let mut groups: BTreeMap<_, (&Key, Vec<_>)> = BTreeMap::new();
        for node in nodes.iter().flat_map(|node| &node.children) {
            match schema::each(keys).find(|key| is_spelling_of(&node.name, key)) {
                Some(key) => groups.entry(key.name).or_insert((key, Vec::new())).1.push(node),
                None => self.unknown_key(node, keys),
            }
        }
        let bind = |(key, nodes): (&Key, Vec<_>)| {
            Some((SmolStr::new_static(key.name), self.child(key.name, &nodes, &key.kind)?))
        };
        Block(groups.into_values().filter_map(bind).collect())
    }

    fn named(&mut self, nodes: &[&Node], kind: &Kind) -> Block {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in nodes.iter().flat_map(|node| &node.children) {
            groups.entry(&node.name).or_default().push(node);
        }
        let bind = |(name, nodes): (&SmolStr, Vec<_>)| {
            Some((name.clone(), self.child(name, &nodes, kind)?))
        };
        Block(groups.into_iter().filter_map(bind).collect())
    }

    /// A later source's list replaces an earlier one's.
    fn list(&mut self, nodes: &[&Node], latest: &Node, kind: &Kind) -> Setting {
        let nodes: Vec<_> =
            nodes.iter().filter(|it| it.origin.rank() == latest.origin.rank()).collect();
        let items = nodes.iter().flat_map(|node| &node.children).chain([latest]);
        let mut values = Vec::new();
        for item in items {
            let words = item.text.iter().flat_map(|text| text.split(',')).map(str::trim);
            values.extend(
                words.filter(|word| !word.is_empty()).map(|word| self.parse(word, item, kind)),
            );
        }
        Setting { value: Value::List(values), origin: nodes[0].origin.clone() }
    }

    /// An empty value leaves the key unset.
    fn scalar(&mut self, node: &Node, kind: &Kind) -> Option<Setting> {
        let Some(text) = &node.text else {
            let message =
                format!("`{}` is not applied: it takes one value, not a block", self.path());
            self.findings.add(self.unknown, &node.origin, message);
            return None;
        };
        let is_set = matches!(kind, Kind::Verbatim) || !text.trim().is_empty();
        is_set.then(|| self.parse(text, node, kind))
    }

    fn parse(&mut self, text: &str, node: &Node, kind: &Kind) -> Setting {
        let value = scalar::parse(text, kind).unwrap_or_else(|expected| {
            let message = format!("`{}` must be {expected}", self.path());
            let shown = if matches!(kind, Kind::Url) { "…" } else { text };
            self.findings.error(&node.origin, message).showing(shown);
            Value::Invalid
        });
        Setting { value, origin: node.origin.clone() }
    }

    fn unknown_key(&mut self, node: &Node, keys: Keys) {
        let written: String = relaxed(&node.name).collect();
        let likeness =
            |key: &Key| strsim::jaro_winkler(&written, &relaxed(key.name).collect::<String>());
        let nearest = schema::each(keys).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let advice = match nearest.filter(|key| likeness(key) > 0.85) {
            Some(key) => format!("; did you mean `{}`?", key.name),
            None => String::new(),
        };
        let message = format!("unknown key `{}` under `{}`{advice}", node.name, self.path());
        self.findings.add(self.unknown, &node.origin, message);
    }

    fn path(&self) -> String {
        self.path.join(".")
    }
}
