//! One client's connection, from its first byte to its close.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fusebox_upstream::socket::Socket;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;

use super::downstream::Downstream;
use super::streams::Streams;
use super::worker::Routes;
use super::{Accepted, Peer};
use crate::dispatch::dispatch;

const MAX_HEAD_BYTES: u32 = 64 * 1024;
const BUFFER_BYTES: usize = 256 * 1024;
const STREAM_SEND_BYTES: usize = 128 * 1024;
const MAX_STREAMS: u32 = 256;
const STREAM_WINDOW: u32 = 256 * 1024;
/// In how many steps idleness is counted, since a timer for each request would cost more.
const IDLE_STEPS: u32 = 8;
/// At a drain, the time that a client which has only just connected gets to send its request.
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(250);

pub(super) async fn serve(accepted: Accepted, routes: Routes) -> io::Result<()> {
    let Accepted {
        stream,
        address,
        options,
        mut draining,
        slot,
    } = accepted;
    let stream = Socket::new(TcpStream::from_std(stream)?)?;
    let peer = Arc::new(Peer::new(address.ip(), &options, slot));
    let greeting = async {
        let stream = Downstream::new(stream, peer.clone());
        let Some(tls) = &options.tls else {
            return stream
                .starts_http2()
                .await
                .map(|is_http2| (Either::Left(stream), is_http2));
        };
        let stream = Box::pin(tls.acceptor().accept(stream)).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Either::Right(Box::new(stream)), is_http2))
    };
    let (stream, is_http2) = tokio::select! {
        greeted = timeout(options.idle_limit, greeting) => greeted??,
        () = drained(&mut draining, &peer) => return Ok(()),
    };

    let service = service_fn(|request| dispatch(&routes.lock(), request, &peer));
    let ends = Ends {
        peer: &peer,
        draining,
        idle_limit: options.idle_limit,
    };
    if is_http2 {
        let connection = http2::Builder::new(Streams {
            pause_limit: options.pause_limit,
        })
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        // Uploads to a route that hangs must not hold up those to the others.
        .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW)
        .max_send_buf_size(STREAM_SEND_BYTES)
        .max_header_list_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
        ends.run(Box::pin(connection).as_mut(), |it| it.graceful_shutdown())
            .await
    } else {
        let connection = http1::Builder::new()
            .header_read_timeout(None)
            .max_header_size(MAX_HEAD_BYTES as usize)
            .max_buf_size(BUFFER_BYTES)
            .writev(true)
            .serve_connection(TokioIo::new(stream), service);
        ends.run(pin!(connection.with_upgrades()), |it| {
            it.graceful_shutdown()
        })
        .await
    }
}

async fn drained(draining: &mut watch::Receiver<()>, peer: &Peer) {
    _ = draining.changed().await;
    if peer.idle_after() == Some(0) {
        sleep(FIRST_REQUEST_GRACE).await;
    }
}

/// What ends a connection from this side.
struct Ends<'a> {
    peer: &'a Peer,
    draining: watch::Receiver<()>,
    idle_limit: Duration,
}

impl Ends<'_> {
    async fn run<C: Future<Output = hyper::Result<()>>>(
        mut self,
        mut connection: Pin<&mut C>,
        close_gracefully: impl FnOnce(Pin<&mut C>),
    ) -> io::Result<()> {
        let peer = self.peer;
        let is_due = async {
            tokio::select! {
                () = idle(peer, self.idle_limit) => {}
                () = drained(&mut self.draining, peer) => {}
            }
        };
        let is_due = pin!(is_due);
        let ended = tokio::select! {
            biased;
            ended = &mut connection => Some(ended),
            () = seldom(is_due) => None,
        };
        if let Some(ended) = ended {
            return ended.map_err(io::Error::other);
        }
        if peer.idle_after() == Some(0) {
            return Ok(());
        }
        close_gracefully(connection.as_mut());
        // An HTTP/2 client can put off its goodbye for ever.
        tokio::select! {
            ended = connection => ended.map_err(io::Error::other),
            () = idle(peer, self.idle_limit.max(peer.pause_limit)) => Ok(()),
        }
    }
}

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

/// Polls `future` only when it has asked for that, and not each time that its task runs.
async fn seldom<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    struct Bell(AtomicBool, Waker);

    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            self.0.store(true, SeqCst);
            self.1.wake_by_ref();
        }
    }

    let bell = poll_fn(|cx| Poll::Ready(Arc::new(Bell(true.into(), cx.waker().clone())))).await;
    poll_fn(|_| {
        if bell.0.load(SeqCst) && bell.0.swap(false, SeqCst) {
            future
                .as_mut()
                .poll(&mut Context::from_waker(&bell.clone().into()))
        } else {
            Poll::Pending
        }
    })
    .await
}
