//! Every key that we read, once: its type, its range, its default and what it is for.

pub(crate) mod breaker;
pub(crate) mod sidecar;

use std::time::Duration;

/// A block's keys, in groups so that blocks can share some.
pub(crate) type Keys = &'static [&'static [Key]];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    /// As a user would write it.
    pub(crate) default: Option<&'static str>,
    pub(crate) aliases: &'static [&'static str],
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Flag,
    /// From the first to the second, inclusive.
    Whole(i64, i64),
    /// The test of a number, and its wording.
    Number(fn(f64) -> bool, &'static str),
    /// At least this long.
    Duration(Duration),
    Choice(&'static [&'static str]),
    /// A name, a path or the like.
    Word,
    /// Text whose every character counts.
    Verbatim,
    Address,
    Url,
    List(&'static Kind),
    Block(Keys),
    /// Values under names that the user picks.
    Named(&'static Kind),
    /// A policy's name, or a block of its keys.
    Policy(Keys),
}

pub(crate) const COUNT: Kind = Kind::Whole(1, 10_000_000);
pub(crate) const PERCENT: Kind = Kind::Number(|n| (1.0..=100.0).contains(&n), "from 1 to 100");
pub(crate) const MULTIPLIER: Kind = Kind::Number(|n| n > 0.0, "above 0");
pub(crate) const JITTER: Kind = Kind::Number(|n| (0.0..1.0).contains(&n), "from 0 to below 1");
pub(crate) const ANY_DURATION: Kind = Kind::Duration(Duration::ZERO);
pub(crate) const NANOS_UP: Kind = Kind::Duration(Duration::from_nanos(1));
pub(crate) const MILLIS_UP: Kind = Kind::Duration(Duration::from_millis(1));

pub(crate) const fn key(name: &'static str, kind: Kind) -> Key {
    Key { name, kind, default: None, aliases: &[] }
}

impl Key {
    pub(crate) const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub(crate) const fn alias(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}

pub(crate) fn each(keys: Keys) -> impl Iterator<Item = &'static Key> {
    keys.iter().copied().flatten()
}

const MODULES: &[Key] = &[key("circuitbreaker", Kind::Block(breaker::MODULE))];

pub(crate) const RESILIENCE4J: Key = key("resilience4j", Kind::Block(&[MODULES]));
pub(crate) const FUSEBOX: Key = key("fusebox", Kind::Block(&[sidecar::KEYS, MODULES]));
