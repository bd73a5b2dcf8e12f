//! Checks a tree of text against keys, and types its values.

use std::collections::{BTreeMap, HashMap};

use smol_str::SmolStr;

use super::advice::{self, Advisor, Step, dotted};
use super::{Block, Key, Keys, Kind, Setting, Value, find_key, leaves};
use crate::diagnostic::{Findings, Level};
use crate::read::{Node, Placeholders, relaxed};

pub(crate) struct Binder<'a> {
    pub(super) findings: &'a mut Findings,
    pub(super) placeholders: Placeholders<'a>,
    advisor: Advisor,
    /// The level of a finding that a key is not applied. With none, only likely typos are reported.
    unknown: Option<Level>,
    path: Vec<Step>,
}

impl<'a> Binder<'a> {
    pub(crate) fn new(
        placeholders: Placeholders<'a>,
        advisor: Advisor,
        findings: &'a mut Findings,
    ) -> Self {
        Self {
            findings,
            placeholders,
            advisor,
            unknown: None,
            path: Vec::new(),
        }
    }

    /// Binds the `nodes` of a top-level key. Unknown keys below it are reported at `unknown`.
    pub(crate) fn bind(
        &mut self,
        key: Key<Block>,
        nodes: &[&Node],
        unknown: Option<Level>,
    ) -> Block {
        self.unknown = unknown;
        match self
            .child(key.name, nodes, &key.untyped())
            .map(|setting| setting.value)
        {
            Some(Value::Block(block)) => block,
            _ => Block::default(),
        }
    }
}

/// Each method takes every node that was written for one key, from the earliest to the latest.
impl Binder<'_> {
    fn child(&mut self, name: &str, nodes: &[&Node], key: &Key) -> Option<Setting> {
        let keys = key.kind.keys().unwrap_or_default();
        self.path.push(Step {
            name: name.into(),
            keys,
        });
        for duplicate in nodes.iter().filter(|node| node.is_duplicate) {
            let message = format!(
                "duplicate key: `{}` is already in this block; merge the two",
                self.path()
            );
            self.findings.error(&duplicate.location, message);
        }
        let setting = nodes
            .last()
            .and_then(|latest| self.setting(nodes, latest, key));
        self.path.pop();
        setting
    }

    fn setting(&mut self, nodes: &[&Node], latest: &Node, key: &Key) -> Option<Setting> {
        let block = match key.kind {
            Kind::Unused(why) => {
                self.findings.note(
                    &nodes[0].location,
                    format!("`{}` is not applied: {why}", self.path()),
                );
                return None;
            }
            Kind::NameOrBlock(_) if latest.word().is_some() => {
                return self.scalar(nodes, &key.with_kind(Kind::Word));
            }
            Kind::Block(keys) | Kind::Group(keys) | Kind::NameOrBlock(keys) => {
                self.block(nodes, keys)
            }
            Kind::Named(keys) => self.named(nodes, keys),
            Kind::Dotted(kind) => self.dotted(nodes, kind),
            Kind::List(kind) => {
                return Some(self.list(nodes, latest, &key.with_kind(*kind)));
            }
            _ => return self.scalar(nodes, key),
        };
        if let Some(valued) = nodes
            .iter()
            .find(|node| node.word().is_some() && !matches!(key.kind, Kind::NameOrBlock(_)))
        {
            self.not_applied(
                valued,
                &format!(
                    "`{}` is not applied: it takes a block of keys, not a value",
                    self.path()
                ),
            );
            if block.0.is_empty() {
                return None;
            }
        }
        Some(Setting::new(Value::Block(block), nodes[0].location.clone()))
    }

    fn block(&mut self, nodes: &[&Node], keys: Keys) -> Block {
        let mut groups: BTreeMap<_, (&Key, Vec<_>)> = BTreeMap::new();
        for node in nodes.iter().flat_map(|node| &node.children) {
            match find_key(&node.name, keys) {
                Some(key) => groups
                    .entry(key.name)
                    .or_insert((key, Vec::new()))
                    .1
                    .push(node),
                None => self.unknown_key(node),
            }
        }
        let mut block = Block::default();
        for (key, mut nodes) in groups.into_values() {
            self.prefer_current_name(key, &mut nodes);
            let Some(setting) = self.child(key.name, &nodes, key) else {
                continue;
            };
            match (setting.value, key.kind) {
                (Value::Block(inner), Kind::Group(_)) => block.merge(inner),
                (value, _) => block.insert(*key, Setting { value, ..setting }),
            }
        }
        block
    }

    fn named(&mut self, nodes: &[&Node], keys: Keys) -> Block {
        let mut groups: BTreeMap<&SmolStr, Vec<_>> = BTreeMap::new();
        let mut by_relaxed_name = HashMap::new();
        for node in nodes.iter().flat_map(|node| &node.children) {
            // A variable cannot spell a name's case or its dashes.
            let written = *by_relaxed_name
                .entry(relaxed(&node.name).collect::<String>())
                .or_insert(&node.name);
            if !self.is_misplaced(node, keys) {
                groups
                    .entry(if node.location.is_environment() {
                        written
                    } else {
                        &node.name
                    })
                    .or_default()
                    .push(node);
            }
        }
        self.each_named(groups, &Kind::Block(keys))
    }

    fn dotted(&mut self, nodes: &[&Node], kind: &Kind) -> Block {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let children = nodes.iter().flat_map(|node| &node.children);
        let mut pending: Vec<_> = children
            .rev()
            .map(|node| (node.name.to_string(), node))
            .collect();
        while let Some((name, node)) = pending.pop() {
            if node
                .children
                .iter()
                .all(|child| child.name.parse::<usize>().is_ok())
            {
                groups.entry(name).or_default().push(node);
            } else if name.len() < 1024 {
                pending.extend(
                    node.children
                        .iter()
                        .rev()
                        .map(|child| (format!("{name}.{}", child.name), child)),
                );
            }
        }
        self.each_named(groups, kind)
    }

    fn each_named(&mut self, groups: BTreeMap<impl AsRef<str>, Vec<&Node>>, kind: &Kind) -> Block {
        let key = Key::new("", *kind, "");
        let bind = |(name, nodes): (_, Vec<_>)| {
            let name: &str = AsRef::as_ref(&name);
            Some((name.into(), self.child(name, &nodes, &key)?))
        };
        Block(groups.into_iter().filter_map(bind).collect())
    }

    /// Reports what is where a name should be, but is surely no name.
    fn is_misplaced(&mut self, node: &Node, keys: Keys) -> bool {
        let path = self.path();
        let name = &node.name;
        let advice = if name.contains(char::REPLACEMENT_CHARACTER) || name.len() > 1024 {
            self.findings.error(
                &node.location,
                "a name must be UTF-8 text of at most 1,024 bytes",
            );
            return true;
        } else if node.word().is_some() && find_key(name, keys).is_some() {
            Some(format!(
                "a name is missing, or this line is not indented enough; write `{path}.NAME.{name}`"
            ))
        } else if node
            .children
            .iter()
            .any(|child| !child.children.is_empty() && find_key(&child.name, keys).is_none())
        {
            advice::belongs_further_up(name, &self.path)
        } else {
            None
        };
        let Some(advice) = advice else { return false };
        self.not_applied(node, &format!("`{path}.{name}` is not applied: {advice}"));
        true
    }

    fn unknown_key(&mut self, node: &Node) {
        // In `{token:secret}`, the value is part of the key.
        if let Some((key, _)) = node.name.split_once([':', '=', ' ']) {
            let message = format!(
                "`{key}` under `{}` is not applied: write a colon and a space after a key",
                self.path()
            );
            let level = self.unknown.unwrap_or(Level::Warning);
            return self.findings.add(level, &node.location.hidden(), &message);
        }
        let advice = (!self.findings.is_full())
            .then(|| (self.advisor)(node, &self.path))
            .flatten();
        let Some(level) = self.unknown.or(advice.as_ref().and(Some(Level::Warning))) else {
            return;
        };
        let advice = advice
            .map(|advice| format!("; {advice}"))
            .unwrap_or_default();
        let message = format!(
            "unknown key `{}` under `{}` is not applied{advice}",
            node.name,
            self.path()
        );
        self.findings
            .add(level, &leaves::showing_if_harmless(node), &message);
    }

    pub(super) fn not_applied(&mut self, node: &Node, message: &str) {
        if let Some(level) = self.unknown {
            self.findings
                .add(level, &leaves::showing_if_harmless(node), message);
        }
    }

    pub(super) fn path(&self) -> String {
        dotted(&self.path)
    }
}
