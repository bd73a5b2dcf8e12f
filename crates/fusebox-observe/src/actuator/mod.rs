//! Resilience4j's actuator endpoints, with its paths and its JSON.

mod breakers;
mod events;
mod health;
mod stream;

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use serde_json::json;

use crate::patterns;
use crate::state::{AdminState, Shared};

type Routes = Router<Arc<AdminState>>;

pub(crate) fn routes() -> Routes {
    let mut routes = Router::new()
        .route("/actuator/circuitbreakers", get(breakers::list))
        .route(
            "/actuator/circuitbreakers/{name}",
            get(breakers::show).post(breakers::update),
        )
        .route("/actuator/health", get(health::overall))
        .route("/actuator/health/{component}", get(health::component))
        .route("/actuator/health/{component}/{name}", get(health::instance))
        .merge(with_filters(
            "/actuator/streamcircuitbreakerevents",
            get(stream::plain),
        ))
        .merge(with_filters(
            "/actuator/hystrixstreamcircuitbreakerevents",
            get(stream::with_metrics),
        ));
    for view in patterns::views() {
        let path = format!("/actuator/{}events", view.events.singular.to_lowercase());
        let list_events = |admin, filter| events::list(&view.events, admin, filter);
        routes = routes.merge(with_filters(&path, get(list_events)));
        if let Some(names) = view.names {
            let path = format!("/actuator/{}", view.plural.to_lowercase());
            let list_names = move |State(admin): Shared| {
                admin.read(move |admin| Json(json!({view.plural: names(&admin.registry)})))
            };
            routes = routes.route(&path, get(list_names));
        }
    }
    routes
}

/// Returns the routes for liveness and readiness, which need no token.
pub(crate) fn probes() -> Routes {
    Router::new()
        .route("/actuator/health/liveness", get(health::liveness))
        .route("/actuator/health/readiness", get(health::readiness))
}

/// Serves an event endpoint at `path`, and below it for one instance and for one type of event.
fn with_filters(path: &str, handler: MethodRouter<Arc<AdminState>>) -> Routes {
    Router::new()
        .route(path, handler.clone())
        .route(&format!("{path}/{{name}}"), handler.clone())
        .route(&format!("{path}/{{name}}/{{type}}"), handler)
}
