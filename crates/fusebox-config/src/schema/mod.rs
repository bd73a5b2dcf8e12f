//! Every key that we read, once: its type, its range, its default and what it is for. Binding,
//! `check`, the JSON Schema and the reference page all follow from these tables.

pub(crate) mod breaker;
pub(crate) mod consumer;
pub(crate) mod hystrix;
pub(crate) mod json;
pub(crate) mod page;
pub(crate) mod policies;
pub(crate) mod sidecar;

use std::time::Duration;

use fusebox::PatternKind;

/// A block's keys, in groups so that blocks can share some.
pub(crate) type Keys = &'static [&'static [Key]];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) about: &'static str,
    /// As a user would write it.
    pub(crate) default: Option<&'static str>,
    pub(crate) alias: Option<&'static str>,
    /// Its name in older releases of Resilience4j.
    pub(crate) formerly: Option<&'static str>,
    /// A bare number up to this, which is read as milliseconds, was surely meant as seconds.
    pub(crate) too_few_millis: u64,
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
    /// A number of some unit that another key gives, or a duration with a unit of its own.
    Amount,
    Choice(&'static [&'static str]),
    /// A name, a path or the like.
    Word,
    /// Text whose every character counts, and that is never shown.
    Verbatim,
    Address,
    Url,
    List(&'static Kind),
    Block(Keys),
    /// A block whose keys count as its parent's.
    Group(Keys),
    /// Values under names that the user picks.
    Named(&'static Kind),
    /// The same, where a dot is part of the name.
    Dotted(&'static Kind),
    /// A policy's name, or a block of its keys.
    Policy(Keys),
    /// A key that is right in its own tool and does nothing here, and why not.
    Unused(&'static str),
}

const LARGEST: i64 = i32::MAX as i64;

pub(crate) const COUNT: Kind = Kind::Whole(1, 10_000_000);
pub(crate) const ONE_UP: Kind = Kind::Whole(1, LARGEST);
pub(crate) const ZERO_UP: Kind = Kind::Whole(0, LARGEST);
pub(crate) const INTEGER: Kind = Kind::Whole(-LARGEST - 1, LARGEST);
pub(crate) const PERCENT: Kind = Kind::Number(|n| (1.0..=100.0).contains(&n), "from 1 to 100");
pub(crate) const MULTIPLIER: Kind = Kind::Number(|n| n > 0.0, "above 0");
pub(crate) const JITTER: Kind = Kind::Number(|n| (0.0..1.0).contains(&n), "from 0 to below 1");
pub(crate) const ANY_DURATION: Kind = Kind::Duration(Duration::ZERO);
pub(crate) const NANOS_UP: Kind = Kind::Duration(Duration::from_nanos(1));
pub(crate) const MILLIS_UP: Kind = Kind::Duration(Duration::from_millis(1));
pub(crate) const WORDS: Kind = Kind::List(&Kind::Word);
pub(crate) const JVM_ONLY: Kind = Kind::Unused("it only makes sense on the JVM");

pub(crate) const fn key(name: &'static str, kind: Kind, about: &'static str) -> Key {
    Key {
        name,
        kind,
        about,
        default: None,
        alias: None,
        formerly: None,
        too_few_millis: 0,
    }
}

impl Key {
    pub(crate) const fn or(self, default: &'static str) -> Self {
        Self {
            default: Some(default),
            ..self
        }
    }

    pub(crate) const fn alias(self, alias: &'static str) -> Self {
        Self {
            alias: Some(alias),
            ..self
        }
    }

    pub(crate) const fn formerly(self, name: &'static str) -> Self {
        Self {
            formerly: Some(name),
            ..self
        }
    }

    pub(crate) const fn too_few_millis(self, millis: u64) -> Self {
        Self {
            too_few_millis: millis,
            ..self
        }
    }

    pub(crate) fn spellings(&self) -> impl Iterator<Item = &'static str> {
        [Some(self.name), self.alias, self.formerly]
            .into_iter()
            .flatten()
    }
}

pub(crate) fn each(keys: &[&'static [Key]]) -> impl DoubleEndedIterator<Item = &'static Key> {
    keys.iter().copied().flatten()
}

/// One of Resilience4j's modules.
#[derive(Debug)]
pub(crate) struct Module {
    /// Its key under `resilience4j` or `fusebox`.
    pub(crate) key: Key,
    pub(crate) pattern: PatternKind,
    /// The keys of one config or instance.
    pub(crate) block: Keys,
}

/// Its `configs`, its `instances` under either name, and any keys of the module as a whole.
macro_rules! module {
    ($name:literal, $pattern:ident, $block:expr, $instances:literal $(, $key:expr)*) => {{
        use $crate::schema::{Kind, Module, key};
        const OWN_KEYS: $crate::schema::Keys = &[&[
            key("configs", Kind::Named(&Kind::Block($block)), "Settings for instances to inherit."),
            key("instances", Kind::Named(&Kind::Block($block)), "The instances, by name.").alias($instances),
            key("tags", Kind::Dotted(&Kind::Word), "Labels for the metrics of its instances."),
            key("metrics", Kind::Unused("every module's metrics are exported, under their current names"), ""),
            $($key),*
        ]];
        Module { key: key($name, Kind::Block(OWN_KEYS), ""), pattern: fusebox::PatternKind::$pattern, block: $block }
    }};
}

pub(crate) use module;

/// A module's `…AspectOrder`.
const fn order(name: &'static str, default: &'static str) -> Key {
    key(
        name,
        INTEGER,
        "Its place in a pipeline; lower is further out.",
    )
    .or(default)
}

/// The keys that every config and instance has.
pub(crate) const EVERY_POLICY: &[Key] = &[
    key("baseConfig", Kind::Word, "The config to inherit from."),
    key(
        "eventConsumerBufferSize",
        Kind::Whole(1, 1_000_000),
        "How many events of each sort to keep.",
    )
    .or("100"),
    key(
        "subscribeForEvents",
        Kind::Flag,
        "Report successes, refusals and the like as events too.",
    )
    .or("false"),
];

pub(crate) const HEALTH: &[Key] = &[
    key(
        "registerHealthIndicator",
        Kind::Flag,
        "Show it in `/actuator/health`.",
    )
    .or("false"),
    key(
        "allowHealthIndicatorToFail",
        Kind::Flag,
        "Make `/actuator/health` fail while it is open, or at its limit.",
    )
    .or("false"),
];

#[rustfmt::skip]
pub(crate) const KEYED: &[Key] = &[
    key("keyBy", Kind::Word, "Gives each key of a route its own: `clientAddress`, or a header as in `header:X-Tenant`."),
    key("maxKeys", COUNT, "How many keys it remembers; by default, 10,000."),
    key("showKeys", Kind::Flag, "Show a header's values as they are. By default only a digest is shown."),
];

pub(crate) const STACK_TRACES: &[Key] = &[key("writableStackTraceEnabled", JVM_ONLY, "")];

pub(crate) const MODULES: [&Module; 6] = [
    &breaker::MODULE,
    &policies::RETRY,
    &policies::RATE_LIMITER,
    &policies::BULKHEAD,
    &policies::THREAD_POOL,
    &policies::TIME_LIMITER,
];

const MODULE_KEYS: &[Key] = &[
    MODULES[0].key,
    MODULES[1].key,
    MODULES[2].key,
    MODULES[3].key,
    MODULES[4].key,
    MODULES[5].key,
];

const JVM_MODULES: &[Key] = &[
    key("scheduled", JVM_ONLY, ""),
    key("micrometer", JVM_ONLY, ""),
];

pub(crate) const RESILIENCE4J: Key =
    key("resilience4j", Kind::Block(&[MODULE_KEYS, JVM_MODULES]), "");
pub(crate) const FUSEBOX: Key = key("fusebox", Kind::Block(&[sidecar::KEYS, MODULE_KEYS]), "");

pub(crate) const ROOTS: &[Key] = &[RESILIENCE4J, FUSEBOX];
