//! The report as JSON.

use std::collections::BTreeMap;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

use super::Report;
use crate::bind::{Block, Setting, Value};
use crate::model::schema::{CONSUMERS, ROUTES};
use crate::patterns::shared::module::{CONFIGS, INSTANCES};
use crate::patterns::shared::{Policies, Policy};

impl Report {
    /// The report as JSON. Keys are in camelCase, and durations are numbers of milliseconds.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for policies in self.effective.modules.all() {
            map.serialize_entry(policies.module.key.name, policies)?;
        }
        map.serialize_entry("server", &self.effective.server)?;
        for (key, owners) in [
            (ROUTES.name, &self.effective.routes),
            (CONSUMERS.name, &self.effective.consumers),
        ] {
            let owners: BTreeMap<_, _> = owners
                .blocks()
                .map(|(name, block, _)| (name, block))
                .collect();
            map.serialize_entry(key, &owners)?;
        }
        let diagnostics = self.diagnostics().iter().map(|finding| {
            json!({
                "level": finding.level.to_string(),
                "file": finding.location.file(),
                "line": finding.location.line(),
                "message": finding.message,
            })
        });
        map.serialize_entry("diagnostics", &diagnostics.collect::<Vec<_>>())?;
        map.end()
    }
}

impl Serialize for Policies {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([
            (CONFIGS.name, &self.configs),
            (INSTANCES.name, &self.instances),
        ])
    }
}

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.block.serialize(serializer)
    }
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.shown())
    }
}

impl Serialize for Setting {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("value", &self.value)?;
        map.serialize_entry("from", &format_args!("{}", self.location))?;
        map.end()
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Flag(flag) => serializer.serialize_bool(*flag),
            Self::Number(number) if number.fract() == 0.0 && number.abs() < 1e18 => {
                serializer.serialize_i64(*number as i64)
            }
            Self::Number(number) => serializer.serialize_f64(*number),
            Self::Duration(duration) => {
                Self::Number(duration.as_nanos() as f64 / 1e6).serialize(serializer)
            }
            Self::List(items) => serializer.collect_seq(items.iter().map(|item| &item.value)),
            Self::Block(block) => block.serialize(serializer),
            text => serializer.collect_str(text),
        }
    }
}
