//! Reads Sentinel's lists of degrade rules as breakers, one for each resource.

use std::collections::BTreeMap;

use fusebox::Breaker;

use super::modules::Modules;
use crate::bind::kind::{FLAG, WORD, named};
use crate::bind::{Block, Key, Setting, Text, Value, key, keys};
use crate::diagnostic::Findings;
use crate::location::Location;
use crate::patterns::breaker::rule::{RULE, Rule};
use crate::patterns::breaker::sentinel::{KEYS as RULE_KEYS, MORE_RULES, OPEN_SECONDS};
use crate::patterns::shared::Policy;

keys! {
    const RESOURCE_KEYS;
    RESOURCE: Text = key("resource", WORD, "");
    REGEX: bool = key("regex", FLAG, "");
}

/// One file's list of rules.
pub(super) const RULES: Key<Block> = key("rules", named(&[RULE_KEYS, RESOURCE_KEYS]), "");

type RulesByResource<'a> = BTreeMap<&'a str, Vec<(Block, &'a Location)>>;

/// Declares the breakers. A later file's rules for a resource replace an earlier file's.
pub(super) fn import_rules(files: &[Block], modules: &mut Modules, findings: &mut Findings) {
    let mut resources = BTreeMap::new();
    for file in files {
        resources.append(&mut by_resource(file, findings));
    }
    for (resource, rules) in resources {
        let mut rules = rules.into_iter().peekable();
        let Some((mut block, location)) = rules.next() else {
            continue;
        };
        block.set(RULE, Rule::Sentinel, location.clone());
        if let Some(&(_, second)) = rules.peek() {
            let more = rules.enumerate().map(|(index, (rule, location))| {
                (
                    format!("{index:02}"),
                    Setting::new(Value::Block(rule), location.clone()),
                )
            });
            block.set(MORE_RULES, &more.collect(), second.clone());
        }
        let location = location.clone();
        modules
            .of_mut::<Breaker>()
            .offer(resource, Policy::new(block, location), findings);
    }
}

fn by_resource<'a>(file: &'a Block, findings: &mut Findings) -> RulesByResource<'a> {
    let mut rules: Vec<_> = file.blocks().collect();
    rules.sort_by_key(|(index, ..)| index.parse::<usize>().ok());
    let mut resources = RulesByResource::new();
    for (_, rule, location) in rules {
        if rule.flag(REGEX) {
            let message =
                format!("`{REGEX}` is not applied: the resource is taken as a plain name");
            findings.warning(&rule.location(REGEX), message);
        }
        match rule.get(RESOURCE) {
            Some(_) if !rule.has(OPEN_SECONDS) => {
                let message = format!(
                    "a degrade rule needs `{OPEN_SECONDS}`; Sentinel's flow rules and other kinds \
                     do not load"
                );
                findings.error(location, message);
            }
            Some(resource) => {
                let rules = resources.entry(resource).or_default();
                rules.push((rule.only(&[RULE_KEYS]), location));
            }
            None => findings.error(location, format!("a degrade rule needs a `{RESOURCE}`")),
        }
    }
    resources
}
