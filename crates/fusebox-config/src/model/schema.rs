//! The top of the tree of keys.

use super::{consumer, hystrix, route, server};
use crate::bind::kind::{JVM_ONLY, WORD_LIST_MAP, block, named};
use crate::bind::{Block, Key, key, keys, path_of_variable};
use crate::patterns::MODULES;
use crate::patterns::shared::module::{BACKENDS, CONFIGS, INSTANCES};
use crate::read::environment::Meaning;

keys! {
    pub(crate) const ROOT_KEYS;
    RESILIENCE4J: Block = key("resilience4j", block(&[&MODULE_KEYS, JVM_MODULE_KEYS]), "");
    FUSEBOX: Block = key("fusebox", block(&[server::KEYS, SECTION_KEYS, &MODULE_KEYS]), "");
}

keys! {
    /// The keys under `fusebox` that are neither modules nor the server's.
    pub(crate) const SECTION_KEYS;
    ROUTES: Block = key("routes", named(route::KEYS), "The routes, by name.");
    CONSUMERS: Block = key("consumers", named(consumer::KEYS), "The queue consumers, by name.");
    ERROR_TYPES: Block = key("errorTypes", WORD_LIST_MAP, "The error types of a team's own Java classes.");
}

keys! {
    const JVM_MODULE_KEYS;
    SCHEDULED: () = key("scheduled", JVM_ONLY, "");
    MICROMETER: () = key("micrometer", JVM_ONLY, "");
}

const MODULE_KEYS: [Key; MODULES.len()] = {
    let mut keys = [MODULES[0].key.untyped(); _];
    let mut index = 1;
    while index < keys.len() {
        keys[index] = MODULES[index].key.untyped();
        index += 1;
    }
    keys
};

/// Whether `name` is that of the level between a module and the names of its policies.
pub(super) fn holds_policies(name: &str) -> bool {
    [CONFIGS.name, INSTANCES.name, BACKENDS].contains(&name)
}

/// Says which key, if any, the lower-case words of an environment variable's name stand for.
pub(crate) fn meaning_of_variable(words: &[&str]) -> Meaning {
    if let Some(path) = path_of_variable(words, &[ROOT_KEYS, hystrix::ROOT_KEYS]) {
        return Meaning::Key(path);
    }
    match words[..words.len().min(3)] {
        [root, .., level]
            if ROOT_KEYS.iter().any(|key| key.name == root) && holds_policies(level) =>
        {
            Meaning::Misspelt
        }
        _ => Meaning::Unrelated,
    }
}
