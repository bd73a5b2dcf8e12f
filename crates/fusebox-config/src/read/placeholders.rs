//! `${NAME}` and `${NAME:default}`, from the environment and from other keys.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use super::environment::Variables;
use super::{Node, relaxed, segments};

const MAX_NESTING: usize = 32;

/// The work that one load's placeholders may take, in bytes copied or searched.
const FUEL: usize = 64 * 1024 * 1024;
const FUEL_FOR_A_LOOKUP: usize = 256;

pub(crate) struct Placeholders<'a> {
    documents: Vec<&'a [Node]>,
    variables: &'a Variables,
    keys: OnceCell<KeyTree<'a>>,
    fuel: usize,
}

/// The tree with its siblings merged, by relaxed name.
#[derive(Default)]
struct KeyTree<'a> {
    text: Option<&'a str>,
    below: HashMap<String, KeyTree<'a>>,
}

impl<'a> KeyTree<'a> {
    fn add(&mut self, nodes: &'a [Node]) {
        for node in nodes {
            let keys = self.below.entry(relaxed(&node.name).collect()).or_default();
            keys.text = node.text.as_deref().or(keys.text);
            keys.add(&node.children);
        }
    }
}

impl<'a> Placeholders<'a> {
    pub(crate) fn new(documents: Vec<&'a [Node]>, variables: &'a Variables) -> Self {
        Self {
            documents,
            variables,
            keys: OnceCell::new(),
            fuel: FUEL,
        }
    }

    /// Replaces the placeholders in `text`. The error says what is wrong, and holds no value.
    pub(crate) fn expand<'t>(&mut self, text: &'t str) -> Result<Cow<'t, str>, String> {
        if !text.contains("${") {
            return Ok(text.into());
        }
        let mut expanded = String::new();
        self.expand_into(&mut expanded, text, 0)?;
        Ok(expanded.into())
    }

    fn expand_into(
        &mut self,
        expanded: &mut String,
        mut text: &str,
        depth: usize,
    ) -> Result<(), String> {
        if depth > MAX_NESTING {
            return Err(format!(
                "its placeholders refer to themselves, or nest more than {MAX_NESTING} deep"
            ));
        }
        let fuel = self.fuel.checked_sub(FUEL_FOR_A_LOOKUP + text.len());
        self.fuel = fuel.unwrap_or(0);
        fuel.ok_or("the placeholders in this configuration expand to too much text")?;
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                expanded.extend([before, "${"]);
                text = after;
                continue;
            }
            let (name, default, rest) =
                split(after).ok_or("a placeholder lacks its closing `}`")?;
            let mut full_name = String::new();
            self.expand_into(&mut full_name, name, depth + 1)?;
            let Some(value) = self.look_up(&full_name).or(default) else {
                // Only the name as this key has it is sure to be no secret.
                let which = if depth == 0 {
                    format!("`{}`", mask(&format!("${{{name}}}")))
                } else {
                    "a placeholder inside it".into()
                };
                return Err(format!(
                    "nothing sets {which}; set it, or give a default as in `${{NAME:default}}`"
                ));
            };
            expanded.push_str(before);
            self.expand_into(expanded, value, depth + 1)?;
            text = rest;
        }
        expanded.push_str(text);
        Ok(())
    }

    fn look_up(&self, name: &str) -> Option<&'a str> {
        let upper = name.to_ascii_uppercase().replace('.', "_");
        let spellings = [
            name.to_owned(),
            upper.replace('-', ""),
            upper.replace('-', "_"),
        ];
        spellings
            .iter()
            .find_map(|spelling| self.variables.get(spelling))
            .map(String::as_str)
            .or_else(|| {
                let keys = self.keys.get_or_init(|| {
                    let mut keys = KeyTree::default();
                    self.documents.iter().for_each(|roots| keys.add(roots));
                    keys
                });
                segments(name)
                    .try_fold(keys, |keys, name| {
                        keys.below.get(&relaxed(name).collect::<String>())
                    })?
                    .text
            })
    }
}

/// Splits what follows a `${` into the name, the default, and the text after the `}`.
fn split(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let mut depth = 0_usize;
    let mut colon = None;
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth > 0 => depth -= 1,
            b':' if depth == 0 => colon = colon.or(Some(index)),
            b'}' => {
                let default = colon.map(|colon| &text[colon + 1..index]);
                return Some((&text[..colon.unwrap_or(index)], default, &text[index + 1..]));
            }
            _ => {}
        }
    }
    None
}

/// Reduces text that has placeholders to the first one's name, which is safe to show.
pub(crate) fn mask(text: &str) -> String {
    let (before, after) = text.split_once("${").unwrap_or((text, ""));
    let end = after
        .find(|character: char| !character.is_alphanumeric() && !"._-".contains(character))
        .unwrap_or(after.len());
    let (name, rest) = after.split_at(end);
    format!(
        "{}${{{name}{}}}",
        if before.is_empty() { "" } else { "…" },
        if rest == "}" { "" } else { "…" }
    )
}
