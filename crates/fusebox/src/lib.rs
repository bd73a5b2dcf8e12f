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

mod backoff;
pub mod breaker;
pub mod clock;
mod error;
mod error_type;
pub mod events;
mod outcome;
mod pattern;
mod per_thread;
mod registry;
mod sync;

pub use backoff::Backoff;
pub use breaker::Breaker;
pub use clock::{Clock, ManualClock};
pub use error::{Error, InvalidSetting};
pub use error_type::{ErrorType, HasErrorType, InvalidErrorType};
pub use outcome::{ErrorFilter, Outcome};
pub use pattern::{Builder, Pattern, PatternKind};
pub use registry::{Registry, RegistryError};
