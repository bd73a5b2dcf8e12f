//! Connecting, with [repaired frames](super::frames) between the socket and the client.

use std::io::{self, IoSlice, Read};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use amq_protocol::frame::{FRAME_HEADER_SIZE, frame_len};
use amq_protocol::protocol::constants::{FRAME_HEADER, FRAME_METHOD};
use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use futures_util::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader};
use futures_util::{Stream, TryFutureExt};
use lapin::tcp::{AMQPUriTcpExt, TLSConfig};
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Channel, Connection, ConnectionProperties};
use tokio::time::timeout;

use super::frames;
use crate::SourceError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_BUFFER: usize = 64 << 10;

/// A larger frame is passed on unread, for the client to refuse.
const MAX_REPAIRED_FRAME: usize = 1 << 20;

/// Opens a connection and a channel on it.
pub(super) async fn connect(url: &str, name: &str) -> Result<(Connection, Channel), SourceError> {
    const DOING: &str = "connect to RabbitMQ";
    let url: AMQPUri = url
        .parse()
        .map_err(|_| SourceError::new(DOING, "its URL is not valid"))?;
    let properties = ConnectionProperties::default().with_connection_name(name.into());
    let runtime = Runtime::new(RuntimeParts::new(
        Tokio::current(),
        RepairingReactor(Tokio::current()),
    ));
    let tokio = Runtime::tokio_current();
    let connect_socket = async move |url: AMQPUri, _| {
        let socket = url
            .connect_with_config_async(TLSConfig::default(), &tokio)
            .await?;
        Ok(AsyncTcpStream::Plain(RepairingStream::new(socket)))
    };
    let open = async {
        let connection = Connection::connector(url, runtime, connect_socket, properties).await?;
        let channel = connection.create_channel().await?;
        lapin::Result::Ok((connection, channel))
    };
    let opened = timeout(CONNECT_TIMEOUT, Box::pin(open))
        .await
        .map_err(SourceError::of(DOING))?;
    opened.map_err(SourceError::of(DOING))
}

/// Tokio's reactor with our stream, since the client takes its stream's type from its reactor.
#[derive(Clone, Debug)]
struct RepairingReactor(Tokio);

impl Reactor for RepairingReactor {
    type TcpStream = RepairingStream;
    type Sleep = <Tokio as Reactor>::Sleep;

    /// The client registers no socket of its own.
    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<RepairingStream, _>(io::ErrorKind::Unsupported.into())
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(
        &self,
        address: SocketAddr,
    ) -> impl Future<Output = io::Result<RepairingStream>> + Send + 'static {
        self.0
            .tcp_connect_addr(address)
            .map_ok(|socket| RepairingStream::new(AsyncTcpStream::Plain(socket)))
    }
}

type Socket = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

struct RepairingStream {
    socket: BufReader<Socket>,
    /// A frame that may need repair, or only the header of any other.
    frame: Vec<u8>,
    /// How much of `frame` has been passed on, once it is complete.
    passed: Option<usize>,
    /// How much of the frame is left in the socket, to be passed on as it is.
    unread: usize,
}

impl RepairingStream {
    fn new(socket: Socket) -> Self {
        let socket = BufReader::with_capacity(READ_BUFFER, socket);
        Self {
            socket,
            frame: Vec::new(),
            passed: None,
            unread: 0,
        }
    }

    /// Completes `frame`. Returns false if the socket ended first.
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        loop {
            let length =
                frame_len(&self.frame[..]).map_or(FRAME_HEADER_SIZE, |length| length as usize);
            let may_repair = matches!(self.frame.first(), Some(&(FRAME_METHOD | FRAME_HEADER)));
            let needed = if may_repair && length <= MAX_REPAIRED_FRAME {
                length
            } else {
                FRAME_HEADER_SIZE
            };
            if self.frame.len() == needed {
                self.unread = length - needed;
                if let Some(repaired) = (self.unread == 0)
                    .then(|| frames::repair(&self.frame))
                    .flatten()
                {
                    self.frame = repaired;
                }
                return Poll::Ready(Ok(true));
            }
            let available = ready!(Pin::new(&mut self.socket).poll_fill_buf(cx))?;
            let count = available.len().min(needed - self.frame.len());
            if count == 0 {
                return Poll::Ready(Ok(false));
            }
            self.frame.extend(&available[..count]);
            Pin::new(&mut self.socket).consume(count);
        }
    }

    /// Reads from one frame at most.
    fn poll_piece(&mut self, cx: &mut Context<'_>, out: &mut [u8]) -> Poll<io::Result<usize>> {
        loop {
            match self.passed {
                None => {
                    if !ready!(self.poll_frame(cx))? {
                        return Poll::Ready(Ok(0));
                    }
                    self.passed = Some(0);
                }
                Some(passed) if passed < self.frame.len() => {
                    let count = Read::read(&mut &self.frame[passed..], out)?;
                    self.passed = Some(passed + count);
                    return Poll::Ready(Ok(count));
                }
                Some(_) if self.unread > 0 => {
                    let limit = out.len().min(self.unread);
                    let count =
                        ready!(Pin::new(&mut self.socket).poll_read(cx, &mut out[..limit]))?;
                    self.unread -= count;
                    return Poll::Ready(Ok(count));
                }
                Some(_) => {
                    self.passed = None;
                    self.frame.clear();
                }
            }
        }
    }
}

impl AsyncRead for RepairingStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut filled = ready!(self.poll_piece(cx, out))?;
        while filled < out.len()
            && !self.socket.buffer().is_empty()
            && let Poll::Ready(count) = self.poll_piece(cx, &mut out[filled..])
        {
            filled += count?;
        }
        Poll::Ready(Ok(filled))
    }
}

impl AsyncWrite for RepairingStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, slices)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(cx)
    }
}
