//! Reads configuration files into validated plain data, and says where each value came from.
//!
//! ```
//! use fusebox::{Breaker, Registry};
//!
//! let yaml = "resilience4j.circuitbreaker.instances.inventory: {slidingWindowSize: 10}";
//! let config = fusebox_config::Loader::new().text("application.yml", yaml).load()?;
//!
//! let registry = Registry::new();
//! config.apply(&registry)?;
//! let inventory: Breaker = registry.get("inventory")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Loading has three steps: `read` turns each source into one tree of text, `bind` checks that tree
//! against the `schema` and types its values, and `resolve` applies inheritance and defaults.

mod bind;
mod config;
mod diagnostic;
mod loader;
mod origin;
mod read;
mod resolve;
mod schema;
mod value;

pub use config::{Config, Fallback, Route, Server, UpstreamUrl};
pub use diagnostic::{Diagnostic, InvalidConfig, Level};
pub use loader::Loader;
pub use origin::Origin;
