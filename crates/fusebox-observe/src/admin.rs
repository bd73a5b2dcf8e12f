//! Assembles the admin API's routes.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use fusebox::Registry;
use serde::de::IgnoredAny;

use crate::problem::Problem;
use crate::state::{Action, AdminState, Readiness, Shared};
use crate::{access, actuator, dashboard, prometheus, status};

/// The admin API and the dashboard of one registry.
#[derive(Debug)]
#[must_use]
pub struct Admin {
    state: AdminState,
    token: Option<access::Token>,
    has_root: bool,
    more_routes: Router,
}

impl Admin {
    /// An admin API with no token. It serves liveness, readiness and metrics to anyone, and the rest
    /// only to clients on loopback.
    pub fn new(registry: &Registry) -> Self {
        Self {
            state: AdminState::new(registry),
            token: None,
            has_root: false,
            more_routes: Router::new(),
        }
    }

    /// Serves whoever has this token, as `Authorization: Bearer` or as the password of `Basic`, and
    /// nobody else. An empty token is no token.
    pub fn token(self, token: &str) -> Self {
        Self {
            token: access::Token::new(token),
            ..self
        }
    }

    /// Serves the dashboard at `/` too, for a port that has nothing else.
    pub fn dashboard_at_root(self) -> Self {
        Self {
            has_root: true,
            ..self
        }
    }

    /// Adds a button to the dashboard, for `fusebox demo`.
    #[doc(hidden)]
    pub fn action(
        mut self,
        id: &'static str,
        label: &'static str,
        run: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        self.state.actions.push(Action {
            id,
            label,
            run: Box::new(run),
        });
        self
    }

    /// Adds routes of your own, behind the same token or loopback check.
    pub fn routes(self, routes: Router) -> Self {
        Self {
            more_routes: self.more_routes.merge(routes),
            ..self
        }
    }

    /// A handle with which to make readiness fail.
    pub fn readiness(&self) -> Readiness {
        self.state.readiness.clone()
    }

    /// Returns the routes, to merge into an application or to nest under a prefix.
    pub fn router<S>(self) -> Router<S> {
        let mut guarded = actuator::routes()
            .merge(dashboard::routes())
            .merge(self.more_routes.with_state(()))
            .route("/fusebox/status", get(status::status))
            .route("/fusebox/transitions", get(status::transitions))
            .route("/fusebox/actions/{id}", post(run_action));
        if self.has_root {
            guarded = guarded.route("/", get(dashboard::page));
        }
        guarded
            .route_layer(middleware::from_fn_with_state(
                self.token,
                access::authorize,
            ))
            .merge(actuator::probes())
            .route("/metrics", get(prometheus::scrape))
            .route("/actuator/prometheus", get(prometheus::scrape))
            .route_layer(middleware::map_response(access::add_security_headers))
            .with_state(Arc::new(self.state))
    }
}

/// Requires a JSON body, since a form on another site cannot send one.
async fn run_action(
    State(admin): Shared,
    Path(id): Path<String>,
    _: Json<IgnoredAny>,
) -> Result<StatusCode, Problem> {
    let action = admin.actions.iter().find(|action| action.id == id);
    let action = action.ok_or_else(|| Problem::unknown("action", &id))?;
    (action.run)();
    Ok(StatusCode::NO_CONTENT)
}
