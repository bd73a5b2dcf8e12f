//! The report as text.

use std::fmt::{self, Display, Formatter};

use super::Report;
use crate::bind::{Block, Setting, Value};
use crate::diagnostic::Printable;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for policies in self.effective.modules.all() {
            let module = policies.module;
            // A config that instances use shows through their values.
            for (name, config) in policies
                .configs
                .iter()
                .filter(|_| policies.instances.is_empty())
            {
                section(
                    f,
                    &format!("{} config {name}", module.key),
                    None,
                    &config.block,
                )?;
            }
            for (name, instance) in &policies.instances {
                let sentence = self.config.sentence(module.pattern, name);
                section(
                    f,
                    &format!("{} {name}", module.key),
                    sentence,
                    &instance.block,
                )?;
            }
        }
        for (name, route, _) in self.effective.routes.blocks() {
            section(f, &format!("route {name}"), None, route)?;
        }
        for (name, consumer, _) in self.effective.consumers.blocks() {
            section(f, &format!("consumer {name}"), None, consumer)?;
        }
        if self.effective.routes.is_empty() && self.effective.consumers.is_empty() {
            Ok(())
        } else {
            section(f, "server", None, &self.effective.server)
        }
    }
}

fn section(
    f: &mut Formatter<'_>,
    title: &str,
    sentence: Option<String>,
    block: &Block,
) -> fmt::Result {
    writeln!(f, "{}", Printable(title))?;
    if let Some(sentence) = sentence {
        writeln!(f, "  {sentence}")?;
    }
    rows(f, "", block)?;
    writeln!(f)
}

/// Writes a row for each value. What the user wrote comes before the defaults.
fn rows(f: &mut Formatter<'_>, prefix: &str, block: &Block) -> fmt::Result {
    let mut settings: Vec<_> = block.shown().collect();
    settings.sort_by_key(|(_, setting)| {
        (
            setting.location.is_default(),
            setting.location.rank(),
            setting.location.line(),
        )
    });
    for (
        key,
        Setting {
            value, location, ..
        },
    ) in settings
    {
        let key = [prefix, key].concat();
        if let Value::Block(inner) = value {
            rows(f, &format!("{key}."), inner)?;
        } else {
            writeln!(
                f,
                "{}",
                Printable(&format!(
                    "    {key:<45} {:<14} {location}",
                    value.to_string()
                ))
            )?;
        }
    }
    Ok(())
}

impl Block {
    /// The settings that a report shows: all but the invalid ones.
    pub(super) fn shown(&self) -> impl Iterator<Item = (&str, &Setting)> {
        self.settings()
            .filter(|(_, setting)| !matches!(setting.value, Value::Invalid))
    }
}
