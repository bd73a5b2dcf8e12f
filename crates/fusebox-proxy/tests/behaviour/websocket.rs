use fusebox::breaker::State;
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{accept_async, client_async};

use crate::rig::{Rig, request_text, soon};

#[tokio::test]
async fn it_settles_at_the_handshake_and_no_limit_cuts_it_off() {
    let rig = Rig::new().await;
    let connect = async || {
        client_async(
            "ws://shop/chat",
            TcpStream::connect(rig.address).await.unwrap(),
        )
        .await
    };
    let accept = async {
        accept_async(rig.upstream.accept().await.unwrap().0)
            .await
            .unwrap()
    };
    let (client, mut server) = soon(async { tokio::join!(connect(), accept) }).await;
    let mut client = client.unwrap().0;
    assert_eq!(rig.breaker.metrics().totals.successes, 1);

    rig.clock.advance(std::time::Duration::from_secs(86_400));
    let large = Message::binary(vec![7; 3 << 20]);
    let (sent, got) = soon(async { tokio::join!(client.send(large.clone()), server.next()) }).await;
    assert!(sent.is_ok() && got.unwrap().unwrap() == large);
    server.send("bye".into()).await.unwrap();
    drop(server);
    assert_eq!(soon(client.next()).await.unwrap().unwrap(), "bye".into());
    assert!(soon(client.next()).await.unwrap().is_err());

    rig.breaker.transition_to(State::ForcedOpen);
    assert!(matches!(connect().await, Err(Error::Http(refusal)) if refusal.status() == 503));
}

#[tokio::test]
async fn no_other_protocol_is_switched_to() {
    let rig = Rig::new().await;
    let mut client = rig
        .send(&request_text("GET /", "Connection: Upgrade\nUpgrade: h2c"))
        .await;
    let (mut upstream, request) = rig.accept().await;
    assert_eq!(request.get("Upgrade"), None);
    upstream
        .write("HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
        .await;
    assert_eq!(client.headers().await.status(), 502);
}
