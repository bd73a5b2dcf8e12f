use std::time::Duration;

use crate::rig::{Connection, GET, POST, Rig, eventually, request_text, response_text};

const FRESH: &str = "200 OK\nCache-Control: Max-Age=60\nETag: \"1\"\nLink: <a>\nLink: <b>";

async fn rig() -> Rig {
    Rig::with("cache: {maxBytes: 8388608}").await
}

#[tokio::test]
async fn a_fresh_response_is_served_without_the_upstream_until_it_expires() {
    let rig = rig().await;
    rig.exchange(GET, &format!("{FRESH}\nAge: 10"), "one").await;
    rig.clock.advance(Duration::from_secs(49));
    let (headers, body) = rig.send(GET).await.message().await;
    assert_eq!(
        (&*body, headers.get("Age"), headers.get("Fusebox-Fallback")),
        ("one", Some("59"), None)
    );
    assert_eq!(
        headers
            .names()
            .iter()
            .filter(|name| **name == "link")
            .count(),
        2
    );
    assert_eq!(
        rig.send(&request_text("GET /", "If-None-Match: W/\"1\""))
            .await
            .headers()
            .await
            .status(),
        304
    );
    assert_eq!(
        rig.send(&request_text("HEAD /", ""))
            .await
            .headers()
            .await
            .get("Content-Length"),
        Some("3")
    );
    rig.clock.advance(Duration::from_secs(1));
    assert_eq!(rig.exchange(GET, FRESH, "two").await.1, "two");
    assert_eq!(
        (
            rig.count("cache_lookups", "hit"),
            rig.count("cache_lookups", "miss")
        ),
        (3, 2)
    );
}

#[tokio::test]
async fn a_client_can_ask_for_a_newer_one_and_a_write_ends_the_old() {
    let rig = rig().await;
    rig.exchange(GET, FRESH, "one").await;
    rig.clock.advance(Duration::from_secs(10));
    assert_eq!(
        rig.send(&request_text("GET /", "Cache-Control: max-age=20"))
            .await
            .message()
            .await
            .1,
        "one"
    );
    assert_eq!(
        rig.exchange(
            &request_text("GET /", "Cache-Control: max-age=5"),
            FRESH,
            "two"
        )
        .await
        .1,
        "two"
    );
    assert_eq!(
        rig.exchange(
            &request_text("GET /", "Cache-Control: No-Cache"),
            FRESH,
            "three"
        )
        .await
        .1,
        "three"
    );
    rig.round_trip(POST, 500).await;
    assert_eq!(rig.send(GET).await.message().await.1, "three");
    rig.round_trip(POST, 200).await;
    assert_eq!(rig.exchange(GET, FRESH, "four").await.1, "four");
}

#[tokio::test]
async fn only_what_says_that_it_is_fresh_and_shareable_is_cached() {
    for (first, headers, second) in [
        (
            "",
            "200 OK\nLast-Modified: Sat, 01 Jan 2000 00:00:00 GMT",
            "",
        ),
        ("", "200 OK\nCache-Control: private, max-age=60", ""),
        (
            "",
            "200 OK\nCache-Control: public, max-age=60\nSet-Cookie: a=b",
            "",
        ),
        (
            "",
            "200 OK\nCache-Control: max-age=60\nAge: 18446744073709551615",
            "",
        ),
        ("Authorization: a", FRESH, "Authorization: a"),
        ("X-API-Key: a", FRESH, "X-API-Key: b"),
        (
            "Accept: a",
            "200 OK\nCache-Control: max-age=60\nVary: Accept",
            "Accept: b",
        ),
    ] {
        let rig = rig().await;
        rig.exchange(&request_text("GET /", first), headers, "first")
            .await;
        assert_eq!(
            rig.exchange(&request_text("GET /", second), headers, "second")
                .await
                .1,
            "second",
            "{headers}"
        );
    }
}

/// A client whose load is under way, its upstream, and 20 that want the same.
async fn crowd(rig: &Rig) -> (Connection, Connection, Vec<Connection>) {
    let leader = rig.send(GET).await;
    let (upstream, _) = rig.accept().await;
    let mut followers = Vec::new();
    for _ in 0..20 {
        followers.push(rig.send(GET).await);
    }
    rig.sync().await;
    (leader, upstream, followers)
}

#[tokio::test]
async fn simultaneous_misses_share_one_load_whose_client_need_not_read() {
    let rig = rig().await;
    let body = "x".repeat(1 << 20);
    let (_deaf, mut upstream, followers) = crowd(&rig).await;
    upstream.write(&response_text(FRESH, &body)).await;
    for mut follower in followers {
        assert!(follower.message().await.1 == body);
    }
    assert_eq!(rig.count("cache_lookups", "miss"), 1);
}

#[tokio::test]
async fn a_response_that_is_not_for_sharing_is_not_shared_with_those_who_waited() {
    let rig = rig().await;
    let (mut leader, mut upstream, followers) = crowd(&rig).await;
    upstream
        .write(&response_text("200 OK\nCache-Control: private", "mine"))
        .await;
    assert_eq!(leader.message().await.1, "mine");
    let mut upstreams = Vec::new();
    for _ in &followers {
        upstreams.push(rig.accept().await.0);
    }
    for upstream in &mut upstreams {
        upstream.write(&response_text("200 OK", "theirs")).await;
    }
    for mut follower in followers {
        assert_eq!(follower.message().await.1, "theirs");
    }
}

#[tokio::test]
async fn another_takes_over_from_a_client_that_leaves_and_all_share_a_timeout() {
    let rig = rig().await;
    let (leader, _first, followers) = crowd(&rig).await;
    leader.hang_up().await;
    let _second = rig.accept().await;
    for mut follower in followers {
        assert_eq!(rig.hurrying(follower.headers()).await.status(), 504);
    }
    eventually(|| rig.breaker.metrics().totals.failures >= 2).await;
}

#[tokio::test]
async fn a_write_whose_client_has_left_ends_the_old_response_too() {
    let rig = rig().await;
    rig.exchange(GET, FRESH, "old").await;
    let writer = rig.send(POST).await;
    let _applying = rig.accept().await;
    writer.hang_up().await;
    // Its socket closes a moment before its request is dropped.
    let read = async { while rig.send(GET).await.message().await.1 != "new" {} };
    tokio::join!(read, async {
        rig.accept()
            .await
            .0
            .write(&response_text(FRESH, "new"))
            .await
    });
}

#[tokio::test]
async fn what_is_cached_while_an_abandoned_write_goes_on_ends_with_that_write() {
    let rig = rig().await;
    let writer = rig.send(POST).await;
    let (mut applying, _) = rig.accept().await;
    writer.hang_up().await;
    eventually(|| rig.count("hangups", "") == 1).await;
    rig.sync().await;
    rig.exchange(GET, FRESH, "old").await;
    assert_eq!(rig.send(GET).await.message().await.1, "old");
    applying.write(&response_text("200 OK", "")).await;
    eventually(|| rig.count("attempts", "completed") == 2).await;
    rig.sync().await;
    assert_eq!(rig.exchange(GET, FRESH, "new").await.1, "new");
}

#[tokio::test]
async fn a_body_that_breaks_off_before_any_of_it_was_sent_is_a_502() {
    let rig = rig().await;
    let mut client = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    upstream
        .write(response_text(FRESH, "whole").trim_end_matches("ole"))
        .await;
    drop(upstream);
    assert_eq!(
        (
            client.headers().await.status(),
            rig.breaker.metrics().totals.failures
        ),
        (502, 1)
    );
}
