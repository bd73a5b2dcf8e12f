//! The library's behaviour, through its public interface.

mod backoff;
mod breaker;
mod clock;
mod error_types;
mod registry;
mod support;
