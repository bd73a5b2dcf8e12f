//! The admin port's routes for dead letters and held messages.

mod pass;
pub mod wire;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use fusebox_queue::{HeldMessage, Monitor};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use tokio::sync::mpsc;

pub(crate) use self::pass::Passes;
use self::wire::{Request, Summary};

/// How many lines may wait for a slow client.
const LINES_AHEAD: usize = 4;

/// How long a command waits for another command's pass to end.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// The running consumers, by name. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Directory {
    consumers: Arc<Mutex<BTreeMap<String, Entry>>>,
    /// One pass runs at a time, since a broker hides from each the letters that another has read.
    pass_lock: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) monitor: Monitor,
    pub(crate) passes: Passes,
}

impl std::fmt::Debug for Directory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.consumers.lock().keys())
            .finish()
    }
}

impl Directory {
    pub(crate) fn set(&self, consumers: BTreeMap<String, Entry>) {
        *self.consumers.lock() = consumers;
    }

    pub(crate) fn routes(&self) -> Router {
        Router::new()
            .route("/fusebox/consumers/{name}/held", get(held))
            .route("/fusebox/consumers/{name}/dead-letters", post(dead_letters))
            .with_state(self.clone())
    }

    fn get(&self, name: &str) -> Result<Entry, Problem> {
        let consumers = self.consumers.lock();
        consumers.get(name).cloned().ok_or_else(|| {
            let names = Vec::from_iter(consumers.keys().map(|name| format!("`{name}`"))).join(", ");
            let detail = if names.is_empty() {
                format!("no consumer is named `{name}`; this Fusebox has no `fusebox.consumers`")
            } else {
                format!("no consumer is named `{name}`; the consumers are {names}")
            };
            Problem(StatusCode::NOT_FOUND, detail)
        })
    }
}

struct Problem(StatusCode, String);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        fusebox::http::problem::<Body>(self.0, &self.1, None)
    }
}

async fn held(
    State(directory): State<Directory>,
    Path(name): Path<String>,
) -> Result<Json<Vec<Summary>>, Problem> {
    let summary = |held: HeldMessage| Summary {
        id: held.id,
        consumer: Some(name.clone()),
        subject: Some(held.subject),
        first_failed: held.history.first_failed_rfc3339(),
        last_failed: held.history.last_failed_rfc3339(),
        reason: Some(held.history.reason),
        bytes: held.bytes,
    };
    let held = directory.get(&name)?.monitor.held();
    Ok(Json(held.into_iter().map(summary).collect()))
}

/// Even a listing is a POST, since reading changes some brokers' queues. The response has one JSON
/// line for each step.
async fn dead_letters(
    State(directory): State<Directory>,
    Path(name): Path<String>,
    Json(request): Json<Request>,
) -> Result<Response, Problem> {
    let passes = directory.get(&name)?.passes;
    let selection = request
        .selection()
        .map_err(|why| Problem(StatusCode::BAD_REQUEST, why.into()))?;
    let lock = tokio::time::timeout(LOCK_TIMEOUT, directory.pass_lock.lock_owned()).await;
    let lock = lock.map_err(|_| {
        let detail = "another command is going through dead letters; try again when it has ended";
        Problem(StatusCode::CONFLICT, detail.into())
    })?;
    let (sender, mut lines) = mpsc::channel(LINES_AHEAD);
    // The pass has its own task, so that a replayed letter is removed even if the client leaves.
    tokio::spawn(async move {
        passes.run(request.action, selection, sender).await;
        drop(lock);
    });
    let lines = futures_util::stream::poll_fn(move |cx| {
        lines
            .poll_recv(cx)
            .map(|line| line.map(|line| Ok::<_, Infallible>(line.to_json() + "\n")))
    });
    Ok((
        [(CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(lines),
    )
        .into_response())
}
