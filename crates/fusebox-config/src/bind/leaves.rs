//! Binds the keys that hold values: scalars and lists.

use std::collections::BTreeMap;

use super::{Binder, Key, Kind, Setting, Value, advice, scalar};
use crate::location::Location;
use crate::read::{Node, is_same_name, mask, relaxed};

const MAX_ITEMS: usize = 1000;

impl Binder<'_> {
    /// Reports a key's older name, and lets the current one win within one source.
    pub(super) fn prefer_current_name(&mut self, key: &Key, nodes: &mut [&Node]) {
        let is_older = |node: &Node| {
            key.formerly
                .is_some_and(|name| is_same_name(name, &node.name))
        };
        for node in nodes.iter().filter(|node| is_older(node)) {
            let message = format!(
                "`{}` is a key of older Resilience4j releases, which 2.x ignores; it is applied here as `{}`",
                node.name, key.name
            );
            self.findings.warning(&showing_if_harmless(node), message);
        }
        nodes.sort_by_key(|node| (node.location.rank(), !is_older(node)));
    }

    /// Binds one value. An empty value leaves the key unset.
    pub(super) fn scalar(&mut self, nodes: &[&Node], key: &Key) -> Option<Setting> {
        for node in nodes.iter().filter(|node| node.text.is_none()) {
            let parts =
                advice::duration_from_parts(node).filter(|_| matches!(key.kind, Kind::Duration(_)));
            let advice = parts.map_or("it takes one value, not a block".into(), |duration| {
                format!("write it as `{duration}`")
            });
            self.not_applied(node, &format!("`{}` is not applied: {advice}", self.path()));
        }
        let latest = self.winner(nodes, key)?;
        let written = latest.text.as_ref()?;
        let location = shown(latest, written, key);
        let Some(text) = self.expand(written, &location) else {
            return Some(Setting::new(Value::Invalid, location));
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
            self.findings.warning(&location, message);
        }
        is_set.then(|| self.parse(&text, location, key))
    }

    /// The last value of the last source. If that source disagrees with itself, the last valid one.
    fn winner<'n>(&mut self, nodes: &[&'n Node], key: &Key) -> Option<&'n Node> {
        let mut values = nodes
            .iter()
            .rev()
            .filter_map(|node| Some((*node, node.text.as_deref()?)));
        let (last, last_text) = values.next()?;
        let mut rivals = values.filter(|(node, _)| {
            node.location.rank() == last.location.rank() && node.word() != last.word()
        });
        let Some((rival, rival_text)) = rivals.next().filter(|_| !last.is_duplicate) else {
            return Some(last);
        };
        let is_valid = |text: &str| {
            text.trim().is_empty() || text.contains("${") || scalar::parse(text, &key.kind).is_ok()
        };
        let (winner, verdict) = if is_valid(last_text) || !is_valid(rival_text) {
            (last, "and this one wins")
        } else {
            (rival, "which wins, since this value is not valid")
        };
        let message = format!(
            "duplicate key: `{}` is also set at {}, {verdict}",
            self.path(),
            rival.location
        );
        self.findings.warning(&shown(last, last_text, key), message);
        Some(winner)
    }

    /// Binds a list. A later source's list replaces an earlier one's.
    pub(super) fn list(&mut self, nodes: &[&Node], latest: &Node, item_key: &Key) -> Setting {
        let nodes: Vec<_> = nodes
            .iter()
            .copied()
            .filter(|node| node.location.rank() == latest.location.rank())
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
                let location = shown(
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
                    self.findings.error(&location, message);
                } else {
                    values.push(self.parse(word, location, item_key));
                }
            }
            if values.len() > MAX_ITEMS {
                self.findings.error(
                    &latest.location,
                    format!("`{}` has more than {MAX_ITEMS} items", self.path()),
                );
                return Setting::new(Value::Invalid, latest.location.clone());
            }
        }
        Setting::new(Value::List(values.into()), nodes[0].location.clone())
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
                earlier.location
            );
            self.findings.warning(&latest.location, message);
            items.retain(|_, (list, _)| list.name == latest.name);
        }
        items.into_values().map(|(_, item)| item).collect()
    }

    fn expand(&mut self, written: &str, location: &Location) -> Option<String> {
        let expanded = self.placeholders.expand(written);
        expanded
            .map_err(|why| {
                self.findings
                    .error(location, format!("`{}`: {why}", self.path()))
            })
            .ok()
            .map(String::from)
    }

    fn parse(&mut self, text: &str, location: Location, key: &Key) -> Setting {
        let mut value = scalar::parse(text, &key.kind).unwrap_or_else(|expected| {
            let hint = if text.contains(" #") {
                "; a comment needs a line of its own here"
            } else if text.trim_start().starts_with(['"', '\'', '“', '‘']) {
                "; the quotes are read as part of the value, so remove them"
            } else {
                ""
            };
            self.findings.error(
                &location,
                format!("`{}` must be {expected}{hint}", self.path()),
            );
            Value::Invalid
        });
        if let Value::Url(url) = &mut value {
            url.is_indirect = location.is_indirect();
        }
        Setting::new(value, location)
    }
}

/// Splits text at its commas. A comma in a URL's path separates nothing.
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

/// A known key's location, with as much of its value as cannot be a secret.
fn shown(node: &Node, written: &str, key: &Key) -> Location {
    let is_plain = written.len() <= 200
        && !written.contains(['=', '@', '?', '#', '\n'])
        && !written.contains(": ");
    if node.location.is_environment() {
        node.location.showing("…")
    } else if written.contains("${") {
        node.location.showing(mask(written))
    } else if is_plain && !matches!(key.kind, Kind::Verbatim | Kind::Url) {
        node.location.showing(written.trim())
    } else {
        node.location.showing("…")
    }
}

/// The location of a key that we do not know, and that could therefore hold anything.
pub(super) fn showing_if_harmless(node: &Node) -> Location {
    const SECRETIVE: [&str; 7] = ["pass", "pwd", "secret", "token", "key", "pin", "credential"];
    let name: String = relaxed(&node.name).collect();
    let is_harmless = |word: &&str| {
        let is_setting = word.len() <= 5
            && (scalar::parse_flag(word).is_some() || scalar::duration(word).is_some());
        is_setting && !SECRETIVE.iter().any(|hint| name.contains(hint))
    };
    node.word().map_or(node.location.clone(), |word| {
        node.location
            .showing(Some(word).filter(is_harmless).unwrap_or("…"))
    })
}
