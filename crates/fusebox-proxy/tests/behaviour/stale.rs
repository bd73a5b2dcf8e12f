use std::time::Duration;

use fusebox::breaker::State;
use fusebox_proxy::Store;

use crate::rig::{GET, Rig, answer, ask, fallback};

const LIMIT: Duration = Duration::from_secs(600);

async fn rig(max_bytes: u64) -> Rig {
    Rig::with(|route| {
        route.fallback.stale = Some((Store::new(max_bytes), LIMIT));
        route.fallback.fixed = Some(fallback());
    })
    .await
}

/// Which fallback this request gets in an outage.
async fn in_outage(rig: &Rig, request: &str) -> String {
    rig.breaker.transition_to(State::ForcedOpen);
    let head = rig.send(request).await.head().await;
    rig.breaker.reset();
    head.get("Fusebox-Fallback").unwrap().into()
}

#[tokio::test]
async fn the_last_good_answer_stands_in_until_it_is_too_old() {
    let rig = rig(1 << 20).await;
    rig.answered(GET, "200 OK", "first").await;
    rig.answered(
        GET,
        "200 OK\nContent-Type: text/x\nCache-Control: max-age=5",
        "last",
    )
    .await;
    rig.clock.advance(LIMIT);
    let (head, body) = rig.round_trip(GET, 500).await;
    assert_eq!(
        (head.status(), &*body, head.get("Fusebox-Fallback")),
        (200, "last", Some("stale"))
    );
    assert_eq!(
        ["Age", "Cache-Control", "Content-Type"].map(|it| head.get(it).unwrap()),
        ["600", "no-store", "text/x"]
    );
    assert_eq!(in_outage(&rig, &ask("HEAD /", "")).await, "stale");
    rig.clock.advance(Duration::from_secs(1));
    assert_eq!(in_outage(&rig, GET).await, "static");
}

#[tokio::test]
async fn one_users_answer_never_reaches_another_and_each_still_gets_their_own() {
    let rig = rig(1 << 20).await;
    for (index, name) in [
        "Authorization",
        "Cookie",
        "X-API-Key",
        "X-Whatever",
        "Baggage",
        "Host",
    ]
    .iter()
    .enumerate()
    {
        let request = |value, id| {
            ask(
                &format!("GET /{index}"),
                &format!("{name}: {value}\nX-Request-Id: {id}\ntraceparent: {id}"),
            )
        };
        rig.answered(&request("alice", 1), "200 OK", "hers").await;
        assert_eq!(
            in_outage(&rig, &request("bob", 1)).await,
            "static",
            "{name}"
        );
        assert_eq!(
            in_outage(&rig, &ask(&format!("GET /{index}"), "")).await,
            "static",
            "{name}"
        );
        assert_eq!(
            in_outage(&rig, &request("alice", 2)).await,
            "stale",
            "{name}"
        );
    }
    rig.answered(&ask("GET /?user=alice", ""), "200 OK", "hers")
        .await;
    assert_eq!(in_outage(&rig, &ask("GET /?user=bob", "")).await, "static");
}

#[tokio::test]
async fn what_must_not_be_kept_is_not_and_a_counter_says_why() {
    let large = "x".repeat(30_000);
    for (head, body, reason) in [
        ("200 OK\nSet-Cookie: id=1", "", "set_cookie"),
        (
            "200 OK\nCache-Control: max-age=9\nCache-Control: Private=\"x\"",
            "",
            "private",
        ),
        ("200 OK\nCache-Control: NO-STORE", "", "no_store"),
        ("200 OK\nCache-Control: no-cache", "", "must_revalidate"),
        (
            "200 OK\nCache-Control: max-age=9, must-revalidate",
            "",
            "must_revalidate",
        ),
        ("200 OK\nVary: *", "", "vary"),
        ("200 OK\nVary: Accept, X-Request-Id", "", "vary"),
        ("200 OK\nVary: X-Forwarded-For", "", "vary"),
        ("403 Forbidden", "", "status"),
        ("200 OK", &large, "too_large"),
    ] {
        let rig = rig(100_000).await;
        rig.answered(GET, "200 OK", "earlier").await;
        assert_eq!(rig.answered(GET, head, body).await.1, body);
        assert_eq!(
            (
                &*in_outage(&rig, GET).await,
                rig.count("not_stored", reason)
            ),
            ("static", 1),
            "{head}"
        );
    }
}

#[tokio::test]
async fn an_answer_streams_as_it_is_copied_and_one_that_breaks_off_is_not_kept() {
    let rig = rig(1 << 20).await;
    for (end, expected) in [("", "static"), ("0\r\n\r\n", "stale")] {
        let mut client = rig.get("/").await;
        let (mut upstream, _) = rig.accept().await;
        upstream.write("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n").await;
        client.head().await;
        assert_eq!(client.chunk().await, "ab");
        upstream.write(end).await;
        drop(upstream);
        if end.is_empty() {
            drop(client.rest().await)
        } else {
            drop(client.chunk().await)
        }
        assert_eq!(in_outage(&rig, GET).await, expected);
    }
    assert_eq!(rig.round_trip(GET, 503).await.1, "ab");
}

#[tokio::test]
async fn it_stays_within_its_bytes() {
    let rig = rig(50_000).await;
    for page in 0..40 {
        let mut client = rig.get(&format!("/{page}")).await;
        rig.accept()
            .await
            .0
            .write(&answer("200 OK", &"x".repeat(5000)))
            .await;
        client.message().await;
        assert!((5000..=50_000).contains(&rig.count("stored_bytes", "stale")));
    }
}
