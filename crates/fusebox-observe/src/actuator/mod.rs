//! Resilience4j's actuator endpoints, with its paths and its JSON.

mod breakers;
mod buffer;
mod events;
mod health;
mod stream;

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use fusebox::{Bulkhead, Keyed, Pattern, RateLimiter, Registry, Retry, ThreadPool, TimeLimiter};
use serde_json::json;

pub(crate) use health::status_of;

use crate::admin::{Admin, Shared};

pub(crate) fn routes() -> Router<Arc<Admin>> {
    let lists: [(_, _, fn(&Registry) -> _); 4] = [
        ("retries", "retries", names::<Retry>),
        ("ratelimiters", "rateLimiters", |it| {
            &names::<RateLimiter>(it) | &names::<Keyed<RateLimiter>>(it)
        }),
        ("bulkheads", "bulkheads", |it| {
            &names::<Bulkhead>(it) | &names::<ThreadPool>(it)
        }),
        ("timelimiters", "timeLimiters", names::<TimeLimiter>),
    ];
    let mut router = Router::new()
        .route("/actuator/circuitbreakers", get(breakers::list))
        .route(
            "/actuator/circuitbreakers/{name}",
            get(breakers::one).post(breakers::steer),
        )
        .route("/actuator/health", get(health::whole))
        .route("/actuator/health/{component}", get(health::part))
        .route("/actuator/health/{component}/{name}", get(health::instance));
    for (path, key, names) in lists {
        let list = move |State(admin): Shared| {
            admin.read(move |it| Json(json!({key: names(&it.registry)})))
        };
        router = router.route(&format!("/actuator/{path}"), get(list));
    }
    for endpoint in events::ENDPOINTS {
        router = filtered(
            router,
            endpoint.path,
            &get(move |admin, filter| events::list(endpoint, admin, filter)),
        );
    }
    router = filtered(router, "streamcircuitbreakerevents", &get(stream::plain));
    filtered(
        router,
        "hystrixstreamcircuitbreakerevents",
        &get(stream::with_metrics),
    )
}

/// Liveness and readiness, which need no token.
pub(crate) fn probes() -> Router<Arc<Admin>> {
    Router::new()
        .route("/actuator/health/liveness", get(health::liveness))
        .route("/actuator/health/readiness", get(health::readiness))
}

fn filtered(
    router: Router<Arc<Admin>>,
    path: &str,
    handler: &MethodRouter<Arc<Admin>>,
) -> Router<Arc<Admin>> {
    ["", "/{name}", "/{name}/{type}"]
        .iter()
        .fold(router, |router, filter| {
            router.route(&format!("/actuator/{path}{filter}"), handler.clone())
        })
}

fn names<P: Pattern>(registry: &Registry) -> BTreeSet<String> {
    registry
        .all::<P>()
        .iter()
        .map(|it| it.name().into())
        .collect()
}
