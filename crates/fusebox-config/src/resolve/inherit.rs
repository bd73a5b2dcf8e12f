//! Which block each policy inherits from, as Resilience4j chooses it.

use std::collections::{BTreeMap, HashSet};

use fusebox::PatternKind;
use smol_str::SmolStr;

use crate::diagnostic::Findings;
use crate::schema::Module;
use crate::value::{Block, Value};
use crate::{Origin, bind};

const MAX_CHAIN: usize = 64;

/// These come from `configs.default` whatever the parent is.
const ALWAYS_INHERITED: [&str; 3] = [
    "eventConsumerBufferSize",
    "registerHealthIndicator",
    "allowHealthIndicatorToFail",
];

/// A breaker that sets the list drops the predicate that it would inherit.
const LISTS_AND_PREDICATES: [(&str, &str); 2] = [
    ("recordExceptions", "recordFailurePredicate"),
    ("ignoreExceptions", "ignoreExceptionPredicate"),
];

/// A config or an instance, with what it inherits.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub(crate) block: Block,
    /// Where it is declared.
    pub(crate) origin: Origin,
}

/// One module's configs and instances.
#[derive(Debug)]
pub(crate) struct Policies {
    pub(crate) module: &'static Module,
    written: Block,
    pub(crate) configs: BTreeMap<SmolStr, Policy>,
    pub(crate) instances: BTreeMap<SmolStr, Policy>,
    /// Instances that belong to one route, and that no other can name.
    private: HashSet<SmolStr>,
}

impl Policies {
    pub(super) fn new(module: &'static Module, root: &Block, findings: &mut Findings) -> Self {
        let written = root.block(module.key.name);
        let (configs, instances, private) = Default::default();
        let mut policies = Self {
            module,
            written: written.block("configs").clone(),
            configs,
            instances,
            private,
        };
        for (name, config, origin) in written.block("configs").blocks() {
            let block = policies.with_ancestors(config, Some(name), findings);
            policies.configs.insert(
                name.into(),
                Policy {
                    block,
                    origin: origin.clone(),
                },
            );
        }
        for (name, instance, origin) in written.block("instances").blocks() {
            policies.declare(name, instance, origin, findings);
        }
        policies
    }

    fn is_breaker(&self) -> bool {
        self.module.pattern == PatternKind::Breaker
    }

    /// Adds `configs.default`, unless there is one.
    pub(super) fn offer_default(&mut self, policy: &Policy) {
        if !self.written.has("default") {
            self.written.set(
                "default",
                Value::Block(policy.block.clone()),
                policy.origin.clone(),
            );
            self.configs.insert("default".into(), policy.clone());
        }
    }

    /// Adds an instance that inherits nothing, unless its name is taken.
    pub(super) fn offer(&mut self, name: &str, policy: Policy, findings: &mut Findings) {
        if let Some(taken) = self.instances.get(name) {
            let message = format!(
                "this is not applied: the {} `{name}` is declared at {}",
                self.module.pattern, taken.origin
            );
            return findings.warning(&policy.origin, message);
        }
        self.instances.insert(name.into(), policy);
    }

    /// Whether the instance is declared, making it from the config of its name if need be.
    pub(super) fn find(&mut self, name: &str) -> bool {
        if !self.instances.contains_key(name)
            && let Some(config) = self.configs.get(name)
        {
            let mut block = Block::default();
            block.inherit(&config.block);
            self.instances.insert(
                name.into(),
                Policy {
                    block,
                    origin: config.origin.clone(),
                },
            );
        }
        self.instances.contains_key(name) && !self.private.contains(name)
    }

    /// Adds an instance for `owner` alone, and gives its name.
    pub(super) fn declare_private(
        &mut self,
        owner: &str,
        own: &Block,
        origin: &Origin,
        findings: &mut Findings,
    ) -> SmolStr {
        let name = self.private_name(owner);
        self.declare(&name, own, origin, findings);
        name
    }

    /// As [`declare_private`](Self::declare_private), with values of our own choosing.
    pub(super) fn declare_built_in(
        &mut self,
        owner: &str,
        values: &[(&'static str, &str)],
    ) -> SmolStr {
        let name = self.private_name(owner);
        self.instances.insert(
            name.clone(),
            Policy {
                block: bind::built_in(self.module.block, values),
                origin: Origin::default(),
            },
        );
        name
    }

    pub(super) fn is_private(&self, name: &str) -> bool {
        self.private.contains(name)
    }

    /// Gives an instance these values where it has none.
    pub(super) fn default_to(&mut self, name: &str, values: &[(&'static str, &str)]) {
        if let Some(instance) = self.instances.get_mut(name) {
            instance
                .block
                .inherit(&bind::built_in(self.module.block, values));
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

    pub(super) fn declare(
        &mut self,
        name: &str,
        own: &Block,
        origin: &Origin,
        findings: &mut Findings,
    ) {
        let namesake = self
            .written
            .get(name)
            .and_then(|it| it.block())
            .filter(|_| self.is_breaker() && !own.has("baseConfig"));
        let block = match namesake {
            Some(namesake) => {
                if namesake.has("baseConfig") {
                    let message = format!(
                        "the instance `{name}` does not follow this `baseConfig`, as in Resilience4j; give it one of its own"
                    );
                    findings.warning(&namesake.origin("baseConfig"), message);
                }
                self.merged(&[own, namesake])
            }
            None => self.with_ancestors(own, None, findings),
        };
        self.instances.insert(
            name.into(),
            Policy {
                block,
                origin: origin.clone(),
            },
        );
    }

    /// For a config that has no `baseConfig`.
    fn parent_of_config(&self, name: &str) -> Option<&'static str> {
        (!self.is_breaker() && name != "default").then_some("default")
    }

    /// `config` is the block's name if it is a config, and not an instance.
    fn with_ancestors<'a>(
        &'a self,
        own: &'a Block,
        config: Option<&'a str>,
        findings: &mut Findings,
    ) -> Block {
        let mut chain = vec![own];
        let mut names = Vec::from_iter(config);
        let mut usual_parent = config.map_or(Some("default"), |name| self.parent_of_config(name));
        loop {
            let child = chain[chain.len() - 1];
            let Some(name) = child
                .text("baseConfig")
                .or(usual_parent.filter(|it| !names.contains(it)))
            else {
                break;
            };
            let origin = child.origin("baseConfig");
            let problem = match self.written.get(name).and_then(|it| it.block()) {
                None if name == "default" && !child.has("baseConfig") => break,
                None => format!(
                    "`baseConfig` names `{}`, which is not declared under `configs`{}",
                    origin.shown(),
                    self.declared_configs()
                ),
                // `configs.default` has a base, which is no circle, though that base would inherit from it.
                Some(_)
                    if names.contains(&name) && chain.iter().any(|it| !it.has("baseConfig")) =>
                {
                    break;
                }
                Some(_) if names.contains(&name) => format!(
                    "`baseConfig` is circular: `{}` ends up inheriting from itself",
                    origin.shown()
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
            findings.error(&origin, problem);
            break;
        }
        self.merged(&chain)
    }

    /// The end of a message about a name that is not among them.
    fn declared_configs(&self) -> String {
        let names: Vec<_> = self
            .written
            .0
            .keys()
            .take(9)
            .map(|name| format!("`{name}`"))
            .collect();
        if (1..9).contains(&names.len()) {
            format!("; there is {}", names.join(", "))
        } else {
            String::new()
        }
    }

    /// A block, and then its ancestors in order.
    fn merged(&self, chain: &[&Block]) -> Block {
        let mut merged = Block::default();
        for own in chain.iter().rev() {
            let mut parent = std::mem::replace(&mut merged, (*own).clone());
            parent.0.remove("baseConfig");
            if self.is_breaker() {
                for (_, predicate) in LISTS_AND_PREDICATES
                    .iter()
                    .filter(|(list, _)| own.has(list))
                {
                    parent.0.remove(*predicate);
                }
                if own.has("errorsThreshold") && !own.has("rule") {
                    merged.set(
                        "rule",
                        Value::Text("consecutive".into()),
                        own.origin("errorsThreshold"),
                    );
                }
            }
            merged.inherit(&parent);
        }
        let default = self.written.block("default");
        merged.inherit(&Block(
            ALWAYS_INHERITED
                .iter()
                .filter_map(|key| Some(((*key).into(), default.get(key)?.clone())))
                .collect(),
        ));
        merged
    }
}
