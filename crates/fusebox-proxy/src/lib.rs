//! Fusebox's HTTP sidecar: a reverse proxy whose every route is guarded.
//!
//! Each worker is a single-threaded runtime with its own upstream connections, so a request stays
//! on one thread from its first byte to its last.

mod answer;
mod attempt;
mod downstream;
mod exchange;
mod headers;
mod meter;
mod problem;
mod route;
mod router;
mod server;
mod upload;
mod worker;

pub use meter::Meter;
pub use route::{Fallback, Route};
pub use server::Proxy;
