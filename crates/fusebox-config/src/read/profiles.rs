//! Which documents apply, by Spring's profiles.

use std::collections::BTreeSet;
use std::path::Path;

use super::environment::Variables;
use super::node::MAX_DEPTH;
use super::{Document, Node, Placeholders, find};
use crate::location::Location;

use crate::diagnostic::Findings;

type Profiles = BTreeSet<String>;

/// The nodes of the documents that apply. With none `chosen`, the profiles are those that the
/// environment or the files make active.
pub(crate) fn select(
    documents: Vec<Document>,
    chosen: &[String],
    variables: &Variables,
    findings: &mut Findings,
) -> Vec<Node> {
    let mut mentioned = Profiles::new();
    let active = active(&documents, chosen, variables, &mut mentioned, findings);
    for location in documents
        .iter()
        .filter_map(|document| Some(&document.first()?.location))
    {
        let Some(profile) = location.file().and_then(profile_of_file) else {
            continue;
        };
        if mentioned.insert(profile.into()) && !chosen.is_empty() && !active.contains(profile) {
            let message = format!(
                "this file is applied, though its profile `{profile}` is not active; leave it out"
            );
            findings.warning(&location.hidden(), message);
        }
    }
    let mut applies = |document: &Document| {
        let conditions = conditions(document);
        let mut holds = |(condition, location): &(&str, &Location)| {
            let mut reader = Expression {
                rest: condition,
                active: &active,
                mentioned: &mut mentioned,
            };
            let verdict = reader.any(0).filter(|_| reader.rest.trim().is_empty());
            verdict.unwrap_or_else(|| {
                findings.error(
                    location,
                    "expected a profile, or an expression such as `prod & !eu`",
                );
                false
            })
        };
        let is_on_its_platform = find(document, "spring.config.activate.on-cloud-platform")
            .iter()
            .all(|node| {
                node.word() == Some("kubernetes")
                    && variables.contains_key("KUBERNETES_SERVICE_HOST")
            });
        (conditions.is_empty()
            || conditions
                .iter()
                .filter(|condition| holds(condition))
                .count()
                > 0)
            && is_on_its_platform
    };
    let nodes = documents
        .into_iter()
        .filter(&mut applies)
        .flatten()
        .collect();
    for profile in chosen
        .iter()
        .filter(|profile| !mentioned.contains(*profile) && *profile != "default")
    {
        let message = format!(
            "no document is for the profile `{profile}`; if it has a file of its own, give that file too"
        );
        findings.warning(&Location::default(), message);
    }
    nodes
}

/// The words of a value, or of the items of a list.
fn words<'a>(nodes: &[&'a Node]) -> Vec<(&'a str, &'a Location)> {
    let is_item = |node: &&Node| node.name.parse::<usize>().is_ok();
    let values = nodes
        .iter()
        .flat_map(|node| node.children.iter().filter(is_item).chain([*node]));
    values
        .flat_map(|node| {
            node.word()
                .into_iter()
                .flat_map(|text| text.split(','))
                .map(|word| (word.trim(), &node.location))
        })
        .collect()
}

/// Before Spring Boot 2.4, the key was `spring.profiles`.
fn conditions(document: &Document) -> Vec<(&str, &Location)> {
    words(
        &[
            find(document, "spring.config.activate.on-profile"),
            find(document, "spring.profiles"),
        ]
        .concat(),
    )
}

fn profile_of_file(name: &str) -> Option<&str> {
    Path::new(name)
        .file_stem()?
        .to_str()?
        .strip_prefix("application-")
}

/// Adds the active profiles that are groups to `mentioned`.
fn active(
    documents: &[Document],
    chosen: &[String],
    variables: &Variables,
    mentioned: &mut Profiles,
    findings: &mut Findings,
) -> Profiles {
    let unconditional: Vec<_> = documents
        .iter()
        .filter(|document| conditions(document).is_empty())
        .map(Vec::as_slice)
        .collect();
    let mut placeholders = Placeholders::new(unconditional.clone(), variables);
    let split = |text: &str| {
        text.split(',')
            .map(|word| word.trim().to_owned())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
    };
    let mut written = |key: &str| {
        let nodes = unconditional
            .iter()
            .map(|document| find(document, key))
            .rfind(|nodes| !nodes.is_empty())?;
        let text = words(&nodes)
            .iter()
            .map(|(word, _)| *word)
            .collect::<Vec<_>>()
            .join(",");
        match placeholders.expand(&text) {
            Ok(text) => return Some(split(&text)),
            Err(_) if unconditional.len() == documents.len() => {}
            Err(why) => {
                findings.warning(&nodes[0].location, format!("`{key}` is not applied: {why}"))
            }
        }
        None
    };
    let named = (!chosen.is_empty()).then(|| chosen.to_vec());
    let named = named.or_else(|| {
        variables
            .get("SPRING_PROFILES_ACTIVE")
            .map(|text| split(text))
    });
    let mut pending = named
        .or_else(|| written("spring.profiles.active"))
        .unwrap_or_default();
    pending.extend(written("spring.profiles.include").unwrap_or_default());
    if pending.is_empty() {
        pending = written("spring.profiles.default").unwrap_or_else(|| vec!["default".into()]);
    }
    let mut active = Profiles::new();
    while let Some(profile) = pending.pop() {
        if active.insert(profile.clone())
            && active.len() <= MAX_DEPTH
            && let Some(members) = written(&format!("spring.profiles.group.[{profile}]"))
        {
            pending.extend(members);
            mentioned.insert(profile);
        }
    }
    active
}

/// Reads and evaluates one of Spring's profile expressions.
struct Expression<'a> {
    rest: &'a str,
    active: &'a Profiles,
    mentioned: &'a mut Profiles,
}

impl Expression<'_> {
    fn any(&mut self, depth: usize) -> Option<bool> {
        let mut verdict = self.all(depth)?;
        while self.eat('|') {
            verdict |= self.all(depth)?;
        }
        Some(verdict)
    }

    fn all(&mut self, depth: usize) -> Option<bool> {
        let mut verdict = self.one(depth)?;
        while self.eat('&') {
            verdict &= self.one(depth)?;
        }
        Some(verdict)
    }

    fn one(&mut self, depth: usize) -> Option<bool> {
        if depth > MAX_DEPTH {
            return None;
        }
        if self.eat('!') {
            return self.one(depth + 1).map(|verdict| !verdict);
        }
        if self.eat('(') {
            return self.any(depth + 1).filter(|_| self.eat(')'));
        }
        let (name, rest) = self.rest.split_at(
            self.rest
                .find(['&', '|', '(', ')', '!'])
                .unwrap_or(self.rest.len()),
        );
        let name = Some(name.trim()).filter(|name| !name.is_empty())?;
        self.rest = rest;
        self.mentioned.insert(name.into());
        Some(self.active.contains(name))
    }

    fn eat(&mut self, sign: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(sign);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }
}
