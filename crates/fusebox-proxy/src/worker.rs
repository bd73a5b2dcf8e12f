//! One thread's share of the clients' connections.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use fusebox_upstream::Client;
use http::{HeaderValue, Request, Response, Version};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::Watcher;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::answer::Answer;
use crate::downstream::Downstream;
use crate::exchange::Lane;
use crate::problem::Problem;
use crate::router::{self, Router};
use crate::{Route, headers};

/// How long a connection may sit idle, or take over a request's head.
const IDLE_LIMIT: Duration = Duration::from_secs(75);
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// Only a reload ever contends for the lock.
type Routes = Mutex<Arc<Router<Lane>>>;

/// A thread with a runtime and routes of its own. Dropping it stops the thread.
#[derive(Debug)]
pub(crate) struct Worker {
    runtime: Handle,
    routes: Arc<Routes>,
    _running: oneshot::Sender<Infallible>,
}

impl Worker {
    pub(crate) fn start() -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (running, stopped) = oneshot::channel();
        let worker = Self {
            runtime: runtime.handle().clone(),
            routes: Arc::new(Mutex::new(Arc::new(Router::from_iter([])))),
            _running: running,
        };
        std::thread::Builder::new()
            .name("fusebox-worker".into())
            .spawn(move || runtime.block_on(stopped))?;
        Ok(worker)
    }

    /// Routes with the same upstream share its connections, with each other and with the old ones.
    pub(crate) fn set_routes(&self, index: usize, routes: &[Route]) {
        let old = self.routes.lock().clone();
        let mut clients: HashMap<_, _> =
            old.values().map(|lane| (&lane.route.upstream, lane.client.clone())).collect();
        let lanes = routes.iter().filter_map(|route| {
            let client = clients
                .entry(&route.upstream)
                .or_insert_with(|| Client::new(route.upstream.clone()))
                .clone();
            // A pipeline of its own, so that workers do not share a reference count.
            let own = Route { pipeline: route.pipeline.to_builder().build(), ..route.clone() };
            Some((
                route.path.clone(),
                Lane {
                    route: own,
                    host: route.upstream.as_str().parse().ok()?,
                    client,
                    tallies: route.meter.of_worker(index),
                },
            ))
        });
        *self.routes.lock() = Arc::new(lanes.collect());
    }

    pub(crate) fn adopt(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        watcher: Watcher,
        slot: OwnedSemaphorePermit,
    ) {
        let routes = self.routes.clone();
        self.runtime.spawn(async move {
            if let Err(error) = serve(stream, peer, &routes, watcher).await {
                tracing::debug!(%peer, %error, "a client's connection failed");
            }
            drop(slot);
        });
    }
}

async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    routes: &Routes,
    watcher: Watcher,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(Downstream::new(tokio::net::TcpStream::from_std(stream)?));
    let client =
        &HeaderValue::try_from(peer.ip().to_canonical().to_string()).map_err(io::Error::other)?;
    let service = service_fn(|request| async move {
        let current = routes.lock().clone();
        let answer = respond(&current, request, client).await;
        Ok::<_, Infallible>(answer.unwrap_or_else(|problem| problem.response()))
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_LIMIT)
        .max_header_size(MAX_HEAD_BYTES)
        .writev(false)
        .serve_connection(stream, service);
    watcher.watch(connection).await.map_err(io::Error::other)
}

async fn respond(
    router: &Router<Lane>,
    mut request: Request<Incoming>,
    client: &HeaderValue,
) -> Result<Response<Answer>, Problem> {
    let path = request.uri().path();
    if router::climbs(path) {
        return Err(Problem::BadPath);
    }
    let (lane, rest) = router.find(path).ok_or(Problem::NoRoute)?;
    let target = router::rewrite(request.uri(), rest, lane.route.upstream_path.as_deref());
    *request.uri_mut() = target.ok_or(Problem::BadPath)?;
    *request.version_mut() = Version::HTTP_11;
    headers::forward(request.headers_mut(), &lane.host, client);
    Ok(lane.serve(request).await)
}
