//! What a key accepts, and the Rust type that its value is then read as.

use std::marker::PhantomData;
use std::net::SocketAddr;
use std::time::Duration;

use super::{Amount, Block, Choice, Keys, List, NameOrBlock, Text, UpstreamUrl};

/// What a key accepts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Flag,
    /// A whole number in this inclusive range.
    Whole(i64, i64),
    /// A number that passes this test, with the test in words.
    Number(fn(f64) -> bool, &'static str),
    /// A duration that is at least this long.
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
    /// Blocks under names that the user picks.
    Named(Keys),
    /// Values under names that the user picks, in which a dot is part of the name.
    Dotted(&'static Kind),
    /// A policy's name, or a block of its keys.
    NameOrBlock(Keys),
    /// A key that is right in its own tool and does nothing here, with the reason.
    Unused(&'static str),
}

impl Kind {
    /// The keys directly below a key of this kind, if it is a block.
    pub(crate) fn keys(self) -> Option<Keys> {
        match self {
            Self::Block(keys) | Self::Group(keys) | Self::NameOrBlock(keys) => Some(keys),
            _ => None,
        }
    }
}

/// A [`Kind`] whose values are read as a `T`.
pub(crate) struct Type<T> {
    pub(super) kind: Kind,
    value_type: PhantomData<fn() -> T>,
}

impl<T> Clone for Type<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Type<T> {}

const fn typed<T>(kind: Kind) -> Type<T> {
    Type {
        kind,
        value_type: PhantomData,
    }
}

/// Java's largest `int`.
const LARGEST: u32 = i32::MAX as u32;

pub(crate) const FLAG: Type<bool> = typed(Kind::Flag);
pub(crate) const COUNT: Type<u32> = whole(1, 10_000_000);
pub(crate) const ONE_UP: Type<u32> = whole(1, LARGEST);
pub(crate) const ZERO_UP: Type<u32> = whole(0, LARGEST);
pub(crate) const BYTES: Type<u32> = whole(16_384, u32::MAX);
pub(crate) const INTEGER: Type<i32> = integer_from(i32::MIN);
pub(crate) const PERCENT: Type<f64> =
    number(|percent| (1.0..=100.0).contains(&percent), "from 1 to 100");
pub(crate) const ANY_DURATION: Type<Duration> = duration_from(Duration::ZERO);
pub(crate) const NANOS_UP: Type<Duration> = duration_from(Duration::from_nanos(1));
pub(crate) const MILLIS_UP: Type<Duration> = duration_from(Duration::from_millis(1));
pub(crate) const AMOUNT: Type<Amount> = typed(Kind::Amount);
pub(crate) const WORD: Type<Text> = typed(Kind::Word);
pub(crate) const VERBATIM: Type<Text> = typed(Kind::Verbatim);
pub(crate) const ADDRESS: Type<SocketAddr> = typed(Kind::Address);
pub(crate) const URL: Type<UpstreamUrl> = typed(Kind::Url);
pub(crate) const WORD_LIST: Type<List> = typed(Kind::List(&Kind::Word));
pub(crate) const VERBATIM_LIST: Type<List> = typed(Kind::List(&Kind::Verbatim));
pub(crate) const URL_LIST: Type<List> = typed(Kind::List(&Kind::Url));
pub(crate) const WORD_MAP: Type<Block> = typed(Kind::Dotted(&Kind::Word));
pub(crate) const VERBATIM_MAP: Type<Block> = typed(Kind::Dotted(&Kind::Verbatim));
pub(crate) const WORD_LIST_MAP: Type<Block> = typed(Kind::Dotted(&Kind::List(&Kind::Word)));
pub(crate) const JVM_ONLY: Type<()> = unused("it only makes sense on the JVM");

pub(crate) const fn whole(min: u32, max: u32) -> Type<u32> {
    typed(Kind::Whole(min as i64, max as i64))
}

pub(crate) const fn integer_from(min: i32) -> Type<i32> {
    typed(Kind::Whole(min as i64, LARGEST as i64))
}

pub(crate) const fn number(is_valid: fn(f64) -> bool, range: &'static str) -> Type<f64> {
    typed(Kind::Number(is_valid, range))
}

pub(crate) const fn duration_from(min: Duration) -> Type<Duration> {
    typed(Kind::Duration(min))
}

pub(crate) const fn choice<T: Choice>() -> Type<T> {
    typed(Kind::Choice(T::NAMES))
}

/// A choice that is passed on as text.
pub(crate) const fn one_of(words: &'static [&'static str]) -> Type<Text> {
    typed(Kind::Choice(words))
}

pub(crate) const fn block(keys: Keys) -> Type<Block> {
    typed(Kind::Block(keys))
}

pub(crate) const fn group(keys: Keys) -> Type<()> {
    typed(Kind::Group(keys))
}

pub(crate) const fn named(keys: Keys) -> Type<Block> {
    typed(Kind::Named(keys))
}

pub(crate) const fn name_or_block(keys: Keys) -> Type<NameOrBlock> {
    typed(Kind::NameOrBlock(keys))
}

pub(crate) const fn unused(why: &'static str) -> Type<()> {
    typed(Kind::Unused(why))
}
