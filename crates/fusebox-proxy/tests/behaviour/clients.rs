//! Clients that are slow, idle or wrong.

use std::time::Duration;

use fusebox::TimeLimiter;

use crate::rig::{GET, OK, Rig, answer, ask, eventually};

const BRIEF: Duration = Duration::from_millis(80);
const UPLOAD: &str = "POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 4\r\n\r\nab";

#[tokio::test]
async fn a_head_that_is_too_large_or_contradicts_itself_reaches_no_upstream() {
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
            rig.send(&ask("POST /", &headers))
                .await
                .head()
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
    let request = ask("POST /", "Content-Length: 4\nTransfer-Encoding: chunked");
    let client = rig
        .send(&format!("{request}2\r\nab\r\n0\r\n\r\n{GET}"))
        .await;
    let (mut upstream, head) = rig.accept().await;
    assert_eq!(
        (head.get("Content-Length"), &*upstream.chunk().await),
        (None, "ab")
    );
    upstream.write(OK).await;
    assert_eq!(client.rest().await.matches("HTTP/1.1").count(), 1);
}

#[tokio::test]
async fn one_that_sits_idle_or_never_ends_its_head_is_let_go() {
    let rig = Rig::new().await;
    rig.set_options(|it| (it.idle_limit, it.pause_limit) = (BRIEF, BRIEF));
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
    let rig = Rig::time_limited().await;
    rig.set_options(|it| it.pause_limit = BRIEF);
    let mut client = rig.send(UPLOAD).await;
    let _upstream = rig.accept().await;
    assert_eq!(client.head().await.status(), 408);
    assert_eq!(rig.breaker.metrics().window.calls, 0);
}

#[tokio::test]
async fn a_slow_upload_uses_up_neither_the_deadline_nor_the_time_limit() {
    let limit = Duration::from_secs(10);
    for is_head_early in [false, true] {
        let rig = Rig::guarded(|it, clock| {
            it.deadline(limit).time_limiter(
                TimeLimiter::builder("t")
                    .limit(limit)
                    .clock(clock)
                    .build()
                    .unwrap(),
            )
        })
        .await;
        let mut client = rig.send(UPLOAD).await;
        let (mut upstream, _) = rig.accept().await;
        upstream.bytes(2).await;
        let (head, body) = OK.split_at(OK.len() - 2);
        if is_head_early {
            upstream.write(head).await;
            client.head().await;
        }
        rig.clock.advance(limit * 5);
        // By now its worker has seen the time pass.
        for _ in 0..2 {
            rig.get("/..").await.head().await;
        }
        client.write("cd").await;
        upstream.bytes(2).await;
        upstream.write(if is_head_early { body } else { OK }).await;
        if !is_head_early {
            client.head().await;
        }
        assert_eq!(client.bytes(2).await, "ok");
        eventually(|| rig.breaker.metrics().totals.successes == 1).await;
    }
}

#[tokio::test]
async fn fifty_that_hang_up_have_a_counter_of_their_own() {
    let rig = Rig::time_limited().await;
    for _ in 0..50 {
        let client = rig.send(GET).await;
        let (mut upstream, _) = rig.accept().await;
        client.hang_up().await;
        upstream.write(&answer("200 OK", "late")).await;
    }
    eventually(|| rig.count("hangups", "") == 50).await;
    assert_eq!(rig.breaker.metrics().window.calls, 0);
}

#[tokio::test]
async fn one_that_expects_100_gets_it_only_if_its_body_is_wanted() {
    let rig = Rig::new().await;
    let request = ask("POST /", "Expect: 100-continue\nContent-Length: 2");
    let mut client = rig.send(&request).await;
    assert_eq!(client.head().await.status(), 100);
    client.write("ab").await;
    let (mut upstream, head) = rig.accept().await;
    assert_eq!(
        (head.get("Expect"), &*upstream.bytes(2).await),
        (None, "ab")
    );

    rig.breaker
        .transition_to(fusebox::breaker::State::ForcedOpen);
    assert_eq!(rig.send(&request).await.head().await.status(), 503);
}

#[tokio::test]
async fn an_old_client_is_shown_a_broken_body_by_a_reset() {
    let rig = Rig::new().await;
    let mut client = rig.send("GET / HTTP/1.0\r\n\r\n").await;
    let (mut upstream, _) = rig.accept().await;
    upstream
        .write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
        .await;
    client.head().await;
    drop(upstream);
    assert!(client.ends_in_reset().await);
}

#[tokio::test]
async fn an_upstream_that_gives_up_on_a_slow_client_has_not_failed() {
    let rig = Rig::new().await;
    let mut uploader = rig.send(UPLOAD).await;
    let (reading, _) = rig.accept().await;
    let downloader = rig.send(GET).await;
    let (mut writing, _) = rig.accept().await;
    // Both wait for their clients in real time, as a server's own timeout would.
    let endless = format!(
        "HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n{}",
        "x".repeat(50_000_000)
    );
    assert!(
        tokio::time::timeout(Duration::from_secs(2), writing.write(&endless))
            .await
            .is_err()
    );
    drop((reading, writing));
    assert_eq!(uploader.head().await.status(), 408);
    assert!(downloader.rest().await.len() < endless.len());
    assert_eq!(rig.breaker.metrics().window.calls, 0);
}
