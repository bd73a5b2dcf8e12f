//! What the patterns have in common.

pub(super) mod backoff;
mod error_types;
mod inherit;
mod java_classes;
pub(crate) mod keyed;
pub(crate) mod keys;
pub(crate) mod module;
pub(super) mod wording;

pub(super) use error_types::FilterKeys;
pub(crate) use error_types::{ErrorTypes, Predicates};
pub(crate) use inherit::{DEFAULT_CONFIG, Policies, Policy, Root};
pub(crate) use module::{Configurable, Context, Module, Owner, Stage, Usage};
