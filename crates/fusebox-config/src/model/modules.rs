//! The configs and instances of every module.

use std::collections::{BTreeMap, HashSet};

use fusebox::PatternKind;

use crate::bind::Block;
use crate::diagnostic::Findings;
use crate::patterns::MODULES;
use crate::patterns::shared::keys::BASE_CONFIG;
use crate::patterns::shared::{Configurable, Context, DEFAULT_CONFIG, Policies};

/// The policies of each of [`MODULES`], in the same order.
#[derive(Debug)]
pub(crate) struct Modules(Vec<Policies>);

impl Modules {
    pub(super) fn new(roots: &Block, fusebox: &Block, findings: &mut Findings) -> Self {
        Self(
            MODULES
                .iter()
                .map(|module| Policies::new(module, roots, fusebox, findings))
                .collect(),
        )
    }

    pub(crate) fn all(&self) -> &[Policies] {
        &self.0
    }

    pub(crate) fn all_mut(&mut self) -> &mut [Policies] {
        &mut self.0
    }

    pub(super) fn of<P: Configurable>(&self) -> &Policies {
        &self.0[const { index_of(P::KIND) }]
    }

    pub(super) fn of_mut<P: Configurable>(&mut self) -> &mut Policies {
        &mut self.0[const { index_of(P::KIND) }]
    }

    pub(super) fn fill_defaults(&mut self, findings: &mut Findings) {
        for policies in &mut self.0 {
            let module = policies.module;
            let blocks: Vec<_> = policies.all_mut().map(|policy| &mut policy.block).collect();
            if blocks.is_empty() {
                continue;
            }
            if let Some(fill_defaults) = module.fill_defaults {
                fill_defaults(blocks, findings);
            } else {
                let defaults = Block::defaults(module.policy_keys);
                for block in blocks {
                    block.inherit(&defaults);
                }
            }
        }
    }

    /// Builds and validates the settings of each instance of a pattern.
    pub(super) fn build<P: Configurable>(
        &self,
        context: &mut Context<'_>,
    ) -> BTreeMap<String, P::Settings> {
        self.check_configs::<P>(context);
        let instances = self.of::<P>().instances.iter();
        let built = instances.filter_map(|(name, policy)| {
            let settings = P::build(policy, context)?;
            if let Err(error) = P::validate(&settings)
                && !context.findings.has_errors()
            {
                let message = format!("{} `{name}`: {error}", P::KIND);
                context.findings.error(&policy.location, message);
            }
            Some((name.to_string(), settings))
        });
        built.collect()
    }

    /// A config is often half of a policy, so it is checked in full only if nothing inherits it.
    fn check_configs<P: Configurable>(&self, context: &mut Context<'_>) {
        let Policies {
            module,
            configs,
            instances,
            ..
        } = self.of::<P>();
        let bases: HashSet<_> = configs
            .values()
            .chain(instances.values())
            .filter_map(|policy| policy.block.get(BASE_CONFIG))
            .collect();
        for (name, config) in configs {
            context
                .error_types
                .listed(&config.block, module.error_lists, context.findings);
            let is_usual_parent = name == DEFAULT_CONFIG && configs.len() + instances.len() > 1;
            if !(is_usual_parent || bases.contains(&**name) || instances.contains_key(name)) {
                P::build(config, context);
            }
        }
    }
}

/// A pattern's index in [`MODULES`]. Call it in a constant, so that a missing module does not
/// compile.
pub(super) const fn index_of(pattern: PatternKind) -> usize {
    let mut index = 0;
    while MODULES[index].pattern as usize != pattern as usize {
        index += 1;
        assert!(index < MODULES.len(), "a pattern is missing from `MODULES`");
    }
    index
}
