//! What the sockets on both sides of the proxy have in common.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use smallvec::SmallVec;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Up to this, to copy a head and a body together costs less than the kernel's `writev`.
const COPY_BYTES: usize = 4096;

/// Sends small writes at once, and notices a peer that has vanished from a stream that is quiet.
pub fn tune(stream: &TcpStream) -> io::Result<()> {
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(60))
        .with_interval(Duration::from_secs(10));
    stream.set_nodelay(true).and_then(|()| SockRef::from(stream).set_tcp_keepalive(&keepalive))
}

/// A vectored write, in the cheapest system call for its size.
pub fn poll_write_parts(
    stream: &mut TcpStream,
    cx: &mut Context<'_>,
    parts: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    match parts {
        [only] => Pin::new(stream).poll_write(cx, only),
        _ if parts.iter().map(|part| part.len()).sum::<usize>() > COPY_BYTES => {
            Pin::new(stream).poll_write_vectored(cx, parts)
        }
        _ => {
            let mut whole = SmallVec::<[u8; COPY_BYTES]>::new();
            for part in parts {
                whole.extend_from_slice(part);
            }
            Pin::new(stream).poll_write(cx, &whole)
        }
    }
}

/// A connection whose end is noticed by reading, never by writing. An upstream may refuse an upload
/// and close while it is still being written; its answer must then win over the failed write.
#[derive(Debug)]
pub(crate) struct Socket(pub(crate) TcpStream);

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buf)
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
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        poll_write_parts(&mut self.0, cx, parts).map(|written| match written {
            Err(error)
                if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) =>
            {
                Ok(parts.iter().map(|part| part.len()).sum())
            }
            other => other,
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
