use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use fusebox::breaker::{Rate, Window};
use fusebox::{Breaker, Builder, ErrorType, ManualClock, Outcome, Pattern, Registry};
use fusebox_observe::Admin;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

/// A name that is special in every format.
pub(crate) const ODD: &str = "<b>\"a\", b=c\nd/e\\";

/// Only a failing test ever waits this long.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(30), future)
        .await
        .expect("timed out")
}

pub(crate) async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            match look().await {
                Some(found) => return found,
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    })
    .await
}

pub(crate) async fn serve(app: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(
            listener,
            app.into_make_service_with_connect_info::<SocketAddr>(),
        )
        .into_future(),
    );
    url
}

pub(crate) fn client() -> Client {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap()
}

pub(crate) struct App {
    pub(crate) registry: Registry,
    pub(crate) clock: ManualClock,
    pub(crate) url: String,
}

impl App {
    pub(crate) async fn new() -> Self {
        Self::with(Admin::router).await
    }

    pub(crate) async fn with(mount: impl FnOnce(Admin) -> Router) -> Self {
        let clock = ManualClock::new();
        let registry = Registry::with_clock(&clock);
        Self {
            url: serve(mount(Admin::new(&registry))).await,
            registry,
            clock,
        }
    }

    pub(crate) fn add<P: Pattern>(&self, builder: Builder<P>) -> P {
        let instance = builder.clock(&self.clock).build().unwrap();
        self.registry.insert(instance.clone()).unwrap();
        instance
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        client().request(method, format!("{}{path}", self.url))
    }

    pub(crate) async fn get(&self, path: &str) -> Response {
        soon(self.request(Method::GET, path).send()).await.unwrap()
    }

    pub(crate) async fn json(&self, path: &str) -> Value {
        self.get(path).await.json().await.unwrap()
    }

    pub(crate) fn steer(&self, name: &str, update: &str) -> RequestBuilder {
        let name: String = name
            .bytes()
            .map(|byte| format!("%{byte:02x}"))
            .collect::<Vec<_>>()
            .concat();
        self.request(Method::POST, &format!("/actuator/circuitbreakers/{name}"))
            .json(&json!({"updateState": update}))
    }
}

/// Opens after 4 calls of which half fail, for 10 s.
pub(crate) fn breaker(name: &str) -> Builder<Breaker> {
    let rule = Rate {
        window: Window::Calls(4),
        probes: 1,
        ..Rate::default()
    };
    Breaker::builder(name)
        .rule(rule)
        .open_wait(Duration::from_secs(10))
        .latency(true)
}

/// Calls that the breaker refuses are counted as such.
pub(crate) fn fail(breaker: &Breaker, calls: usize) {
    record(breaker, &ErrorType::http(503).into(), calls);
}

pub(crate) fn record(breaker: &Breaker, outcome: &Outcome, calls: usize) {
    for permit in (0..calls).filter_map(|_| breaker.try_acquire().ok()) {
        permit.record(outcome.clone());
    }
}
