use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;

use crate::{Origin, Secret, UpstreamUrl};

/// A typed value, and where it came from.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub(crate) value: Value,
    pub(crate) origin: Origin,
    /// How many blocks up it was inherited from: 0 for a block's own.
    pub(crate) distance: u8,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Flag(bool),
    Number(f64),
    Duration(Duration),
    Text(SmolStr),
    /// Text that is never shown.
    Verbatim(SmolStr),
    Address(SocketAddr),
    Url(UpstreamUrl),
    List(Arc<[Setting]>),
    Block(Block),
    /// It was written but is wrong, which has been reported. It is not missing.
    Invalid,
}

/// Settings by their keys' proper names, or blocks by the names that the user gave them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block(pub(crate) BTreeMap<SmolStr, Setting>);

/// The getters give nothing for a key that is unset or invalid.
impl Block {
    pub(crate) fn get(&self, key: &str) -> Option<&Setting> {
        self.0.get(key)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Whether a user wrote it, here or in a block that this one inherits from.
    pub(crate) fn is_written(&self, key: &str) -> bool {
        self.get(key)
            .is_some_and(|setting| !setting.origin.is_default())
    }

    pub(crate) fn set(&mut self, key: &str, value: Value, origin: Origin) {
        self.0.insert(key.into(), Setting::new(value, origin));
    }

    pub(crate) fn origin(&self, key: &str) -> Origin {
        self.get(key)
            .map(|setting| setting.origin.clone())
            .unwrap_or_default()
    }

    pub(crate) fn value(&self, key: &str) -> Option<&Value> {
        Some(&self.get(key)?.value)
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        matches!(self.value(key), Some(Value::Flag(true)))
    }

    pub(crate) fn number(&self, key: &str) -> Option<f64> {
        if let Value::Number(number) = self.value(key)? {
            Some(*number)
        } else {
            None
        }
    }

    pub(crate) fn count(&self, key: &str) -> Option<u32> {
        self.number(key).map(|number| number as u32)
    }

    pub(crate) fn duration(&self, key: &str) -> Option<Duration> {
        if let Value::Duration(duration) = self.value(key)? {
            Some(*duration)
        } else {
            None
        }
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    /// Without the white space around it, such as the newline that ends a mounted secret.
    pub(crate) fn secret(&self, key: &str) -> Option<Secret> {
        self.text(key)
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(|it| Secret(it.into()))
    }

    pub(crate) fn url(&self, key: &str) -> Option<&UpstreamUrl> {
        if let Value::Url(url) = self.value(key)? {
            Some(url)
        } else {
            None
        }
    }

    pub(crate) fn list(&self, key: &str) -> &[Setting] {
        if let Some(Value::List(items)) = self.value(key) {
            items
        } else {
            &[]
        }
    }

    /// The block under `key`, which is empty if there is none.
    pub(crate) fn block(&self, key: &str) -> &Self {
        static EMPTY: Block = Block(BTreeMap::new());
        self.get(key).and_then(Setting::block).unwrap_or(&EMPTY)
    }

    /// The blocks in this one, with their names and origins.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = (&str, &Self, &Origin)> {
        self.0
            .iter()
            .filter_map(|(name, it)| Some((name.as_str(), it.block()?, &it.origin)))
    }

    /// Takes from `parent` each key that it lacks.
    pub(crate) fn inherit(&mut self, parent: &Self) {
        for (key, setting) in &parent.0 {
            self.0.entry(key.clone()).or_insert_with(|| Setting {
                distance: setting.distance.saturating_add(1),
                ..setting.clone()
            });
        }
    }

    /// Merges `other` in at every level. Where both have a value, the later source's wins.
    pub(crate) fn merge(&mut self, other: Self) {
        for (key, theirs) in other.0 {
            match (self.0.get_mut(&key), theirs) {
                (
                    Some(Setting {
                        value: Value::Block(ours),
                        ..
                    }),
                    Setting {
                        value: Value::Block(theirs),
                        ..
                    },
                ) => ours.merge(theirs),
                (Some(ours), theirs) if ours.origin.rank() > theirs.origin.rank() => {}
                (_, theirs) => drop(self.0.insert(key, theirs)),
            }
        }
    }
}

impl Setting {
    pub(crate) fn new(value: Value, origin: Origin) -> Self {
        Self {
            value,
            origin,
            distance: 0,
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Value::Text(text) | Value::Verbatim(text) = &self.value {
            Some(text)
        } else {
            None
        }
    }

    pub(crate) fn block(&self) -> Option<&Block> {
        if let Value::Block(block) = &self.value {
            Some(block)
        } else {
            None
        }
    }
}
