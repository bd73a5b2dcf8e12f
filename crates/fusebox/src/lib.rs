//! Circuit breakers and the patterns around them.
//!
//! When a dependency fails, a [`Breaker`] stops calling it, answers at once, and probes until the
//! dependency is back.
//!
//! ```
//! use std::time::Duration;
//! use fusebox::breaker::{Rate, Window};
//! use fusebox::{Breaker, Error};
//!
//! let breaker = Breaker::builder("inventory")
//!     .rule(Rate { window: Window::Calls(10), minimum_calls: 5, ..Rate::default() })
//!     .open_wait(Duration::from_secs(5))
//!     .build()?;
//!
//! for _ in 0..5 {
//!     let _ = breaker.call(|| Err::<u32, _>("connection refused"));
//! }
//! let Err(Error::BreakerOpen(refusal)) = breaker.call(|| Ok::<_, &str>(7)) else { panic!() };
//! assert!(refusal.to_string().contains("failure rate 100% against a limit of 50%"));
//! # Ok::<(), fusebox::InvalidSetting>(())
//! ```

#[cfg(feature = "macros")]
#[doc(hidden)]
#[path = "macro_support.rs"]
pub mod __macro;
mod backoff;
mod blocking;
pub mod breaker;
pub mod bulkhead;
#[cfg(feature = "cache")]
pub mod cache;
pub mod clock;
pub mod component;
mod counter;
mod error;
mod error_filter;
mod error_type;
pub mod events;
pub mod fallback;
#[cfg(feature = "http")]
pub mod http;
mod invalid_setting;
pub mod keyed;
mod outcome;
mod pattern;
mod pattern_core;
mod per_thread;
pub mod pipeline;
pub mod rate_limiter;
mod registry;
#[cfg(feature = "reqwest")]
pub mod reqwest;
pub mod retry;
#[cfg(feature = "stream")]
pub mod stream;
mod sync;
pub mod thread_pool;
pub mod time_limiter;
#[cfg(feature = "tower")]
pub mod tower;

pub use backoff::Backoff;
pub use breaker::Breaker;
pub use bulkhead::Bulkhead;
#[cfg(feature = "cache")]
pub use cache::Cache;
pub use clock::{Clock, ManualClock};
pub use error::{Error, Rejection};
pub use error_filter::{ErrorFilter, TypeJudge};
pub use error_type::{ErrorType, HasErrorType, InvalidErrorType};
pub use fallback::Fallback;
#[cfg(feature = "macros")]
#[doc = include_str!("guard.md")]
pub use fusebox_macros::guard;
pub use invalid_setting::InvalidSetting;
pub use keyed::Keyed;
pub use outcome::{Fault, Outcome};
pub use pattern::{Builder, Pattern, PatternKind};
pub use pipeline::Pipeline;
pub use rate_limiter::RateLimiter;
pub use registry::{Names, Registry, RegistryError, Tags};
pub use retry::Retry;
pub use thread_pool::ThreadPool;
pub use time_limiter::TimeLimiter;

#[cfg(all(doctest, feature = "macros"))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/calling.md")]
struct Manual;
