//! One client's connection, from its first byte to its close.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fusebox_upstream::socket::Socket;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;

use super::dispatch::{MAX_HEADER_BYTES, Routes, dispatch};
use super::downstream::Downstream;
use super::options::Options;
use super::peer::Peer;
use super::streams::StreamExecutor;

const BUFFER_BYTES: usize = 256 * 1024;
const STREAM_SEND_BYTES: usize = 128 * 1024;
const MAX_STREAMS: u32 = 256;
const STREAM_WINDOW: u32 = 256 * 1024;
/// Idleness is counted in this many steps, since a timer for each request would cost more.
const IDLE_STEPS: u32 = 8;
/// At a shutdown, a client that has only just connected gets this long to send its request.
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(250);

/// A connection that is yet to be served.
#[derive(Debug)]
pub(super) struct Accepted {
    pub(super) stream: std::net::TcpStream,
    pub(super) address: SocketAddr,
    pub(super) options: Arc<Options>,
    /// It closes when the proxy starts to shut down.
    pub(super) draining: watch::Receiver<()>,
    pub(super) slot: OwnedSemaphorePermit,
}

pub(super) async fn serve(accepted: Accepted, routes: &Mutex<Routes>) -> io::Result<()> {
    let Accepted {
        stream,
        address,
        options,
        mut draining,
        slot,
    } = accepted;
    let idle_timeout = options.server.idle_timeout;
    let peer = Arc::new(Peer::new(address.ip(), &options, slot));
    let stream = Downstream::new(Socket::new(TcpStream::from_std(stream)?)?, peer.clone());
    let handshake = async {
        match &options.tls {
            None => stream
                .wait_for_whole_preface()
                .await
                .map(|()| Either::Left(stream)),
            Some(tls) => Ok(Either::Right(Box::new(
                Box::pin(tls.acceptor().accept(stream)).await?,
            ))),
        }
    };
    let stream = tokio::select! {
        stream = timeout(idle_timeout, handshake) => stream??,
        () = drained(&mut draining, &peer) => return Ok(()),
    };

    let builder = builder(peer.client.timeout);
    let service = service_fn(|request| dispatch(&routes.lock(), request, &peer));
    let mut connection =
        pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        ended = &mut connection => return ended.map_err(io::Error::other),
        () = idle(&peer, idle_timeout) => {}
        () = drained(&mut draining, &peer) => {}
    }
    if peer.idle_after() == Some(0) {
        return Ok(());
    }
    connection.as_mut().graceful_shutdown();
    // An HTTP/2 client can put off closing for ever.
    tokio::select! {
        ended = connection => ended.map_err(io::Error::other),
        () = idle(&peer, idle_timeout.max(peer.client.timeout)) => Ok(()),
    }
}

fn builder(client_timeout: Duration) -> auto::Builder<StreamExecutor> {
    let mut builder = auto::Builder::new(StreamExecutor { client_timeout });
    builder
        .http1()
        .header_read_timeout(None)
        .max_buf_size(BUFFER_BYTES)
        .writev(true);
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        // Uploads to a route that hangs must not hold up those to the others.
        .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW)
        .max_send_buf_size(STREAM_SEND_BYTES)
        .max_header_list_size(MAX_HEADER_BYTES as u32);
    builder
}

/// Completes when the proxy is shutting down.
async fn drained(draining: &mut watch::Receiver<()>, peer: &Peer) {
    _ = draining.changed().await;
    if peer.idle_after() == Some(0) {
        sleep(FIRST_REQUEST_GRACE).await;
    }
}

/// Completes when the connection has had no request in flight for `limit`.
async fn idle(peer: &Peer, limit: Duration) {
    let mut last = peer.idle_after();
    let mut steps = 0;
    while steps < IDLE_STEPS {
        sleep(limit / IDLE_STEPS).await;
        let now = peer.idle_after();
        steps = if now.is_some() && std::mem::replace(&mut last, now) == now {
            steps + 1
        } else {
            0
        };
    }
}
