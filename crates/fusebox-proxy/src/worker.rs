//! One thread's share of the clients' connections.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Request, Response, Version};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::Watcher;
use tokio::runtime::{self, Handle};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::answer::Answer;
use crate::exchange::Lane;
use crate::headers;
use crate::problem::Problem;
use crate::router::{self, Router};

/// How long a connection may sit idle, or take over a request's head.
const IDLE_LIMIT: Duration = Duration::from_secs(75);
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// A thread with a runtime and routes of its own. Dropping it stops the thread.
#[derive(Debug)]
pub(crate) struct Worker {
    runtime: Handle,
    router: Arc<Router<Arc<Lane>>>,
    _running: oneshot::Sender<Infallible>,
}

impl Worker {
    pub(crate) fn start(router: Router<Arc<Lane>>) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (running, stopped) = oneshot::channel();
        let worker =
            Self { runtime: runtime.handle().clone(), router: router.into(), _running: running };
        std::thread::Builder::new()
            .name("fusebox-worker".into())
            .spawn(move || runtime.block_on(stopped))?;
        Ok(worker)
    }

    pub(crate) fn adopt(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        watcher: Watcher,
        slot: OwnedSemaphorePermit,
    ) {
        let router = self.router.clone();
        self.runtime.spawn(async move {
            if let Err(error) = serve(stream, peer, &router, watcher).await {
                tracing::debug!(%peer, %error, "a client's connection failed");
            }
            drop(slot);
        });
    }
}

async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    router: &Router<Arc<Lane>>,
    watcher: Watcher,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(tokio::net::TcpStream::from_std(stream)?);
    let client =
        &HeaderValue::try_from(peer.ip().to_canonical().to_string()).map_err(io::Error::other)?;
    let service = service_fn(|request| async move {
        let answer = respond(router, request, client).await;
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
    router: &Router<Arc<Lane>>,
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
