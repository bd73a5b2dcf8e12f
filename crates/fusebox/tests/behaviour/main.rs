//! The library's behaviour, through its public interface.

mod adapters;
mod attempts;
mod backoff;
mod balancer;
mod breaker;
mod bulkhead;
#[cfg(feature = "cache")]
mod cache;
mod chaos;
mod clock;
mod error_types;
mod keyed;
mod pipeline;
mod rate_limiter;
mod registry;
mod retry;
mod support;
mod thread_pool;
mod time_limiter;
