use std::time::Duration;

use fusebox::Retry;
use tokio::net::TcpSocket;

use crate::rig::{OK, Rig, Wire, eventually, soon};

const FAILED: &str = "HTTP/1.1 500 X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

async fn retrying() -> Rig {
    let retry = Retry::builder("backend").backoff(Duration::ZERO);
    Rig::guarded(|it, clock| it.retry(retry.clock(clock).build().unwrap())).await
}

fn request(line: &str, header: &str, body: &str) -> String {
    format!("{line} HTTP/1.1\r\n{header}: 1\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

#[tokio::test]
async fn only_what_is_safe_and_small_is_sent_again() {
    let large = "x".repeat(256 * 1024 + 1);
    for (line, header, body, attempts) in [
        ("GET /", "X-Other", "", 3),
        ("PUT /", "X-Other", "order", 3),
        ("POST /", "Idempotency-Key", &large[1..], 3),
        ("POST /", "X-Other", "order", 1),
        ("PUT /", "X-Other", &large, 1),
    ] {
        let rig = retrying().await;
        let upstream = async {
            for _ in 0..attempts {
                let (mut upstream, head) = rig.accept().await;
                assert!(head.get(header).is_some() && upstream.bytes(body.len()).await == body);
                upstream.write(FAILED).await;
            }
        };
        let client = async { rig.send(&request(line, header, body)).await.head().await.status() };
        assert_eq!(tokio::join!(upstream, client).1, 500);
        assert_eq!(rig.breaker.metrics().totals.failures, attempts);
    }
}

#[tokio::test]
async fn a_body_that_was_half_sent_is_sent_whole_the_next_time() {
    let rig = retrying().await;
    let mut client =
        rig.send("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n").await;
    let (mut upstream, _) = rig.accept().await;
    upstream.chunk().await;
    upstream.write(FAILED).await;
    let (mut upstream, _) = rig.accept().await;
    client.write("3\r\ntwo\r\n0\r\n\r\n").await;
    assert_eq!(
        [upstream.chunk().await, upstream.chunk().await, upstream.chunk().await],
        ["one", "two", ""]
    );
    upstream.write(OK).await;
    assert_eq!(client.message().await.1, "ok");
}

#[tokio::test]
async fn a_post_whose_connection_was_refused_is_sent_with_identical_bytes() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let rig = Rig::with(|route| {
        let retry = Retry::builder("backend").clock(route.pipeline.clock()).build().unwrap();
        route.pipeline = route.pipeline.to_builder().retry(retry).build();
        route.upstream = address.parse().unwrap();
    })
    .await;
    let _client = rig.send(&request("POST /", "X-Other", "order")).await;
    eventually(|| rig.breaker.metrics().totals.failures == 1).await;
    let listener = socket.listen(1).unwrap();
    let mut upstream = Wire::from(rig.hurrying(soon(listener.accept())).await.unwrap().0);
    assert_eq!(upstream.message().await.1, "order");
}
