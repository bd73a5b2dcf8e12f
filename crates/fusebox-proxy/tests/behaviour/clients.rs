//! Clients that are slow, idle or wrong.

use std::time::Duration;

use crate::rig::{GET, OK, Rig, eventually, request_text, response_text};

const BRIEF: Duration = Duration::from_millis(80);
const UPLOAD: &str = "POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 4\r\n\r\nab";

#[tokio::test]
async fn headers_that_are_too_large_or_contradict_each_other_reach_no_upstream() {
    let rig = Rig::new().await;
    for (headers, status) in [
        (format!("X: {}", "x".repeat(70_000)), 431),
        ("X: y\n".repeat(101), 431),
        ("Content-Length: 1\nContent-Length: 2".into(), 400),
        ("Content-Length: -1".into(), 400),
        ("Transfer-Encoding: chunked, gzip".into(), 400),
        ("Host: a\nHost: b".into(), 400),
        ("X : y".into(), 400),
    ] {
        assert_eq!(
            rig.send(&request_text("POST /", &headers))
                .await
                .headers()
                .await
                .status(),
            status,
            "{headers:.40}"
        );
    }
    assert_eq!(rig.round_trip(GET, 200).await.0.status(), 200);
    assert_eq!(rig.breaker.metrics().window.calls, 1);
}

#[tokio::test]
async fn two_framings_become_one_and_nothing_is_smuggled_after_them() {
    let rig = Rig::new().await;
    let request = request_text("POST /", "Content-Length: 4\nTransfer-Encoding: chunked");
    let client = rig
        .send(&format!("{request}2\r\nab\r\n0\r\n\r\n{GET}"))
        .await;
    let (mut upstream, headers) = rig.accept().await;
    assert_eq!(
        (headers.get("Content-Length"), &*upstream.chunk().await),
        (None, "ab")
    );
    upstream.write(OK).await;
    assert_eq!(client.rest().await.matches("HTTP/1.1").count(), 1);
}

#[tokio::test]
async fn one_that_sits_idle_or_never_ends_its_headers_is_let_go() {
    let rig = Rig::new().await;
    rig.change_server(|server| {
        server.idle_timeout = BRIEF;
        server.client_timeout = BRIEF;
    });
    for start in ["", "GET / HTTP/1.1\r\nHost:", "PRI * HTTP/2.0\r\n"] {
        assert!(!rig.send(start).await.rest().await.contains("HTTP"));
    }
    let mut client = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    rig.send("").await.rest().await;
    upstream.write(OK).await;
    assert_eq!(client.message().await.1, "ok");
    assert_eq!(client.rest().await, "");
}

#[tokio::test]
async fn one_that_stalls_in_its_body_gets_a_408_and_is_no_failure() {
    let rig = Rig::new().await;
    let mut client = rig.send(UPLOAD).await;
    let (mut upstream, _) = rig.accept().await;
    upstream.bytes(2).await;
    assert_eq!(rig.hurrying(client.headers()).await.status(), 408);
    assert_eq!(rig.breaker.metrics().window.calls, 0);
}

#[tokio::test]
async fn a_slow_upload_uses_up_neither_the_deadline_nor_the_time_limit() {
    let limit = Duration::from_secs(10);
    for are_headers_early in [false, true] {
        let rig = Rig::with("deadline: 10s, timeLimiter: {timeoutDuration: 10s}").await;
        let mut client = rig.send(UPLOAD).await;
        let (mut upstream, _) = rig.accept().await;
        upstream.bytes(2).await;
        let (headers, body) = OK.split_at(OK.len() - 2);
        if are_headers_early {
            upstream.write(headers).await;
            client.headers().await;
        }
        rig.clock.advance(limit * 5);
        rig.sync().await;
        client.write("cd").await;
        upstream.bytes(2).await;
        upstream
            .write(if are_headers_early { body } else { OK })
            .await;
        if !are_headers_early {
            client.headers().await;
        }
        assert_eq!(client.bytes(2).await, "ok");
        eventually(|| rig.breaker.metrics().totals.successes == 1).await;
    }
}

#[tokio::test]
async fn fifty_that_hang_up_have_a_counter_of_their_own() {
    let rig = Rig::new().await;
    for _ in 0..50 {
        let client = rig.send(GET).await;
        let (mut upstream, _) = rig.accept().await;
        client.hang_up().await;
        upstream.write(&response_text("200 OK", "late")).await;
    }
    eventually(|| rig.count("hangups", "") == 50).await;
    assert_eq!(rig.breaker.metrics().totals.failures, 0);
}

#[tokio::test]
async fn one_that_expects_100_gets_it_only_if_its_body_is_wanted() {
    let rig = Rig::new().await;
    let request = request_text("POST /", "Expect: 100-continue\nContent-Length: 2");
    let mut client = rig.send(&request).await;
    assert_eq!(client.headers().await.status(), 100);
    client.write("ab").await;
    let (mut upstream, headers) = rig.accept().await;
    assert_eq!(
        (headers.get("Expect"), &*upstream.bytes(2).await),
        (None, "ab")
    );

    rig.breaker
        .transition_to(fusebox::breaker::State::ForcedOpen);
    assert_eq!(rig.send(&request).await.headers().await.status(), 503);
}

#[tokio::test]
async fn an_old_client_is_shown_a_broken_body_by_a_reset() {
    let rig = Rig::new().await;
    let mut client = rig.send("GET / HTTP/1.0\r\n\r\n").await;
    let (mut upstream, _) = rig.accept().await;
    upstream
        .write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
        .await;
    client.headers().await;
    drop(upstream);
    assert!(client.ends_in_reset().await);
}

#[tokio::test]
async fn an_upstream_that_gives_up_on_a_slow_upload_has_not_failed() {
    for (reply, status) in [("", 408), (&*response_text("500 X", ""), 500)] {
        let rig = Rig::new().await;
        let mut client = rig.send(UPLOAD).await;
        let (mut upstream, _) = rig.accept().await;
        upstream.bytes(2).await;
        rig.clock.advance(Duration::from_secs(2));
        upstream.write(reply).await;
        drop(upstream);
        assert_eq!(client.headers().await.status(), status);
        assert_eq!(rig.window(), (0, 0, 0));
    }
}

#[tokio::test]
async fn the_start_of_http2_is_recognised_when_it_comes_a_byte_at_a_time() {
    let rig = Rig::new().await;
    let mut client = rig.send("").await;
    for byte in "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".split_inclusive(|_| true) {
        client.write(byte).await;
        rig.sync().await;
    }
    let settings_frame = client.bytes(4).await;
    assert!(settings_frame.ends_with('\x04'), "{settings_frame:?}");
}
