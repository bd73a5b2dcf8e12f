//! What `fusebox check` shows.

mod json;
mod sentences;
mod text;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::resolve::Effective;
use crate::value::{Setting, Value};
use crate::{Config, Diagnostic, InvalidConfig, Level, Origin};

/// Every value that is in effect, where it came from, and what looks wrong. There is one even for
/// configuration that has errors. It displays as text, without the diagnostics.
#[derive(Debug)]
pub struct Report {
    config: Config,
    effective: Effective,
}

impl Report {
    pub(crate) fn new(config: Config, mut effective: Effective) -> Self {
        // A variable that holds no name that we know may hold anything, a secret too.
        let doubtful = config
            .diagnostics
            .iter()
            .map(|it| &it.origin)
            .filter(|origin| origin.is_indirect());
        let doubtful: HashSet<_> = doubtful.map(Origin::to_string).collect();
        if !doubtful.is_empty() {
            let policies = effective
                .modules
                .0
                .iter_mut()
                .flat_map(|it| it.configs.values_mut().chain(it.instances.values_mut()));
            let blocks = policies.map(|policy| &mut policy.block).chain([
                &mut effective.routes,
                &mut effective.consumers,
                &mut effective.server,
            ]);
            blocks
                .flat_map(|block| block.0.values_mut())
                .for_each(|setting| hide(setting, &doubtful));
        }
        Self { config, effective }
    }

    /// The findings, in the order of the sources.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.config.diagnostics
    }

    /// Every file that was read, or could not be: the sources in their order, and then the fallbacks.
    pub fn files(&self) -> &[PathBuf] {
        &self.config.files
    }

    /// How many findings are of this level.
    pub fn count(&self, level: Level) -> usize {
        self.diagnostics()
            .iter()
            .filter(|diagnostic| diagnostic.level == level)
            .count()
    }

    /// The configuration, unless it has errors.
    pub fn into_config(self) -> Result<Config, InvalidConfig> {
        if self.count(Level::Error) > 0 {
            return Err(InvalidConfig {
                diagnostics: self.config.diagnostics,
            });
        }
        Ok(self.config)
    }
}

fn hide(Setting { value, origin, .. }: &mut Setting, doubtful: &HashSet<String>) {
    match value {
        Value::Text(text) if origin.is_indirect() && doubtful.contains(&origin.to_string()) => {
            *text = origin.shown().into()
        }
        Value::List(items) => Arc::make_mut(items)
            .iter_mut()
            .for_each(|item| hide(item, doubtful)),
        Value::Block(block) => block
            .0
            .values_mut()
            .for_each(|setting| hide(setting, doubtful)),
        _ => {}
    }
}
