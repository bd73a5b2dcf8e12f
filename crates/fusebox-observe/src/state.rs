//! The state that the admin API's handlers share.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use fusebox::Registry;
use tokio::sync::Semaphore;

/// How many responses that walk the whole registry are built at once.
const MAX_READERS: usize = 2;
const MAX_STREAMS: usize = 64;

pub(crate) type Shared = State<Arc<AdminState>>;

#[derive(Debug)]
pub(crate) struct AdminState {
    pub(crate) registry: Registry,
    pub(crate) readiness: Readiness,
    pub(crate) actions: Vec<Action>,
    /// Has a permit for each event stream that may be opened.
    pub(crate) streams: Arc<Semaphore>,
    readers: Arc<Semaphore>,
}

impl AdminState {
    pub(crate) fn new(registry: &Registry) -> Self {
        Self {
            registry: registry.clone(),
            readiness: Readiness::default(),
            actions: Vec::new(),
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
            readers: Arc::new(Semaphore::new(MAX_READERS)),
        }
    }

    /// Builds a response on a blocking thread. Walking many instances takes a while, and the
    /// runtime's threads may have calls to make.
    pub(crate) async fn read<R: IntoResponse>(
        self: Arc<Self>,
        respond: impl FnOnce(&Arc<Self>) -> R + Send + 'static,
    ) -> Response {
        let permit = self.readers.clone().acquire_owned().await;
        let response = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            respond(&self).into_response()
        });
        response
            .await
            .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }
}

/// Whether the process wants traffic. Clones share one flag.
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

/// A button on the dashboard.
pub(crate) struct Action {
    pub(crate) id: &'static str,
    pub(crate) label: &'static str,
    pub(crate) run: Box<dyn Fn() + Send + Sync>,
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}
