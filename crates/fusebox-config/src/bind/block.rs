//! A block of bound values, which is read through typed keys.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::{Key, List, Secret, Setting, Text, Value, ValueType, each_key};
use crate::location::Location;

/// Settings by their keys' proper names, or by the names that the user gave them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block(pub(super) BTreeMap<SmolStr, Setting>);

/// Access by key.
impl Block {
    /// The value, unless the key is unset or its value is invalid.
    pub(crate) fn get<T: ValueType>(&self, key: Key<T>) -> Option<T::Output<'_>> {
        T::read(&self.0.get(key.name)?.value)
    }

    pub(crate) fn flag(&self, key: Key<bool>) -> bool {
        self.get(key) == Some(true)
    }

    /// The text without the white space around it, such as the newline that ends a mounted secret.
    pub(crate) fn secret(&self, key: Key<Text>) -> Option<Secret> {
        let text = self.get(key)?.trim();
        (!text.is_empty()).then(|| Secret(text.into()))
    }

    /// The list under `key`, which is empty if there is none.
    pub(crate) fn list(&self, key: Key<List>) -> &[Setting] {
        self.get(key).unwrap_or_default()
    }

    /// The block under `key`, which is empty if there is none.
    pub(crate) fn block(&self, key: Key<Self>) -> &Self {
        self.named_block(key.name)
    }

    pub(crate) fn setting<T>(&self, key: Key<T>) -> Option<&Setting> {
        self.0.get(key.name)
    }

    /// Whether the key is set, even to an invalid value.
    pub(crate) fn has<T>(&self, key: Key<T>) -> bool {
        self.0.contains_key(key.name)
    }

    /// Whether a user wrote the key, here or in a block that this one inherits from.
    pub(crate) fn is_written<T>(&self, key: Key<T>) -> bool {
        self.setting(key)
            .is_some_and(|setting| !setting.location.is_default())
    }

    pub(crate) fn location<T>(&self, key: Key<T>) -> Location {
        self.setting(key)
            .map(|setting| setting.location.clone())
            .unwrap_or_default()
    }

    pub(crate) fn set<T: ValueType>(&mut self, key: Key<T>, value: T::Output<'_>, at: Location) {
        self.insert(key, Setting::new(T::write(value), at));
    }

    /// Adds a built-in value.
    pub(crate) fn with<T: ValueType>(mut self, key: Key<T>, value: T::Output<'_>) -> Self {
        self.set(key, value, Location::default());
        self
    }

    pub(crate) fn insert<T>(&mut self, key: Key<T>, setting: Setting) {
        self.0.insert(SmolStr::new_static(key.name), setting);
    }

    pub(crate) fn remove<T>(&mut self, key: Key<T>) -> Option<Setting> {
        self.0.remove(key.name)
    }

    /// A block of this one's settings for `keys` alone.
    pub(crate) fn only(&self, keys: &[&'static [Key]]) -> Self {
        each_key(keys)
            .filter_map(|key| Some((key.name, self.0.get(key.name)?.clone())))
            .collect()
    }
}

/// Access by the names that users pick, such as those of routes and instances.
impl Block {
    pub(crate) fn named(&self, name: &str) -> Option<&Setting> {
        self.0.get(name)
    }

    /// The block of this name, which is empty if there is none.
    pub(crate) fn named_block(&self, name: &str) -> &Self {
        static EMPTY: Block = Block(BTreeMap::new());
        self.named(name).and_then(Setting::block).unwrap_or(&EMPTY)
    }

    pub(crate) fn insert_named(&mut self, name: &str, setting: Setting) {
        self.0.insert(name.into(), setting);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn settings(&self) -> impl Iterator<Item = (&str, &Setting)> {
        self.0.iter().map(|(name, setting)| (&**name, setting))
    }

    pub(crate) fn settings_mut(&mut self) -> impl Iterator<Item = &mut Setting> {
        self.0.values_mut()
    }

    /// The blocks in this one, with their names and locations.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = (&str, &Self, &Location)> {
        self.settings()
            .filter_map(|(name, setting)| Some((name, setting.block()?, &setting.location)))
    }

    pub(crate) fn blocks_mut(&mut self) -> impl Iterator<Item = (&str, &mut Self, &Location)> {
        self.0
            .iter_mut()
            .filter_map(|(name, setting)| match &mut setting.value {
                Value::Block(block) => Some((&**name, block, &setting.location)),
                _ => None,
            })
    }
}

/// Defaults, inheritance and merging.
impl Block {
    /// The defaults of those of `keys` that have one.
    pub(crate) fn defaults(keys: &[&'static [Key]]) -> Self {
        each_key(keys)
            .filter_map(|key| Some((key.name, Setting::new(key.default?(), Location::default()))))
            .collect()
    }

    /// A copy of this block, with the defaults of the `keys` that it lacks.
    pub(crate) fn with_defaults(&self, keys: &[&'static [Key]]) -> Self {
        let mut block = self.clone();
        block.inherit(&Self::defaults(keys));
        block
    }

    /// Takes from `parent` each key that this block lacks.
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
            let Some(ours) = self.0.get_mut(&key) else {
                self.0.insert(key, theirs);
                continue;
            };
            match (&mut ours.value, theirs.value) {
                (Value::Block(our_block), Value::Block(their_block)) => {
                    our_block.merge(their_block)
                }
                _ if ours.location.rank() > theirs.location.rank() => {}
                (_, value) => *ours = Setting { value, ..theirs },
            }
        }
    }
}

impl<Name: Into<SmolStr>> FromIterator<(Name, Setting)> for Block {
    fn from_iter<I: IntoIterator<Item = (Name, Setting)>>(settings: I) -> Self {
        let settings = settings.into_iter();
        Self(
            settings
                .map(|(name, setting)| (name.into(), setting))
                .collect(),
        )
    }
}
