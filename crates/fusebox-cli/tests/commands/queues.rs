//! What the tests of consumers share: an endpoint, NATS streams and `fusebox dead-letters`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use async_nats::jetstream::{self, Context, consumer::pull, stream};
use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::support::{Finished, Sidecar, eventually, finish, fusebox, serve};

/// The NATS subject, queue or topic for dead letters.
pub(crate) const DEAD: &str = "dead";

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// An endpoint that takes the body `good`, fails `held` with a 500, and gives others its `status`.
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    state: Arc<EndpointState>,
}

struct EndpointState {
    status: AtomicU16,
    requests: Mutex<Vec<Request>>,
    permits: Semaphore,
}

impl Endpoint {
    pub(crate) async fn start() -> Self {
        let state = Arc::new(EndpointState {
            status: 422.into(),
            requests: Mutex::default(),
            permits: Semaphore::new(1000),
        });
        let address = serve(Router::new().fallback(respond).with_state(state.clone())).await;
        Self { address, state }
    }

    pub(crate) fn set_status(&self, status: u16) {
        self.state.status.store(status, SeqCst);
    }

    /// Responds to only this many more requests. Later ones wait for the next call.
    pub(crate) fn allow(&self, requests: usize) {
        self.state.permits.forget_permits(usize::MAX);
        self.state.permits.add_permits(requests);
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().clone()
    }

    pub(crate) fn bodies(&self) -> Vec<Bytes> {
        self.requests()
            .into_iter()
            .map(|request| request.body)
            .collect()
    }
}

async fn respond(
    State(state): State<Arc<EndpointState>>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    state.requests.lock().push(Request {
        headers,
        body: body.clone(),
    });
    state.permits.acquire().await.unwrap().forget();
    let status = match &*body {
        b"good" => 200,
        b"held" => 500,
        _ => state.status.load(SeqCst),
    };
    (
        StatusCode::from_u16(status).unwrap(),
        format!("cannot take {}", String::from_utf8_lossy(&body)),
    )
}

/// Creates the dead letters' stream, and for each name a stream of `NAME.*` with the consumer `c`.
pub(crate) async fn create_streams(client: async_nats::Client, names: &[&str]) -> Context {
    let context = jetstream::new(client);
    context.create_stream(DEAD).await.unwrap();
    for &name in names {
        let subjects = vec![format!("{name}.*")];
        let config = stream::Config {
            name: name.into(),
            subjects,
            ..Default::default()
        };
        let stream = context.create_stream(config).await.unwrap();
        let config = pull::Config {
            durable_name: Some("c".into()),
            ..Default::default()
        };
        stream.create_consumer(config).await.unwrap();
    }
    context
}

pub(crate) async fn publish(
    context: &Context,
    subject: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) {
    let mut header_map = async_nats::HeaderMap::new();
    for &(name, value) in headers {
        header_map.append(name, value);
    }
    let sent = context.publish_with_headers(subject.to_owned(), header_map, body.to_vec().into());
    sent.await.unwrap().await.unwrap();
}

impl Sidecar {
    /// Waits until a consumer's figure, such as `handled`, has this value.
    pub(crate) async fn has_counted(&self, consumer: &str, figure: &str, count: usize) {
        eventually(async || {
            let status: Value = self
                .admin_get("/fusebox/status")
                .await
                .json()
                .await
                .unwrap();
            let mut components = status["components"].as_array().unwrap().iter();
            components.any(|component| {
                component["name"] == consumer && component["figures"][figure] == count
            })
        })
        .await;
    }

    /// `fusebox dead-letters`, with arguments that spaces separate.
    pub(crate) fn dead_letters_command(&self, args: &str) -> Command {
        let mut command = fusebox(".".as_ref(), &["dead-letters", "--admin", &self.admin]);
        command.args(args.split(' '));
        command
    }

    pub(crate) async fn dead_letters(&self, args: &str) -> Finished {
        finish(self.dead_letters_command(args)).await
    }

    /// The lines that a successful `fusebox dead-letters --json` prints.
    pub(crate) async fn dead_letters_json(&self, args: &str) -> Vec<Value> {
        let run = self.dead_letters(&format!("{args} --json")).await;
        assert_eq!(run.code, 0, "{}", run.stderr);
        run.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
