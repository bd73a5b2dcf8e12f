//! Opening a connection, up to the end of any TLS handshake.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::socket::Socket;
use crate::{Origin, Protocol, UpstreamError, tls};

/// The connect timeout for every address but the last. It allows for one lost packet.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);

pub(crate) type Stream = Either<Socket, Box<TlsStream<Socket>>>;

pub(crate) struct Dialled {
    pub(crate) stream: Stream,
    pub(crate) peer: SocketAddr,
    pub(crate) is_http2: bool,
}

pub(crate) async fn dial(
    origin: &Origin,
    protocol: Protocol,
    addresses: &[SocketAddr],
) -> Result<Dialled, UpstreamError> {
    let (socket, peer) = connect(addresses).await.map_err(UpstreamError::Connect)?;
    let is_http2 = protocol == Protocol::Http2;
    let Some(tls) = &origin.tls else {
        return Ok(Dialled {
            stream: Either::Left(socket),
            peer,
            is_http2,
        });
    };
    let name = ServerName::try_from(origin.host_and_port().0.to_owned());
    let name = name.map_err(|error| UpstreamError::Tls(io::Error::other(error)))?;
    let stream = tls
        .connector(protocol)
        .connect(name, socket)
        .await
        .map_err(UpstreamError::Tls)?;
    let is_http2 = is_http2 || stream.get_ref().1.alpn_protocol() == Some(tls::H2);
    Ok(Dialled {
        stream: Either::Right(Box::new(stream)),
        peer,
        is_http2,
    })
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<(Socket, SocketAddr)> {
    let mut failure = io::Error::new(ErrorKind::NotFound, "the host name has no address");
    for (index, address) in addresses.iter().enumerate() {
        let limit = if index + 1 < addresses.len() {
            CONNECT_TIMEOUT
        } else {
            Duration::MAX
        };
        match timeout(limit, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok((Socket::new(stream)?.ending_by_reading(), *address)),
            Ok(Err(error)) => failure = error,
            Err(elapsed) => failure = elapsed.into(),
        }
    }
    Err(failure)
}
