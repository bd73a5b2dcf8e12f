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

mod access;
mod actuator;
mod admin;
mod breakers;
mod collect;
mod dashboard;
mod events;
mod health;
mod log;
mod metrics;
mod patterns;
mod problem;
mod prometheus;
#[cfg(feature = "push")]
pub mod push;
mod state;
mod status;
mod units;

use axum::Router;
use fusebox::Registry;

pub use admin::Admin;
pub use log::log_transitions;
pub use state::Readiness;

/// The routes of an [`Admin`] that has no token.
pub fn router<S>(registry: &Registry) -> Router<S> {
    Admin::new(registry).router()
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/monitoring.md")]
struct Manual;
