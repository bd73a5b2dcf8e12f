//! Shows what a [`Registry`]'s patterns are doing.
//!
//! ```
//! let registry = fusebox::Registry::new();
//! let app: axum::Router = axum::Router::new().merge(fusebox_observe::router(&registry));
//! ```

mod actuator;
mod log;

use axum::Router;
use axum::routing::get;
use fusebox::Registry;

pub use log::log_transitions;

/// The admin API: `GET /actuator/circuitbreakers`, in Resilience4j's shape.
pub fn router<S>(registry: &Registry) -> Router<S> {
    Router::new()
        .route("/actuator/circuitbreakers", get(actuator::breakers))
        .with_state(registry.clone())
}
