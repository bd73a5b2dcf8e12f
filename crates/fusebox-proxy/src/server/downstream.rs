use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use fusebox_upstream::socket::Socket;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::peer::Peer;

const HTTP2_PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const LONGEST_PREFACE_PAUSE: Duration = Duration::from_secs(1);

const LINGER_LIMIT: Duration = Duration::from_secs(30);
/// The wait for a sign that the client is still sending, and then for each further one.
const LINGER_SILENCE: Duration = Duration::from_millis(250);
const LINGER_PAUSE: Duration = Duration::from_secs(5);

/// A client's connection.
#[derive(Debug)]
pub(super) struct Downstream {
    stream: Socket,
    peer: Arc<Peer>,
    stalled: Option<Pin<Box<Sleep>>>,
    /// When the lingering ends at the latest, and when it ends if nothing more comes.
    lingering: Option<(Instant, Pin<Box<Sleep>>)>,
}

impl Downstream {
    pub(super) fn new(stream: Socket, peer: Arc<Peer>) -> Self {
        Self {
            stream,
            peer,
            stalled: None,
            lingering: None,
        }
    }

    /// Waits while the first bytes are only a part of HTTP/2's preface, and leaves them to be read.
    /// hyper-util takes a preface that is split after its first line for bad HTTP/1.
    pub(super) async fn wait_for_whole_preface(&self) -> io::Result<()> {
        let mut start = [0; HTTP2_PREFACE.len()];
        let mut pause = Duration::from_millis(1);
        loop {
            let length = self.stream.stream().peek(&mut start).await?;
            if length == 0 || length == start.len() || !HTTP2_PREFACE.starts_with(&start[..length])
            {
                return Ok(());
            }
            // A socket with unread bytes is always ready, so only a timer can wait for more.
            sleep(pause).await;
            pause = LONGEST_PREFACE_PAUSE.min(pause * 2);
        }
    }
}

impl Drop for Downstream {
    fn drop(&mut self) {
        if self.peer.needs_reset() {
            _ = self.stream.stream().set_zero_linger();
        }
    }
}

impl AsyncRead for Downstream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Downstream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Fails if the client takes nothing for too long, so that it cannot hold a slot for ever.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let ready @ Poll::Ready(_) = Pin::new(&mut self.stream).poll_write_vectored(cx, parts) {
            self.stalled = None;
            return ready;
        }
        let limit = self.peer.client.timeout;
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(limit)));
        stalled
            .as_mut()
            .poll(cx)
            .map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// Discards what the client is still sending. To close with that unread would reset the
    /// connection, and a client that writes its whole body before it reads would lose its response.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self {
            stream, lingering, ..
        } = &mut *self;
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        let (limit, silence) = lingering.get_or_insert_with(|| {
            (
                Instant::now() + LINGER_LIMIT,
                Box::pin(sleep(LINGER_SILENCE)),
            )
        });
        let mut buffer = [0; 8192];
        while Instant::now() < *limit {
            let mut discarded = ReadBuf::new(&mut buffer);
            match Pin::new(&mut *stream).poll_read(cx, &mut discarded) {
                Poll::Pending => return silence.as_mut().poll(cx).map(Ok),
                Poll::Ready(Ok(())) if !discarded.filled().is_empty() => {
                    silence.set(sleep_until(Instant::now() + LINGER_PAUSE));
                }
                Poll::Ready(_) => break,
            }
        }
        Poll::Ready(Ok(()))
    }
}
