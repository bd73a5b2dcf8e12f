//! The validated configuration. Each part's file has its public type, its keys, and the code that
//! builds the one from the other.

mod advice;
mod config;
mod conflicts;
pub(crate) mod consumer;
mod copies;
mod fallback;
mod files;
pub(crate) mod fleet;
mod hystrix;
pub(crate) mod metrics;
mod modules;
mod policy_map;
mod resolve;
pub(crate) mod route;
pub(crate) mod schema;
mod sentinel;
pub(crate) mod server;
pub(crate) mod source;
pub(crate) mod stages;
mod tls;
mod upstream;

pub use config::Config;
pub use consumer::Consumer;
pub use fallback::{Fallback, StaticResponse};
pub use fleet::Fleet;
pub use metrics::InfluxDb;
pub(crate) use resolve::{Bound, Effective, resolve};
pub use route::{Protocol, Route};
pub use server::Server;
pub use source::{ConnectedApp, QueueSource};
pub use stages::PolicyNames;
pub use tls::Tls;
pub use upstream::Upstream;
