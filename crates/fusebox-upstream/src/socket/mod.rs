//! The socket on either side of the proxy.

mod outbox;

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;

pub use outbox::batch_writes;

use self::outbox::Outbox;

/// A TCP connection whose small writes can be [batched](batch_writes).
#[derive(Debug)]
pub struct Socket {
    reader: OwnedReadHalf,
    outbox: Arc<Outbox>,
    ends_by_reading: bool,
}

impl Socket {
    /// Wraps a stream. Small writes are sent without delay, and keepalives detect a peer that
    /// vanishes from a quiet stream.
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        let keepalive = TcpKeepalive::new()
            .with_time(Duration::from_secs(60))
            .with_interval(Duration::from_secs(10));
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        let (reader, writer) = stream.into_split();
        Ok(Self {
            reader,
            outbox: Outbox::new(writer),
            ends_by_reading: false,
        })
    }

    /// Makes reads, and never writes, report that the peer has closed. An upstream may refuse an
    /// upload and close while it is still being written; its response must then win over the failed
    /// write.
    pub(crate) fn ending_by_reading(self) -> Self {
        Self {
            ends_by_reading: true,
            ..self
        }
    }

    /// The underlying stream, for setting options and for peeking.
    pub fn stream(&self) -> &TcpStream {
        self.reader.as_ref()
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.outbox
            .poll_write(cx, parts)
            .map(|written| match written {
                Err(error)
                    if self.ends_by_reading
                        && matches!(
                            error.kind(),
                            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
                        ) =>
                {
                    Ok(parts.iter().map(|part| part.len()).sum())
                }
                other => other,
            })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Batched bytes are sent with no further call, even after the socket is dropped.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.outbox.poll_empty(cx))?;
        Poll::Ready(SockRef::from(self.stream()).shutdown(std::net::Shutdown::Write))
    }
}
