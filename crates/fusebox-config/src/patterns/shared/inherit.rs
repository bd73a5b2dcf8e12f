//! Which block each policy inherits from, as Resilience4j chooses it.

use std::collections::{BTreeMap, HashSet};

use smol_str::SmolStr;

use super::keys::{BASE_CONFIG, EVENT_BUFFER, HEALTH_KEYS};
use super::module::{CONFIGS, INSTANCES, Module, Parent};
use crate::bind::{Block, Keys, Setting, Value};
use crate::diagnostic::Findings;
use crate::location::Location;

/// The name of the config that others inherit from unless they say otherwise.
pub(crate) const DEFAULT_CONFIG: &str = "default";

const MAX_CHAIN: usize = 64;

/// These keys come from `configs.default` whatever the parent is.
const ALWAYS_INHERITED: Keys = &[&[EVENT_BUFFER.untyped()], HEALTH_KEYS];

/// A config or an instance, with what it inherits.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub(crate) block: Block,
    /// Where the policy is declared.
    pub(crate) location: Location,
    /// The root that declares the policy by name, if either does.
    pub(crate) root: Option<Root>,
    /// Whether the policy is `configs.default`, or inherits from it.
    pub(crate) follows_default: bool,
}

impl Policy {
    /// A policy that has no parent, and that neither root declares by name.
    pub(crate) fn new(block: Block, location: Location) -> Self {
        Self {
            block,
            location,
            root: None,
            follows_default: false,
        }
    }
}

/// A top-level key that holds modules. A policy that is under both counts as `fusebox`'s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    Resilience4j,
    Fusebox,
}

/// One module's configs and instances.
#[derive(Debug)]
pub(crate) struct Policies {
    pub(crate) module: &'static Module,
    /// The configs as they were written, before inheritance.
    written: Block,
    pub(crate) configs: BTreeMap<SmolStr, Policy>,
    pub(crate) instances: BTreeMap<SmolStr, Policy>,
    /// Instances that belong to one route or consumer, and that no other can name.
    private: HashSet<SmolStr>,
}

impl Policies {
    /// Reads a module from `roots`, which is both roots as one block. `fusebox` is that root alone.
    pub(crate) fn new(
        module: &'static Module,
        roots: &Block,
        fusebox: &Block,
        findings: &mut Findings,
    ) -> Self {
        let written = roots.block(module.key);
        let root_of = |level, name| match fusebox.block(module.key).block(level).named(name) {
            Some(_) => Root::Fusebox,
            None => Root::Resilience4j,
        };

        let mut policies = Self {
            module,
            written: written.block(CONFIGS).clone(),
            configs: BTreeMap::new(),
            instances: BTreeMap::new(),
            private: HashSet::new(),
        };
        for (name, config, location) in written.block(CONFIGS).blocks() {
            let mut policy = policies.with_ancestors(config, Some(name), location, findings);
            policy.root = Some(root_of(CONFIGS, name));
            policies.configs.insert(name.into(), policy);
        }
        for (name, instance, location) in written.block(INSTANCES).blocks() {
            let mut policy = policies.instance(name, instance, location, findings);
            policy.root = Some(root_of(INSTANCES, name));
            policies.instances.insert(name.into(), policy);
        }
        policies
    }

    /// Adds `configs.default`, unless there is one.
    pub(crate) fn offer_default(&mut self, policy: &Policy) {
        if self.written.named(DEFAULT_CONFIG).is_none() {
            let block = Value::Block(policy.block.clone());
            self.written
                .insert_named(DEFAULT_CONFIG, Setting::new(block, policy.location.clone()));
            self.configs.insert(DEFAULT_CONFIG.into(), policy.clone());
        }
    }

    /// Adds an instance that inherits nothing, unless its name is taken.
    pub(crate) fn offer(&mut self, name: &str, policy: Policy, findings: &mut Findings) {
        if let Some(taken) = self.instances.get(name) {
            let message = format!(
                "this is not applied: the {} `{name}` is declared at {}",
                self.module.pattern, taken.location
            );
            return findings.warning(&policy.location, message);
        }
        self.instances.insert(name.into(), policy);
    }

    /// Whether the instance is declared, making it from the config of its name if need be.
    pub(crate) fn find(&mut self, name: &str) -> bool {
        if !self.instances.contains_key(name)
            && let Some(config) = self.configs.get(name)
        {
            let mut block = Block::default();
            block.inherit(&config.block);
            self.instances.insert(
                name.into(),
                Policy {
                    block,
                    ..config.clone()
                },
            );
        }
        self.instances.contains_key(name) && !self.private.contains(name)
    }

    /// The instance of this name, or else the config that [`find`](Self::find) would make it from.
    pub(crate) fn named(&self, name: &str) -> Option<&Policy> {
        self.instances.get(name).or_else(|| self.configs.get(name))
    }

    /// Whether the `fusebox` root declares a policy of this name.
    pub(crate) fn is_under_fusebox(&self, name: &str) -> bool {
        self.named(name)
            .is_some_and(|policy| policy.root == Some(Root::Fusebox))
    }

    /// Adds an instance for `owner` alone, and gives its name.
    pub(crate) fn declare_private(
        &mut self,
        owner: &str,
        own: &Block,
        location: &Location,
        findings: &mut Findings,
    ) -> SmolStr {
        let name = self.private_name(owner);
        let policy = self.instance(&name, own, location, findings);
        self.instances.insert(name.clone(), policy);
        name
    }

    /// As [`declare_private`](Self::declare_private), with built-in values and no parent.
    pub(crate) fn declare_built_in(&mut self, owner: &str, block: Block) -> SmolStr {
        let name = self.private_name(owner);
        self.instances
            .insert(name.clone(), Policy::new(block, Location::default()));
        name
    }

    /// An inline block, with the keys that it lacks taken from `base`: the policy that its owner
    /// would have had without it. A block that has a parent takes them from that alone.
    pub(crate) fn completed(&self, inline: &Block, mut base: Block) -> Block {
        let mut inline = inline.clone();
        if inline.has(BASE_CONFIG) || self.configs.contains_key(DEFAULT_CONFIG) {
            return inline;
        }
        (self.module.before_complete)(&mut inline, &mut base);
        self.merged(&[&inline, &base])
    }

    pub(crate) fn is_private(&self, name: &str) -> bool {
        self.private.contains(name)
    }

    /// Gives an instance these values where it has none.
    pub(crate) fn default_to(&mut self, name: &str, values: &Block) {
        if let Some(instance) = self.instances.get_mut(name) {
            instance.block.inherit(values);
        }
    }

    fn private_name(&mut self, owner: &str) -> SmolStr {
        let mut name = owner.to_owned();
        while self.instances.contains_key(&*name) {
            name.push_str("-route");
        }
        self.private.insert(name.as_str().into());
        name.into()
    }

    /// An instance with all that it inherits.
    fn instance(
        &self,
        name: &str,
        own: &Block,
        location: &Location,
        findings: &mut Findings,
    ) -> Policy {
        let namesake = self
            .written
            .named(name)
            .and_then(Setting::block)
            .filter(|_| self.module.parent == Parent::Namesake && !own.has(BASE_CONFIG));
        match namesake {
            Some(namesake) => {
                if namesake.has(BASE_CONFIG) {
                    let message = format!(
                        "the instance `{name}` does not follow this `baseConfig`, as in Resilience4j; give it one of its own"
                    );
                    findings.warning(&namesake.location(BASE_CONFIG), message);
                }
                Policy {
                    follows_default: name == DEFAULT_CONFIG,
                    ..Policy::new(self.merged(&[own, namesake]), location.clone())
                }
            }
            None => self.with_ancestors(own, None, location, findings),
        }
    }

    /// The parent of a config that has no `baseConfig`.
    fn parent_of_config(&self, name: &str) -> Option<&'static str> {
        (self.module.parent == Parent::DefaultConfig && name != DEFAULT_CONFIG)
            .then_some(DEFAULT_CONFIG)
    }

    /// A block with all that it inherits. `config` is the block's name, unless it is an instance.
    fn with_ancestors<'a>(
        &'a self,
        own: &'a Block,
        config: Option<&'a str>,
        declared_at: &Location,
        findings: &mut Findings,
    ) -> Policy {
        let mut chain = vec![own];
        let mut names = Vec::from_iter(config);
        let mut usual_parent =
            config.map_or(Some(DEFAULT_CONFIG), |name| self.parent_of_config(name));
        loop {
            let child = chain[chain.len() - 1];
            let Some(name) = child
                .get(BASE_CONFIG)
                .or(usual_parent.filter(|parent| !names.contains(parent)))
            else {
                break;
            };
            let location = child.location(BASE_CONFIG);
            let problem = match self.written.named(name).and_then(Setting::block) {
                None if name == DEFAULT_CONFIG && !child.has(BASE_CONFIG) => break,
                None => format!(
                    "`baseConfig` names `{}`, which is not declared under `configs`{}",
                    location.shown(),
                    self.declared_configs()
                ),
                // `configs.default` has a base, which is no circle, though that base would inherit from it.
                Some(_)
                    if names.contains(&name)
                        && chain.iter().any(|block| !block.has(BASE_CONFIG)) =>
                {
                    break;
                }
                Some(_) if names.contains(&name) => format!(
                    "`baseConfig` is circular: `{}` ends up inheriting from itself",
                    location.shown()
                ),
                Some(_) if names.len() == MAX_CHAIN => {
                    format!("`baseConfig` makes a chain of more than {MAX_CHAIN} configs")
                }
                Some(parent) => {
                    chain.push(parent);
                    names.push(name);
                    usual_parent = self.parent_of_config(name);
                    continue;
                }
            };
            findings.error(&location, problem);
            break;
        }
        Policy {
            follows_default: names.contains(&DEFAULT_CONFIG),
            ..Policy::new(self.merged(&chain), declared_at.clone())
        }
    }

    /// Lists the configs, for the end of a message about a name that is not among them.
    fn declared_configs(&self) -> String {
        let names: Vec<_> = self
            .written
            .settings()
            .take(9)
            .map(|(name, _)| format!("`{name}`"))
            .collect();
        if (1..9).contains(&names.len()) {
            format!("; there is {}", names.join(", "))
        } else {
            String::new()
        }
    }

    /// Merges a chain that has a block first, and then its ancestors in order.
    fn merged(&self, chain: &[&Block]) -> Block {
        let mut merged = Block::default();
        for own in chain.iter().rev() {
            let mut parent = std::mem::replace(&mut merged, (*own).clone());
            parent.remove(BASE_CONFIG);
            (self.module.before_inherit)(&mut merged, &mut parent);
            merged.inherit(&parent);
        }
        merged.inherit(
            &self
                .written
                .named_block(DEFAULT_CONFIG)
                .only(ALWAYS_INHERITED),
        );
        merged
    }

    /// Every config, and then every instance.
    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Policy> {
        self.configs.values_mut().chain(self.instances.values_mut())
    }
}
