//! Binding the keys that hold values: scalars and lists.

use std::collections::BTreeMap;

use super::placeholders::mask;
use super::{Binder, advice, scalar};
use crate::Origin;
use crate::read::{Node, is_same_name, relaxed};
use crate::schema::{Key, Kind};
use crate::value::{Setting, Value};

const MAX_ITEMS: usize = 1000;

impl Binder<'_> {
    /// Reports a key's older name, and lets today's win within one source.
    pub(super) fn prefer_todays_name(&mut self, key: &Key, nodes: &mut [&Node]) {
        let is_older = |node: &Node| key.formerly.is_some_and(|it| is_same_name(it, &node.name));
        for node in nodes.iter().filter(|node| is_older(node)) {
            let message = format!(
                "`{}` is a key of older Resilience4j releases, which 2.x ignores; it is applied here as `{}`",
                node.name, key.name
            );
            self.findings.warning(&showing_if_harmless(node), message);
        }
        nodes.sort_by_key(|node| (node.origin.rank(), !is_older(node)));
    }

    /// An empty value leaves the key unset.
    pub(super) fn scalar(&mut self, nodes: &[&Node], key: &Key) -> Option<Setting> {
        for node in nodes.iter().filter(|node| node.text.is_none()) {
            let parts =
                advice::duration_from_parts(node).filter(|_| matches!(key.kind, Kind::Duration(_)));
            let advice = parts.map_or("it takes one value, not a block".into(), |it| {
                format!("write it as `{it}`")
            });
            self.not_applied(node, &format!("`{}` is not applied: {advice}", self.path()));
        }
        let latest = self.winner(nodes, key)?;
        let written = latest.text.as_ref()?;
        let origin = shown(latest, written, key);
        let Some(text) = self.expand(written, &origin) else {
            return Some(Setting::new(Value::Invalid, origin));
        };
        let is_set = matches!(key.kind, Kind::Verbatim) || !text.trim().is_empty();
        if let Ok(millis) = text.trim().parse::<u64>()
            && (1..=key.too_few_millis).contains(&millis)
            && !latest.name.to_lowercase().ends_with("millis")
        {
            let message = format!(
                "`{}` is {millis} milliseconds, since it has no unit; write `{millis}s` for seconds",
                self.path()
            );
            self.findings.warning(&origin, message);
        }
        is_set.then(|| self.parse(&text, origin, key))
    }

    /// The last value of the last source. If that source disagrees with itself, the last valid one.
    fn winner<'n>(&mut self, nodes: &[&'n Node], key: &Key) -> Option<&'n Node> {
        let mut values = nodes
            .iter()
            .rev()
            .filter_map(|node| Some((*node, node.text.as_deref()?)));
        let last = values.next()?;
        let mut rivals = values.filter(|(node, _)| {
            node.origin.rank() == last.0.origin.rank() && node.word() != last.0.word()
        });
        let Some(rival) = rivals.next().filter(|_| !last.0.is_duplicate) else {
            return Some(last.0);
        };
        let is_valid = |text: &str| {
            text.trim().is_empty() || text.contains("${") || scalar::parse(text, &key.kind).is_ok()
        };
        let (winner, verdict) = if is_valid(last.1) || !is_valid(rival.1) {
            (last.0, "and this one wins")
        } else {
            (rival.0, "which wins, since this value is not valid")
        };
        let message = format!(
            "duplicate key: `{}` is also set at {}, {verdict}",
            self.path(),
            rival.0.origin
        );
        self.findings.warning(&shown(last.0, last.1, key), message);
        Some(winner)
    }

    /// A later source's list replaces an earlier one's.
    pub(super) fn list(&mut self, nodes: &[&Node], latest: &Node, item_key: &Key) -> Setting {
        let nodes: Vec<_> = nodes
            .iter()
            .copied()
            .filter(|it| it.origin.rank() == latest.origin.rank())
            .collect();
        let mut values = Vec::new();
        for item in self.items(&nodes, latest) {
            let Some(written) = item.word() else { continue };
            let text = self
                .expand(written, &shown(item, written, item_key))
                .unwrap_or_default();
            let is_url = matches!(item_key.kind, Kind::Url | Kind::Verbatim);
            for word in words(&text, is_url)
                .filter(|word| !word.is_empty())
                .take(MAX_ITEMS + 1)
            {
                let origin = shown(
                    item,
                    if written.contains("${") {
                        written
                    } else {
                        word
                    },
                    item_key,
                );
                if !is_url && word.contains(['=', ' ']) {
                    let message = format!("`{}` takes names with commas between them", self.path());
                    self.findings.error(&origin, message);
                } else {
                    values.push(self.parse(word, origin, item_key));
                }
            }
            if values.len() > MAX_ITEMS {
                self.findings.error(
                    &latest.origin,
                    format!("`{}` has more than {MAX_ITEMS} items", self.path()),
                );
                return Setting::new(Value::Invalid, latest.origin.clone());
            }
        }
        Setting::new(Value::List(values.into()), nodes[0].origin.clone())
    }

    /// A list's comma-separated text and its indexed items, from one source.
    fn items<'n>(&mut self, lists: &[&'n Node], latest: &Node) -> Vec<&'n Node> {
        let mut items = BTreeMap::new();
        let mut overridden = None;
        for &list in lists {
            let mut add =
                |index, item| overridden = items.insert(index, (list, item)).or(overridden);
            if list.text.is_some() {
                add(None, list);
            }
            for item in &list.children {
                match item
                    .name
                    .parse::<usize>()
                    .ok()
                    .filter(|_| item.text.is_some())
                {
                    Some(index) => add(Some(index), item),
                    None => self.not_applied(
                        item,
                        &format!(
                            "this is not applied: `{}` takes a list of names",
                            self.path()
                        ),
                    ),
                }
            }
        }
        if let Some((earlier, _)) = overridden.filter(|_| !latest.is_duplicate) {
            let message = format!(
                "duplicate key: `{}` is also set at {}, and this one wins",
                self.path(),
                earlier.origin
            );
            self.findings.warning(&latest.origin, message);
            items.retain(|_, (list, _)| list.name == latest.name);
        }
        items.into_values().map(|(_, item)| item).collect()
    }

    fn expand(&mut self, written: &str, origin: &Origin) -> Option<String> {
        let expanded = self.placeholders.expand(written);
        expanded
            .map_err(|why| {
                self.findings
                    .error(origin, format!("`{}`: {why}", self.path()))
            })
            .ok()
            .map(String::from)
    }

    fn parse(&mut self, text: &str, origin: Origin, key: &Key) -> Setting {
        let mut value = scalar::parse(text, &key.kind).unwrap_or_else(|expected| {
            let hint = if text.contains(" #") {
                "; a comment needs a line of its own here"
            } else if text.trim_start().starts_with(['"', '\'', '“', '‘']) {
                "; the quotes are read as part of the value, so remove them"
            } else {
                ""
            };
            self.findings.error(
                &origin,
                format!("`{}` must be {expected}{hint}", self.path()),
            );
            Value::Invalid
        });
        if let Value::Url(url) = &mut value {
            url.is_indirect = origin.is_indirect();
        }
        Setting::new(value, origin)
    }
}

/// What the commas separate. One in a URL's path separates nothing.
fn words(text: &str, are_urls: bool) -> impl Iterator<Item = &str> {
    let starts_url = |rest: &str| {
        rest.starts_with(char::is_whitespace)
            || rest.is_empty()
            || rest.starts_with("http")
            || rest.starts_with("redis")
    };
    let commas = text
        .match_indices(',')
        .map(|(at, _)| at)
        .filter(move |at| !are_urls || starts_url(&text[at + 1..]));
    let mut start = 0;
    commas
        .chain([text.len()])
        .map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim())
}

/// A known key's origin, with as much of its value as cannot be a secret.
fn shown(node: &Node, written: &str, key: &Key) -> Origin {
    let is_plain = written.len() <= 200
        && !written.contains(['=', '@', '?', '#', '\n'])
        && !written.contains(": ");
    if node.origin.is_environment() {
        node.origin.showing("…")
    } else if written.contains("${") {
        node.origin.showing(mask(written))
    } else if is_plain && !matches!(key.kind, Kind::Verbatim | Kind::Url) {
        node.origin.showing(written.trim())
    } else {
        node.origin.showing("…")
    }
}

/// The origin of a key that we do not know, and that could therefore hold anything.
pub(super) fn showing_if_harmless(node: &Node) -> Origin {
    const SECRETIVE: [&str; 7] = ["pass", "pwd", "secret", "token", "key", "pin", "credential"];
    let name: String = relaxed(&node.name).collect();
    let is_harmless = |word: &&str| {
        let is_setting =
            word.len() <= 5 && (scalar::flag(word).is_some() || scalar::duration(word).is_some());
        is_setting && !SECRETIVE.iter().any(|it| name.contains(it))
    };
    node.word().map_or(node.origin.clone(), |word| {
        node.origin
            .showing(Some(word).filter(is_harmless).unwrap_or("…"))
    })
}
