//! The sidecar's upstream and endpoint, with one fault at a time.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::orders::{Kind, Order};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fault {
    #[default]
    None,
    Stopped,
    Fails,
    FailsSome,
    Slow,
    Hangs,
    ClosesEarly,
    BreaksOff,
    StallsInBody,
}

impl Fault {
    pub(crate) const ALL: [Self; 8] = [
        Self::Stopped,
        Self::Fails,
        Self::FailsSome,
        Self::Slow,
        Self::Hangs,
        Self::ClosesEarly,
        Self::BreaksOff,
        Self::StallsInBody,
    ];
}

pub(crate) struct Service {
    pub(crate) address: SocketAddr,
    state: Arc<Mutex<State>>,
    /// Empty while the service is stopped.
    listening: JoinSet<()>,
}

#[derive(Default)]
struct State {
    fault: Fault,
    handled: HashMap<String, Handled>,
}

/// How many times each of one consumer's orders was handled.
pub(crate) type Handled = HashMap<Order, u64>;

impl Service {
    pub(crate) async fn start() -> Self {
        let address = crate::servers::free_address();
        let mut service = Self {
            address,
            state: Arc::default(),
            listening: JoinSet::new(),
        };
        service.suffer(Fault::None).await;
        service
    }

    pub(crate) async fn suffer(&mut self, fault: Fault) {
        self.state.lock().fault = fault;
        if fault == Fault::Stopped {
            self.listening.shutdown().await;
        } else if self.listening.is_empty() {
            let listener = TcpListener::bind(self.address).await.unwrap();
            self.listening.spawn(listen(listener, self.state.clone()));
        }
    }

    pub(crate) fn handled(&self, consumer: &str) -> Handled {
        self.state
            .lock()
            .handled
            .get(consumer)
            .cloned()
            .unwrap_or_default()
    }
}

/// Serves until the task is aborted, which also closes its connections.
async fn listen(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let state = state.clone();
        let service = service_fn(move |request| respond(request, state.clone()));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        while connections.try_join_next().is_some() {}
    }
}

/// Returns the response body for `/N`: N bytes that no other N has.
pub(crate) fn content(size: usize) -> Bytes {
    vec![size as u8; size].into()
}

async fn respond(
    request: Request<Incoming>,
    state: Arc<Mutex<State>>,
) -> io::Result<Response<Body>> {
    let (parts, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let with = |status: u16, body| {
        let response = Response::builder()
            .status(status)
            .header("cache-control", "max-age=1");
        response.body(body).map_err(io::Error::other)
    };
    let fault = state.lock().fault;
    match fault {
        Fault::Fails => return with(503, Body::empty()),
        Fault::FailsSome if fastrand::u8(..10) < 3 => return with(500, Body::empty()),
        Fault::Slow => sleep(Duration::from_millis(fastrand::u64(..700))).await,
        Fault::Hangs => sleep(Duration::MAX).await,
        Fault::ClosesEarly => return Err(io::ErrorKind::ConnectionAborted.into()),
        _ => {}
    }
    let path = &parts.uri.path()[1..];
    let Ok(size) = path.parse() else {
        return Ok(handle_order(path, Order::parse(&body), &mut state.lock()));
    };
    let pause = match fault {
        Fault::BreaksOff => Duration::from_millis(1),
        Fault::StallsInBody => Duration::MAX,
        _ => return with(200, content(size).into()),
    };
    let end = stream::once(sleep(pause)).map(|()| Err(io::Error::other("broken off")));
    with(
        200,
        Body::from_stream(stream::iter([Ok(content(size).slice(size / 2..))]).chain(end)),
    )
}

fn handle_order(consumer: &str, order: Order, state: &mut State) -> Response<Body> {
    let status = match order.kind {
        Kind::Good => 204,
        Kind::Refused => 422,
        Kind::Failing => 500,
    };
    if order.kind == Kind::Good {
        *state
            .handled
            .entry(consumer.into())
            .or_default()
            .entry(order)
            .or_default() += 1;
    }
    let mut response = Response::builder().status(status);
    if order == Order::WARM_UP {
        // An idle connection would count among the descriptors at rest.
        response = response.header("connection", "close");
    }
    response.body(Body::empty()).unwrap()
}
