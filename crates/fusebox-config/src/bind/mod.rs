//! Typed keys, and the binding of a tree of text to them. This folder knows no particular key.

pub(crate) mod advice;
mod binder;
mod block;
mod key;
pub(crate) mod kind;
mod leaves;
mod scalar;
mod secret;
mod url;
mod value;
mod variables;

pub(crate) use binder::Binder;
pub(crate) use block::Block;
pub(crate) use key::{Key, Keys, each_key, find_key, key, keys};
pub(crate) use kind::Kind;
pub(crate) use scalar::parse_flag;
pub use secret::Secret;
pub use url::UpstreamUrl;
pub(crate) use value::{
    Amount, Choice, List, NameOrBlock, Reference, Setting, Text, Value, ValueType, choices,
};
pub(crate) use variables::path_of_variable;
