use std::time::Duration;

use fusebox::breaker::State;

use crate::rig::{GET, POPULAR, Rig, request_text, response_text};

const LIMIT: Duration = Duration::from_secs(600);

async fn rig(max_bytes: u64) -> Rig {
    Rig::with(&format!(
        "fallback: {{stale: 600s, staleMaxBytes: {max_bytes}, {POPULAR}}}"
    ))
    .await
}

/// Which fallback this request gets in an outage.
async fn in_outage(rig: &Rig, request: &str) -> String {
    rig.breaker.transition_to(State::ForcedOpen);
    let headers = rig.send(request).await.headers().await;
    rig.breaker.reset();
    headers.get("Fusebox-Fallback").unwrap().into()
}

#[tokio::test]
async fn the_last_good_response_stands_in_until_it_is_too_old() {
    let rig = rig(1 << 20).await;
    rig.exchange(GET, "200 OK", "first").await;
    rig.exchange(
        GET,
        "200 OK\nContent-Type: text/x\nCache-Control: max-age=5",
        "last",
    )
    .await;
    rig.clock.advance(LIMIT);
    let (headers, body) = rig.round_trip(GET, 500).await;
    assert_eq!(
        (headers.status(), &*body, headers.get("Fusebox-Fallback")),
        (200, "last", Some("stale"))
    );
    assert_eq!(
        ["Age", "Cache-Control", "Content-Type"].map(|name| headers.get(name).unwrap()),
        ["600", "no-store", "text/x"]
    );
    assert_eq!(in_outage(&rig, &request_text("HEAD /", "")).await, "stale");
    rig.clock.advance(Duration::from_secs(1));
    assert_eq!(in_outage(&rig, GET).await, "static");
}

#[tokio::test]
async fn one_users_response_never_reaches_another_and_each_still_gets_their_own() {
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
            request_text(
                &format!("GET /{index}"),
                &format!("{name}: {value}\nX-Request-Id: {id}\ntraceparent: {id}"),
            )
        };
        rig.exchange(&request("alice", 1), "200 OK", "hers").await;
        assert_eq!(
            in_outage(&rig, &request("bob", 1)).await,
            "static",
            "{name}"
        );
        assert_eq!(
            in_outage(&rig, &request_text(&format!("GET /{index}"), "")).await,
            "static",
            "{name}"
        );
        assert_eq!(
            in_outage(&rig, &request("alice", 2)).await,
            "stale",
            "{name}"
        );
    }
    rig.exchange(&request_text("GET /?user=alice", ""), "200 OK", "hers")
        .await;
    assert_eq!(
        in_outage(&rig, &request_text("GET /?user=bob", "")).await,
        "static"
    );
}

#[tokio::test]
async fn what_must_not_be_kept_is_not_and_a_counter_says_why() {
    let large = "x".repeat(30_000);
    for (headers, body, reason) in [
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
        rig.exchange(GET, "200 OK", "earlier").await;
        assert_eq!(rig.exchange(GET, headers, body).await.1, body);
        assert_eq!(
            (
                &*in_outage(&rig, GET).await,
                rig.count("not_stored", reason)
            ),
            ("static", 1),
            "{headers}"
        );
    }
}

#[tokio::test]
async fn a_response_streams_as_it_is_copied_and_one_that_breaks_off_is_not_kept() {
    let rig = rig(1 << 20).await;
    for (end, expected) in [("", "static"), ("0\r\n\r\n", "stale")] {
        let mut client = rig.get("/").await;
        let (mut upstream, _) = rig.accept().await;
        upstream.write("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n").await;
        client.headers().await;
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
            .write(&response_text("200 OK", &"x".repeat(5000)))
            .await;
        client.message().await;
        assert!((5000..=50_000).contains(&rig.count("stored_bytes", "stale")));
    }
}
