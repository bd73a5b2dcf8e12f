//! Bound values, and the Rust types that they are read as.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;

use super::{Block, UpstreamUrl};
use crate::location::Location;

/// A value, and where it was written.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub(crate) value: Value,
    pub(crate) location: Location,
    /// How many blocks up the value was inherited from: 0 for a block's own.
    pub(crate) distance: u8,
}

impl Setting {
    pub(crate) fn new(value: Value, location: Location) -> Self {
        Self {
            value,
            location,
            distance: 0,
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        Text::read(&self.value)
    }

    pub(crate) fn block(&self) -> Option<&Block> {
        Block::read(&self.value)
    }

    pub(crate) fn list(&self) -> &[Self] {
        List::read(&self.value).unwrap_or_default()
    }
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
    /// A value that is wrong, and has been reported. Its key does not count as missing.
    Invalid,
}

/// The value as `check` shows it, without secrets.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Duration(duration) if duration.is_zero() => f.write_str("0"),
            Self::Duration(duration) => write!(f, "{duration:?}"),
            Self::Text(text) => text.fmt(f),
            Self::Verbatim(text) => write!(f, "({} bytes)", text.len()),
            Self::Address(address) => address.fmt(f),
            Self::Url(url) => url.fmt(f),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(|item| item.value.to_string()).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Self::Block(_) | Self::Invalid => f.write_str("…"),
        }
    }
}

/// The `T` of a [`Key<T>`](super::Key): converts between a [`Value`] and a Rust type.
pub(crate) trait ValueType {
    /// What reading gives, which may borrow from the block.
    type Output<'a>;

    fn read(value: &Value) -> Option<Self::Output<'_>>;

    fn write(value: Self::Output<'_>) -> Value;
}

/// Implements [`ValueType`] for a type that one variant of [`Value`] holds.
macro_rules! value_type {
    ($type:ty as $output:ty, $variant:ident, |$held:ident| $read:expr, |$given:ident| $write:expr) => {
        impl ValueType for $type {
            type Output<'a> = $output;

            fn read(value: &Value) -> Option<Self::Output<'_>> {
                match value {
                    Value::$variant($held) => Some($read),
                    _ => None,
                }
            }

            fn write($given: Self::Output<'_>) -> Value {
                Value::$variant($write)
            }
        }
    };
}

value_type! { bool as bool, Flag, |flag| *flag, |flag| flag }
value_type! { u32 as u32, Number, |number| *number as u32, |number| number.into() }
value_type! { i32 as i32, Number, |number| *number as i32, |number| number.into() }
value_type! { f64 as f64, Number, |number| *number, |number| number }
value_type! { Duration as Duration, Duration, |duration| *duration, |duration| duration }
value_type! { SocketAddr as SocketAddr, Address, |address| *address, |address| address }
value_type! { UpstreamUrl as &'a UpstreamUrl, Url, |url| url, |url| url.clone() }
value_type! { Block as &'a Block, Block, |block| block, |block| block.clone() }
value_type! { List as &'a [Setting], List, |items| items, |items| items.into() }

/// The type of a key that is read as a slice of settings.
pub(crate) enum List {}

/// The type of a key that is read as a `&str`.
pub(crate) enum Text {}

impl ValueType for Text {
    type Output<'a> = &'a str;

    fn read(value: &Value) -> Option<&str> {
        match value {
            Value::Text(text) | Value::Verbatim(text) => Some(text),
            _ => None,
        }
    }

    fn write(text: &str) -> Value {
        Value::Text(text.into())
    }
}

/// The type of a key that is read as a [`Reference`].
pub(crate) enum NameOrBlock {}

/// A policy that is given by its name, or written in place.
#[derive(Clone, Copy)]
pub(crate) enum Reference<'a> {
    Name(&'a str),
    Inline(&'a Block),
}

impl ValueType for NameOrBlock {
    type Output<'a> = Reference<'a>;

    fn read(value: &Value) -> Option<Reference<'_>> {
        let name = Text::read(value).map(Reference::Name);
        name.or_else(|| Block::read(value).map(Reference::Inline))
    }

    fn write(reference: Reference<'_>) -> Value {
        match reference {
            Reference::Name(name) => Text::write(name),
            Reference::Inline(block) => Block::write(block),
        }
    }
}

/// A length of time whose unit may be in another key.
#[derive(Clone, Copy)]
pub(crate) enum Amount {
    Units(f64),
    Duration(Duration),
}

impl ValueType for Amount {
    type Output<'a> = Self;

    fn read(value: &Value) -> Option<Self> {
        let units = f64::read(value).map(Self::Units);
        units.or_else(|| Duration::read(value).map(Self::Duration))
    }

    fn write(amount: Self) -> Value {
        match amount {
            Self::Units(units) => Value::Number(units),
            Self::Duration(duration) => Value::Duration(duration),
        }
    }
}

/// A type whose values users write as one of a few names. Implement it with [`choices!`].
pub(crate) trait Choice: Copy + PartialEq + 'static {
    const NAMES: &'static [&'static str];
    /// The value of each of the names.
    const VALUES: &'static [Self];

    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        Self::NAMES
            .iter()
            .copied()
            .zip(Self::VALUES.iter().copied())
    }

    fn name(self) -> &'static str {
        let found = Self::all().find(|(_, choice)| *choice == self);
        found.map_or("", |(name, _)| name)
    }
}

impl<T: Choice> ValueType for T {
    type Output<'a> = T;

    fn read(value: &Value) -> Option<T> {
        let text = Text::read(value)?;
        T::all().find_map(|(name, choice)| (name == text).then_some(choice))
    }

    fn write(choice: T) -> Value {
        Text::write(choice.name())
    }
}

/// Implements [`Choice`] from a list of names and their values.
macro_rules! choices {
    ($type:ty: $($name:literal => $value:expr),+ $(,)?) => {
        impl $crate::bind::Choice for $type {
            const NAMES: &'static [&'static str] = &[$($name),+];
            const VALUES: &'static [Self] = &[$($value),+];
        }
    };
}

pub(crate) use choices;
