//! What the breaker is told about each kind of exchange.

use std::time::Duration;

use fusebox::breaker::{Counts, State};

use crate::rig::{GET, OK, Rig, WAIT, eventually};

const HALF_A_BODY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nha";

#[tokio::test]
async fn server_errors_open_it_and_client_errors_do_not() {
    for (status, state) in [(500, State::Open), (429, State::Open), (404, State::Closed)] {
        let rig = Rig::new().await;
        for _ in 0..5 {
            rig.round_trip(GET, status).await;
        }
        assert_eq!(
            (rig.breaker.state(), rig.breaker.metrics().window.calls),
            (state, 5)
        );
    }
}

#[tokio::test]
async fn a_body_that_breaks_off_is_a_failure_and_the_client_sees_it_broken() {
    let rig = Rig::new().await;
    let mut client = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    upstream
        .write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nha\r\n")
        .await;
    client.headers().await;
    assert_eq!(client.chunk().await, "ha");
    drop(upstream);
    assert_eq!(client.rest().await, "");
    assert_eq!(rig.breaker.metrics().window.failed, 1);
}

#[tokio::test]
async fn slowness_is_measured_from_the_end_of_the_upload_to_the_headers() {
    let rig = Rig::new().await;
    let mut client = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    upstream.write(HALF_A_BODY).await;
    client.headers().await;
    rig.clock.advance(WAIT);
    upstream.write("lf").await;
    client.bytes(4).await;

    client
        .write("PUT / HTTP/1.1\r\nHost: shop\r\nContent-Length: 4\r\n\r\nha")
        .await;
    upstream.headers().await;
    rig.clock.advance(WAIT);
    client.write("lf").await;
    upstream.bytes(4).await;
    upstream.write(OK).await;
    client.message().await;
    assert_eq!(
        rig.breaker.metrics().window,
        Counts {
            calls: 2,
            ..Counts::default()
        }
    );

    client.write(GET).await;
    upstream.headers().await;
    rig.clock.advance(WAIT);
    upstream.write(OK).await;
    client.message().await;
    assert_eq!(rig.breaker.metrics().window.slow, 1);
}

#[tokio::test]
async fn an_event_stream_settles_at_its_headers() {
    let rig = Rig::new().await;
    let mut client = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    upstream
        .write("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        .await;
    client.headers().await;
    assert_eq!(rig.breaker.metrics().totals.successes, 1);
}

#[tokio::test]
async fn a_client_that_leaves_is_no_failure() {
    let rig = Rig::new().await;
    // In the middle of its own body.
    let client = rig
        .send("PUT / HTTP/1.1\r\nHost: shop\r\nContent-Length: 4\r\n\r\nha")
        .await;
    let (upstream, _) = rig.accept().await;
    client.hang_up().await;
    upstream.rest().await;
    eventually(|| rig.count("attempts", "client_failed") == 1).await;
    assert_eq!(rig.window(), (0, 0, 0));
    // In the middle of the response.
    let mut client = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    upstream.write(HALF_A_BODY).await;
    client.headers().await;
    client.hang_up().await;
    upstream.write("l").await;
    upstream.rest().await;
    eventually(|| rig.window() == (1, 0, 0)).await;
}

#[tokio::test]
async fn clients_that_give_up_early_do_not_hide_a_hang_before_the_headers_or_after_it() {
    for reply in ["", HALF_A_BODY] {
        let rig = Rig::new().await;
        let mut hanging = Vec::new();
        for _ in 0..5 {
            let mut client = rig.send(GET).await;
            let (mut upstream, _) = rig.accept().await;
            if !reply.is_empty() {
                upstream.write(reply).await;
                client.headers().await;
            }
            client.hang_up().await;
            hanging.push(upstream);
        }
        assert_eq!(rig.breaker.metrics().window.calls, 0);
        rig.hurrying(eventually(|| rig.breaker.state() == State::Open))
            .await;
    }
}

#[tokio::test]
async fn a_body_that_stalls_is_a_failure_but_one_that_trickles_is_not() {
    let rig = Rig::new().await;
    let mut client = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    upstream
        .write("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n")
        .await;
    client.headers().await;
    for _ in 0..5 {
        rig.clock.advance(Duration::from_secs(20));
        upstream.write("x").await;
        client.bytes(1).await;
    }
    assert_eq!(rig.hurrying(client.rest()).await, "");
    assert_eq!(rig.breaker.metrics().window.failed, 1);
}
