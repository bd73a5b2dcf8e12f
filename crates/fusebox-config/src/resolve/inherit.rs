//! Which block each policy inherits from, as Resilience4j chooses it.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::diagnostic::Findings;
use crate::value::Block;

const MAX_CHAIN: usize = 64;

/// One module's blocks, each with what it inherits but without the built-in defaults.
pub(super) struct Policies<'a> {
    written: &'a Block,
    pub(super) instances: BTreeMap<SmolStr, Block>,
}

impl<'a> Policies<'a> {
    pub(super) fn new(module: &'a Block, findings: &mut Findings) -> Self {
        let mut policies = Self { written: module.block("configs"), instances: BTreeMap::new() };
        for (_, config, _) in policies.written.blocks() {
            policies.with_bases(config, findings);
        }
        for (name, instance, _) in module.block("instances").blocks() {
            policies.declare(name, instance, findings);
        }
        policies
    }

    pub(super) fn has_config(&self, name: &str) -> bool {
        self.written.has(name)
    }

    /// Adds an instance. With no `baseConfig`, its parent is the config of its name, or `default`.
    pub(super) fn declare(&mut self, name: &str, own: &Block, findings: &mut Findings) {
        let mut block = self.with_bases(own, findings);
        if !own.has("baseConfig") {
            let parent = if self.has_config(name) { name } else { "default" };
            block.inherit(&self.with_bases(self.written.block(parent), findings));
        }
        self.instances.insert(name.into(), block);
    }

    fn with_bases(&self, own: &Block, findings: &mut Findings) -> Block {
        let (mut block, mut child, mut chain) = (own.clone(), own, Vec::new());
        while let Some(name) = child.text("baseConfig") {
            let problem = if !self.has_config(name) {
                format!("`baseConfig` names `{name}`, which is not declared under `configs`")
            } else if chain.contains(&name) {
                format!("`baseConfig` is circular: `{name}` ends up inheriting from itself")
            } else if chain.len() == MAX_CHAIN {
                format!("`baseConfig` starts a chain of more than {MAX_CHAIN} configs")
            } else {
                chain.push(name);
                child = self.written.block(name);
                block.inherit(child);
                continue;
            };
            findings.error(&child.origin("baseConfig"), problem).showing(name);
            break;
        }
        block
    }
}
