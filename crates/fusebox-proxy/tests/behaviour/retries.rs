use std::time::Duration;

use fusebox::events::EventKind;
use fusebox::{Pattern, Retry};
use tokio::net::TcpSocket;

use crate::rig::{Connection, OK, Rig, eventually, response_text, soon};

const FAILED: &str = "HTTP/1.1 500 X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

async fn retrying() -> Rig {
    Rig::with("retry: {waitDuration: 0}").await
}

fn request(line: &str, header: &str, body: &str) -> String {
    format!(
        "{line} HTTP/1.1\r\n{header}: 1\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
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
                let (mut upstream, headers) = rig.accept().await;
                assert!(headers.get(header).is_some() && upstream.bytes(body.len()).await == body);
                upstream.write(FAILED).await;
            }
        };
        let client = async {
            rig.send(&request(line, header, body))
                .await
                .headers()
                .await
                .status()
        };
        assert_eq!(tokio::join!(upstream, client).1, 500);
        assert_eq!(rig.breaker.metrics().totals.failures, attempts);
    }
}

#[tokio::test]
async fn a_body_that_was_half_sent_is_sent_whole_the_next_time() {
    let rig = retrying().await;
    let mut client = rig
        .send("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n")
        .await;
    let (mut upstream, _) = rig.accept().await;
    upstream.chunk().await;
    upstream.write(FAILED).await;
    let (mut upstream, _) = rig.accept().await;
    client.write("3\r\ntwo\r\n0\r\n\r\n").await;
    assert_eq!(
        [
            upstream.chunk().await,
            upstream.chunk().await,
            upstream.chunk().await
        ],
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
    let rig = Rig::with(&format!(
        "upstream: 'http://{address}', retry: {{maxAttempts: 3}}"
    ))
    .await;
    let _client = rig.send(&request("POST /", "X-Other", "order")).await;
    eventually(|| rig.breaker.metrics().totals.failures == 1).await;
    let listener = socket.listen(1).unwrap();
    rig.advance_until(|| rig.bulkhead().in_flight == 1).await;
    let mut upstream = Connection::from(soon(listener.accept()).await.unwrap().0);
    assert_eq!(upstream.message().await.1, "order");
}

#[tokio::test]
async fn no_retry_comes_sooner_than_retry_after_and_an_absurd_one_is_capped() {
    for (asked, expected) in [("7", 7), ("99999999999999999999", 30)] {
        let rig = Rig::with("retry: {maxAttempts: 3}").await;
        let retry: Retry = rig.registry.all().remove(0);
        let mut client = rig.get("/").await;
        rig.accept()
            .await
            .0
            .write(&response_text(&format!("429 X\nRetry-After: {asked}"), ""))
            .await;
        eventually(|| retry.metrics().retries == 1).await;
        let wait = Duration::from_secs(expected);
        let events = retry.events();
        assert!(
            matches!(events[0].kind, EventKind::Retrying { wait: actual, .. } if actual == wait)
        );
        rig.advance_until(|| rig.bulkhead().in_flight == 1).await;
        rig.accept().await.0.write(OK).await;
        assert_eq!(client.headers().await.status(), 200);
    }
}

#[tokio::test]
async fn a_deadline_ends_all_the_attempts_together() {
    let rig = Rig::with("deadline: 5s, retry: {maxAttempts: 3}").await;
    let mut client = rig.get("/").await;
    let _hanging = rig.accept().await;
    assert_eq!(rig.hurrying(client.headers()).await.status(), 504);
    assert_eq!(rig.breaker.metrics().totals.failures, 1);
}

#[tokio::test]
async fn a_put_on_a_connection_that_closes_as_it_is_reused_goes_out_again_with_no_retry() {
    let rig = Rig::new().await;
    let mut client = rig.get("/").await;
    let (mut old, _) = rig.accept().await;
    old.write(OK).await;
    client.message().await;
    client.write(&request("PUT /", "X", "body")).await;
    old.message().await;
    drop(old);
    let (mut new, _) = rig.accept().await;
    assert_eq!(new.bytes(4).await, "body");
    new.write(OK).await;
    assert_eq!(
        (
            client.headers().await.status(),
            rig.breaker.metrics().totals.failures
        ),
        (200, 0)
    );
}
