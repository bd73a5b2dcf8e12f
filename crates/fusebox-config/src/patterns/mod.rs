//! One file for each pattern, with its keys, the building of its settings, and its sentence in
//! `check`.
//!
//! To add a pattern, write its file, list its `MODULE` in [`MODULES`], and give it a field in
//! `Config`. The keys of routes and consumers, the schema and the report follow from those.

pub(crate) mod breaker;
pub(crate) mod bulkhead;
pub(crate) mod rate_limiter;
pub(crate) mod retry;
pub(crate) mod shared;
pub(crate) mod thread_pool;
pub(crate) mod time_limiter;

use self::shared::Module;

/// Every module, in the order of the reference page and of `check`.
pub(crate) const MODULES: &[&Module] = &[
    &breaker::MODULE,
    &retry::MODULE,
    &rate_limiter::MODULE,
    &bulkhead::MODULE,
    &thread_pool::MODULE,
    &time_limiter::MODULE,
];
