//! What is shown to users: the report of `fusebox check`, the reference page and the JSON Schema.

mod json;
mod json_schema;
mod reference;
mod text;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use json_schema::json_schema;
pub use reference::reference_page;

use crate::bind::{Setting, Value};
use crate::diagnostic::{Diagnostic, InvalidConfig, Level};
use crate::location::Location;
use crate::model::{Config, Effective};

/// Every value that is in effect, where it came from, and what looks wrong. There is one even for
/// configuration that has errors. It displays as text, without the diagnostics.
#[derive(Debug)]
pub struct Report {
    config: Config,
    effective: Effective,
}

impl Report {
    pub(crate) fn new(config: Config, mut effective: Effective) -> Self {
        // A variable whose value caused a finding may hold anything, a secret too.
        let doubtful = config
            .diagnostics
            .iter()
            .map(|finding| &finding.location)
            .filter(|location| location.is_indirect());
        let doubtful: HashSet<_> = doubtful.map(Location::to_string).collect();
        if !doubtful.is_empty() {
            let modules = effective.modules.all_mut().iter_mut();
            let policies = modules.flat_map(|policies| policies.all_mut());
            let blocks = policies.map(|policy| &mut policy.block).chain([
                &mut effective.routes,
                &mut effective.consumers,
                &mut effective.server,
            ]);
            for setting in blocks.flat_map(|block| block.settings_mut()) {
                hide(setting, &doubtful);
            }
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

/// Replaces each text that came from a `doubtful` variable with what is safe to show.
fn hide(
    Setting {
        value, location, ..
    }: &mut Setting,
    doubtful: &HashSet<String>,
) {
    match value {
        Value::Text(text) if location.is_indirect() && doubtful.contains(&location.to_string()) => {
            *text = location.shown().into()
        }
        Value::List(items) => Arc::make_mut(items)
            .iter_mut()
            .for_each(|item| hide(item, doubtful)),
        Value::Block(block) => block
            .settings_mut()
            .for_each(|setting| hide(setting, doubtful)),
        _ => {}
    }
}
