//! The declaration of a key. Binding, `check`, the JSON Schema and the reference page all follow
//! from it.

use std::fmt;
use std::marker::PhantomData;

use super::kind::{Kind, Type};
use super::value::Value;
use crate::read::is_same_name;

/// A block's keys, in groups so that blocks can share some.
pub(crate) type Keys = &'static [&'static [Key]];

/// A key whose value is read as a `T`. A plain `Key` is one in a list of keys of mixed types.
pub(crate) struct Key<T = ()> {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    /// The description for users. A key with none is left off the reference page.
    pub(crate) about: &'static str,
    pub(crate) default: Option<fn() -> Value>,
    pub(crate) alias: Option<&'static str>,
    /// The key's name in older releases of Resilience4j.
    pub(crate) formerly: Option<&'static str>,
    /// A bare number up to this, which is read as milliseconds, was surely meant as seconds.
    pub(crate) too_few_millis: u64,
    /// Whether the key's name gives its unit, so that its default is shown as a bare number.
    pub(crate) is_in_millis: bool,
    value_type: PhantomData<fn() -> T>,
}

/// Declares a constant for each key, and one for the group that lists them in order.
///
/// ```text
/// keys! {
///     const GROUP;
///     MAX_CALLS: u32 = key("maxConcurrentCalls", ONE_UP, "How many calls may run at once."),
///         default Settings::default().max_calls;
/// }
/// ```
macro_rules! keys {
    (
        $(#[$attribute:meta])*
        $visibility:vis const $group:ident;
        $($name:ident: $type:ty = $key:expr $(, default $default:expr)?;)+
    ) => {
        $(
            pub(crate) const $name: $crate::bind::Key<$type> = $key
                $(.with_default(|| <$type as $crate::bind::ValueType>::write($default)))?;
        )+
        $(#[$attribute])*
        $visibility const $group: &[$crate::bind::Key] = &[$($name.untyped()),+];
    };
}

pub(crate) use keys;

pub(crate) const fn key<T>(name: &'static str, value_type: Type<T>, about: &'static str) -> Key<T> {
    Key::new(name, value_type.kind, about)
}

impl<T> Key<T> {
    pub(super) const fn new(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self {
            name,
            kind,
            about,
            default: None,
            alias: None,
            formerly: None,
            too_few_millis: 0,
            is_in_millis: false,
            value_type: PhantomData,
        }
    }

    /// Use through [`keys!`], which checks the default's type.
    pub(crate) const fn with_default(mut self, default: fn() -> Value) -> Self {
        self.default = Some(default);
        self
    }

    pub(crate) const fn with_type(self, value_type: Type<T>) -> Self {
        self.with_kind(value_type.kind)
    }

    pub(super) const fn with_kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    pub(crate) const fn about(mut self, about: &'static str) -> Self {
        self.about = about;
        self
    }

    pub(crate) const fn alias(mut self, alias: &'static str) -> Self {
        self.alias = Some(alias);
        self
    }

    pub(crate) const fn formerly(mut self, name: &'static str) -> Self {
        self.formerly = Some(name);
        self
    }

    pub(crate) const fn too_few_millis(mut self, millis: u64) -> Self {
        self.too_few_millis = millis;
        self
    }

    pub(crate) const fn in_millis(mut self) -> Self {
        self.is_in_millis = true;
        self
    }

    pub(crate) const fn untyped(self) -> Key {
        Key {
            name: self.name,
            kind: self.kind,
            about: self.about,
            default: self.default,
            alias: self.alias,
            formerly: self.formerly,
            too_few_millis: self.too_few_millis,
            is_in_millis: self.is_in_millis,
            value_type: PhantomData,
        }
    }

    /// Whether `name` is one of the key's spellings.
    pub(crate) fn is_spelt(&self, name: &str) -> bool {
        let is_same = |known| is_same_name(name, known);
        is_same(self.name) || self.alias.is_some_and(is_same) || self.formerly.is_some_and(is_same)
    }

    /// The default as a user would write it, unless there is none or it is an empty list.
    pub(crate) fn default_text(&self) -> Option<String> {
        match self.default?() {
            Value::List(items) if items.is_empty() => None,
            Value::Duration(duration) if self.is_in_millis => {
                Some(duration.as_millis().to_string())
            }
            value => Some(value.to_string()),
        }
    }
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

impl<T> fmt::Display for Key<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl<T> fmt::Debug for Key<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub(crate) fn each_key(keys: &[&'static [Key]]) -> impl DoubleEndedIterator<Item = &'static Key> {
    keys.iter().copied().flatten()
}

/// The key that a user means by `name`.
pub(crate) fn find_key(name: &str, keys: &[&'static [Key]]) -> Option<&'static Key> {
    each_key(keys).find(|key| key.is_spelt(name))
}
