//! Checks the tree of text against the schema, and types its values.

mod advice;
mod placeholders;
mod scalar;
mod values;

use std::collections::{BTreeMap, HashMap};

use smol_str::SmolStr;

pub(crate) use placeholders::Placeholders;
pub(crate) use scalar::flag;

use self::advice::{Step, dotted, key_for};
use crate::diagnostic::Findings;
use crate::read::environment::Variables;
use crate::read::{Node, SENTINEL_ROOT, find, relaxed};
use crate::schema::{self, Key, Keys, Kind, breaker, hystrix, key};
use crate::value::{Block, Setting, Value};
use crate::{Level, Origin};

/// The parts of the tree that are ours. The rest is left alone.
#[derive(Debug, Default)]
pub(crate) struct Bound {
    /// What is under `resilience4j` and `fusebox`, as one block.
    pub(crate) root: Block,
    pub(crate) hystrix_commands: Block,
    pub(crate) hystrix_thread_pools: Block,
    /// Each file's list of rules, in order.
    pub(crate) sentinel_rules: Vec<Block>,
}

pub(crate) fn bind(roots: &[Node], variables: &Variables, findings: &mut Findings) -> Bound {
    for root in roots
        .iter()
        .filter(|root| key_for(&root.name, &[schema::ROOTS]).is_none())
    {
        if let Some((stray, advice)) = advice::for_stray(root) {
            findings.warning(
                &stray.origin,
                format!("`{}` is not applied: {advice}", stray.name),
            );
        }
    }
    let mut binder = Binder {
        findings,
        placeholders: Placeholders::new(vec![roots], variables),
        unknown: None,
        path: Vec::new(),
    };
    let mut bind = |key: &Key, nodes: &[&Node], unknown| {
        binder.unknown = unknown;
        match binder.child(key.name, nodes, key) {
            Some(Setting {
                value: Value::Block(block),
                ..
            }) => block,
            _ => Block::default(),
        }
    };
    // Spring skips unknown keys, and applications keep their own among them.
    let [mut root, hystrix_commands, hystrix_thread_pools] = [
        schema::RESILIENCE4J,
        hystrix::COMMANDS,
        hystrix::THREAD_POOLS,
    ]
    .map(|key| bind(&key, &find(roots, key.name), Some(Level::Warning)));
    root.merge(bind(
        &schema::FUSEBOX,
        &find(roots, schema::FUSEBOX.name),
        Some(Level::Error),
    ));
    // Sentinel's dashboard adds fields of its own.
    let list = key(
        "rules",
        Kind::Named(&Kind::Block(breaker::DEGRADE_RULE)),
        "",
    );
    let lists = roots.iter().filter(|root| root.name == SENTINEL_ROOT);
    let sentinel_rules = lists.map(|rules| bind(&list, &[rules], None)).collect();
    Bound {
        root,
        hystrix_commands,
        hystrix_thread_pools,
        sentinel_rules,
    }
}

/// The built-in values of `keys`.
pub(crate) fn defaults(keys: &[&'static [Key]]) -> Block {
    built_in(
        keys,
        &schema::each(keys)
            .filter_map(|key| Some((key.name, key.default?)))
            .collect::<Vec<_>>(),
    )
}

/// `written`, with the built-in values of the `keys` that it lacks.
pub(crate) fn with_defaults(written: &Block, keys: &[&'static [Key]]) -> Block {
    let mut block = written.clone();
    block.inherit(&defaults(keys));
    block
}

/// A block of values that we chose, given as a user would write them.
pub(crate) fn built_in(keys: &[&'static [Key]], values: &[(&'static str, &str)]) -> Block {
    let setting = |(name, text): &(&'static str, &str)| {
        let value = match schema::each(keys).find(|key| key.name == *name)?.kind {
            Kind::List(_) => Value::List([].into()),
            kind => scalar::parse(text, &kind).ok()?,
        };
        Some((
            SmolStr::new_static(name),
            Setting::new(value, Origin::default()),
        ))
    };
    Block(values.iter().filter_map(setting).collect())
}

struct Binder<'a> {
    findings: &'a mut Findings,
    placeholders: Placeholders<'a>,
    /// How much it matters that something is not applied. With none, only a likely typo is reported.
    unknown: Option<Level>,
    path: Vec<Step>,
}

/// Each method takes every node that was written for one key, from the earliest to the latest.
impl Binder<'_> {
    fn child(&mut self, name: &str, nodes: &[&Node], key: &Key) -> Option<Setting> {
        let keys = if let Kind::Block(keys) | Kind::Group(keys) | Kind::Policy(keys) = key.kind {
            keys
        } else {
            &[]
        };
        self.path.push(Step {
            name: name.into(),
            keys,
        });
        for duplicate in nodes.iter().filter(|node| node.is_duplicate) {
            let message = format!(
                "duplicate key: `{}` is already in this block; merge the two",
                self.path()
            );
            self.findings.error(&duplicate.origin, message);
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
                    &nodes[0].origin,
                    format!("`{}` is not applied: {why}", self.path()),
                );
                return None;
            }
            Kind::Policy(_) if latest.word().is_some() => {
                return self.scalar(
                    nodes,
                    &Key {
                        kind: Kind::Word,
                        ..*key
                    },
                );
            }
            Kind::Block(keys) | Kind::Group(keys) | Kind::Policy(keys) => self.block(nodes, keys),
            Kind::Named(kind) => self.named(nodes, kind),
            Kind::Dotted(kind) => self.dotted(nodes, kind),
            Kind::List(kind) => {
                return Some(self.list(
                    nodes,
                    latest,
                    &Key {
                        kind: *kind,
                        ..*key
                    },
                ));
            }
            _ => return self.scalar(nodes, key),
        };
        if let Some(valued) = nodes
            .iter()
            .find(|node| node.word().is_some() && !matches!(key.kind, Kind::Policy(_)))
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
        Some(Setting::new(Value::Block(block), nodes[0].origin.clone()))
    }

    fn block(&mut self, nodes: &[&Node], keys: Keys) -> Block {
        let mut groups: BTreeMap<_, (&Key, Vec<_>)> = BTreeMap::new();
        for node in nodes.iter().flat_map(|node| &node.children) {
            match key_for(&node.name, keys) {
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
            self.prefer_todays_name(key, &mut nodes);
            match (self.child(key.name, &nodes, key), key.kind) {
                (
                    Some(Setting {
                        value: Value::Block(inner),
                        ..
                    }),
                    Kind::Group(_),
                ) => block.merge(inner),
                (setting, _) => block
                    .0
                    .extend(setting.map(|it| (SmolStr::new_static(key.name), it))),
            }
        }
        block
    }

    fn named(&mut self, nodes: &[&Node], kind: &Kind) -> Block {
        let mut groups: BTreeMap<&SmolStr, Vec<_>> = BTreeMap::new();
        let mut by_relaxed_name = HashMap::new();
        for node in nodes.iter().flat_map(|node| &node.children) {
            // A variable cannot spell a name's case or its dashes.
            let written = *by_relaxed_name
                .entry(relaxed(&node.name).collect::<String>())
                .or_insert(&node.name);
            if !self.is_misplaced(node, kind) {
                groups
                    .entry(if node.origin.is_environment() {
                        written
                    } else {
                        &node.name
                    })
                    .or_default()
                    .push(node);
            }
        }
        self.each_named(groups, kind)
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
        let key = key("", *kind, "");
        let bind = |(name, nodes): (_, Vec<_>)| {
            let name: &str = AsRef::as_ref(&name);
            Some((name.into(), self.child(name, &nodes, &key)?))
        };
        Block(groups.into_iter().filter_map(bind).collect())
    }

    /// Reports what is where a name should be, but is surely no name.
    fn is_misplaced(&mut self, node: &Node, kind: &Kind) -> bool {
        let Kind::Block(keys) = *kind else {
            return false;
        };
        let path = self.path();
        let name = &node.name;
        let advice = if name.contains(char::REPLACEMENT_CHARACTER) || name.len() > 1024 {
            self.findings.error(
                &node.origin,
                "a name must be UTF-8 text of at most 1,024 bytes",
            );
            return true;
        } else if node.word().is_some() && key_for(name, keys).is_some() {
            Some(format!(
                "a name is missing, or this line is not indented enough; write `{path}.NAME.{name}`"
            ))
        } else if node
            .children
            .iter()
            .any(|it| !it.children.is_empty() && key_for(&it.name, keys).is_none())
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
            return self.findings.add(level, &node.origin.hidden(), &message);
        }
        let advice = (!self.findings.is_full())
            .then(|| advice::for_unknown(node, &self.path))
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
            .add(level, &values::showing_if_harmless(node), &message);
    }

    fn not_applied(&mut self, node: &Node, message: &str) {
        if let Some(level) = self.unknown {
            self.findings
                .add(level, &values::showing_if_harmless(node), message);
        }
    }

    fn path(&self) -> String {
        dotted(&self.path)
    }
}
