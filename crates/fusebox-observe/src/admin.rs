use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use fusebox::Registry;
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;

use crate::problem::Problem;
use crate::{actuator, dashboard, guard, metrics, status};

/// How many answers that walk the whole registry are put together at once.
const READERS: usize = 2;
const MAX_STREAMS: usize = 64;

/// The admin API and the dashboard of one registry.
#[derive(Debug)]
#[must_use]
pub struct Admin {
    pub(crate) registry: Registry,
    pub(crate) readiness: Readiness,
    pub(crate) actions: Vec<Action>,
    pub(crate) streams: Arc<Semaphore>,
    readers: Arc<Semaphore>,
    token: Option<guard::Token>,
    has_root: bool,
    more_routes: Router,
}

pub(crate) type Shared = State<Arc<Admin>>;

/// Whether the process wants traffic. Clones share one answer.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    /// Makes readiness fail from now on, and ends the event streams.
    pub fn drain(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.0.load(Relaxed)
    }
}

pub(crate) struct Action {
    pub(crate) id: &'static str,
    pub(crate) label: &'static str,
    run: Box<dyn Fn() + Send + Sync>,
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}

impl Admin {
    /// With no token it serves only clients on loopback, but for liveness, readiness and metrics.
    pub fn new(registry: &Registry) -> Self {
        Self {
            registry: registry.clone(),
            readiness: Readiness::default(),
            actions: Vec::new(),
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
            readers: Arc::new(Semaphore::new(READERS)),
            token: None,
            has_root: false,
            more_routes: Router::new(),
        }
    }

    /// Serves whoever has this token, as `Authorization: Bearer` or as the password of `Basic`, and
    /// nobody else. An empty token is no token.
    pub fn token(self, token: &str) -> Self {
        Self {
            token: guard::Token::new(token),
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

    /// Adds a button to the dashboard.
    pub fn action(
        mut self,
        id: &'static str,
        label: &'static str,
        run: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        self.actions.push(Action {
            id,
            label,
            run: Box::new(run),
        });
        self
    }

    /// Adds routes of your own, which are guarded as its own are.
    pub fn routes(self, routes: Router) -> Self {
        Self {
            more_routes: self.more_routes.merge(routes),
            ..self
        }
    }

    /// A handle with which to make readiness fail.
    pub fn readiness(&self) -> Readiness {
        self.readiness.clone()
    }

    /// Its routes, to merge into an application or to nest under a prefix.
    pub fn router<S>(mut self) -> Router<S> {
        let mut guarded = actuator::routes()
            .merge(dashboard::routes())
            .merge(std::mem::take(&mut self.more_routes).with_state(()))
            .route("/fusebox/status", get(status::status))
            .route("/fusebox/transitions", get(status::transitions))
            .route("/fusebox/actions/{id}", post(act));
        if self.has_root {
            guarded = guarded.route("/", get(dashboard::page));
        }
        guarded
            .route_layer(middleware::from_fn_with_state(
                self.token.take(),
                guard::guard,
            ))
            .merge(actuator::probes())
            .route("/metrics", get(metrics::scrape))
            .route("/actuator/prometheus", get(metrics::scrape))
            .route_layer(middleware::map_response(guard::protect))
            .with_state(Arc::new(self))
    }

    /// Puts an answer together off the runtime, since with many instances that takes a while.
    pub(crate) async fn read<R: IntoResponse>(
        self: Arc<Self>,
        answer: impl FnOnce(&Self) -> R + Send + 'static,
    ) -> Response {
        let turn = self.readers.clone().acquire_owned().await;
        let answered = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            answer(&self).into_response()
        });
        answered
            .await
            .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }
}

/// It takes JSON because a form on another site cannot send that.
async fn act(
    State(admin): Shared,
    Path(id): Path<String>,
    _: Json<IgnoredAny>,
) -> Result<StatusCode, Problem> {
    let action = admin.actions.iter().find(|action| action.id == id);
    (action.ok_or_else(|| Problem::unknown("action", &id))?.run)();
    Ok(StatusCode::NO_CONTENT)
}
