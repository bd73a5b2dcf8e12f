//! An HTTP/2 client and upstream that a test drives a frame at a time.

use bytes::Bytes;
use h2::RecvStream;
use h2::client::SendRequest;
use h2::server::SendResponse;
use http::Request;
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use crate::rig::{Rig, soon};

pub(crate) type Streams = mpsc::UnboundedReceiver<(Request<RecvStream>, SendResponse<Bytes>)>;

pub(crate) async fn client(rig: &Rig) -> SendRequest<Bytes> {
    let stream = TcpStream::connect(rig.address).await.unwrap();
    let (client, connection) = h2::client::Builder::new()
        .initial_connection_window_size(1 << 30)
        .handshake(stream)
        .await
        .unwrap();
    tokio::spawn(connection);
    client.ready().await.unwrap()
}

pub(crate) async fn to_h2c() -> Rig {
    Rig::with("protocol: h2c").await
}

/// The streams of the proxy's next connection.
pub(crate) async fn accept(rig: &Rig, max_streams: u32) -> Streams {
    let socket = soon(rig.upstream.accept()).await.unwrap().0;
    let mut connection = h2::server::Builder::new()
        .max_concurrent_streams(max_streams)
        .handshake(socket)
        .await
        .unwrap();
    let (accepted, streams) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(Ok(stream)) = connection.accept().await {
            _ = accepted.send(stream);
        }
    });
    streams
}

pub(crate) async fn text(mut body: RecvStream) -> Result<String, h2::Error> {
    let mut text = String::new();
    while let Some(data) = soon(body.data()).await {
        text += str::from_utf8(&data?).unwrap();
    }
    Ok(text)
}
