//! Shows what a [`Registry`]'s patterns are doing, and lets an operator steer them: Prometheus
//! metrics, Resilience4j's actuator endpoints, health, and a dashboard at `/fusebox`.
//!
//! ```no_run
//! # async fn serve(listener: tokio::net::TcpListener) -> std::io::Result<()> {
//! use std::net::SocketAddr;
//!
//! let registry = fusebox::Registry::new();
//! let app = axum::Router::new().merge(fusebox_observe::router(&registry));
//! axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await
//! # }
//! ```
//!
//! That serves clients on loopback. To serve others, give an [`Admin`] a token.

mod actuator;
mod admin;
mod breakers;
mod dashboard;
mod guard;
mod log;
mod metrics;
mod problem;
#[cfg(feature = "push")]
pub mod push;
mod status;

use axum::Router;
use fusebox::Registry;

pub use admin::{Admin, Readiness};
pub use log::log_transitions;

/// The routes of an [`Admin`] that has no token.
pub fn router<S>(registry: &Registry) -> Router<S> {
    Admin::new(registry).router()
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/monitoring.md")]
struct Manual;
