//! Reads configuration files into validated plain data, and says where each value came from.
//!
//! ```
//! let yaml = "resilience4j.circuitbreaker.instances.inventory: {slidingWindowSize: 10}";
//! let config = fusebox_config::Loader::new().text("application.yml", yaml).load()?;
//!
//! let inventory = config.registry()?.pipeline("inventory")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Loading has three steps: `read` turns each source into one tree of text, `bind` checks that tree
//! against the `schema` and types its values, and `resolve` applies inheritance and defaults.

mod bind;
mod config;
mod consumer;
mod credentials;
mod diagnostic;
mod loader;
mod origin;
mod read;
mod report;
mod resolve;
mod route;
mod schema;
mod server;
mod value;

pub use config::{Config, KeyedPolicy, PolicyNames};
pub use consumer::{ConnectedApp, Consumer, QueueSource};
pub use credentials::{Secret, Tls};
pub use diagnostic::{Diagnostic, InvalidConfig, Level};
pub use loader::Loader;
pub use origin::Origin;
pub use report::Report;
pub use route::{Fallback, KeyBy, Protocol, Route, StaticResponse, Upstream, UpstreamUrl};
pub use schema::json::json_schema;
pub use schema::page::reference_page;
pub use server::{Fleet, InfluxDb, Server};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/configuration.md")]
struct Manual;
