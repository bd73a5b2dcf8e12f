//! Routes with several upstreams, or with one to fall back on.

use std::collections::BTreeMap;
use std::time::Duration;

use fusebox::breaker::{Consecutive, State};
use fusebox::{Breaker, Retry};
use fusebox_proxy::{Route, Upstream};
use fusebox_upstream::Origin;
use http::Method;
use http::uri::Authority;
use tokio::net::TcpListener;

use crate::rig::{GET, POST, Rig, WAIT, Wire, answer, fallback};

/// One that always gives this status, with its name as the body.
async fn server(name: &'static str, status: u16) -> Origin {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let authority: Authority = listener.local_addr().unwrap().to_string().parse().unwrap();
    tokio::spawn(async move {
        loop {
            let mut proxy = Wire::from(listener.accept().await.unwrap().0);
            let (head, _) = proxy.message().await;
            proxy
                .write(&answer(
                    &format!("{status} X\nX-Key: {}", head.get("X-Key").unwrap_or("none")),
                    name,
                ))
                .await;
        }
    });
    authority.into()
}

/// With a retry, and a breaker each that opens on 3 failures in a row.
async fn rig(servers: &[(&'static str, u16)], customise: impl FnOnce(&mut Route)) -> Rig {
    let mut origins = Vec::new();
    for (name, status) in servers {
        origins.push(server(name, *status).await);
    }
    Rig::with(|route| {
        let clock = route.upstreams.remove(0).pipeline.clock().clone();
        let retry = Retry::builder("r")
            .max_attempts(2)
            .backoff(Duration::ZERO)
            .clock(&clock)
            .build()
            .unwrap();
        for origin in origins {
            let breaker = Breaker::builder("b")
                .rule(Consecutive { failures: 3 })
                .open_wait(WAIT)
                .clock(&clock);
            let pipeline = fusebox::Pipeline::builder()
                .retry(retry.clone())
                .breaker(breaker.build().unwrap());
            route
                .upstreams
                .push(Upstream::new(origin, pipeline.build()));
        }
        customise(route);
    })
    .await
}

fn breaker(rig: &Rig, index: usize) -> &Breaker {
    rig.routes[0].upstreams[index].pipeline.breaker().unwrap()
}

/// How many of the requests each server answered.
async fn shares(rig: &Rig, requests: usize) -> BTreeMap<String, usize> {
    let mut client = rig.send("").await;
    let mut shares = BTreeMap::new();
    for _ in 0..requests {
        client.write(GET).await;
        *shares.entry(client.message().await.1).or_default() += 1;
    }
    shares
}

#[tokio::test]
async fn traffic_and_retries_go_evenly_to_those_that_are_not_open() {
    let rig = rig(&[("a", 200), ("bad", 500), ("c", 200)], |_| ()).await;
    assert_eq!(
        Vec::from_iter(shares(&rig, 12).await.into_keys()),
        ["a", "c"]
    );
    assert_eq!(
        Vec::from_iter(shares(&rig, 20).await.into_values()),
        [10, 10]
    );
    let bad = breaker(&rig, 1).metrics();
    assert_eq!(
        (bad.status.state, bad.totals.failures, bad.totals.refusals),
        (State::Open, 3, 0)
    );

    rig.clock.advance(WAIT * 2);
    assert!(!shares(&rig, 6).await.contains_key("bad"));
    assert_eq!(breaker(&rig, 1).metrics().totals.failures, 4);
}

#[tokio::test]
async fn with_all_open_the_refusal_names_the_soonest_probe() {
    let rig = rig(&[("a", 200), ("b", 200)], |_| ()).await;
    breaker(&rig, 1).transition_to(State::Open);
    rig.clock.advance(Duration::from_millis(3500));
    breaker(&rig, 0).transition_to(State::Open);
    for _ in 0..4 {
        let head = rig.send(GET).await.head().await;
        assert_eq!((head.status(), head.get("Retry-After")), (503, Some("2")));
    }
}

#[tokio::test]
async fn one_that_has_recovered_ramps_up() {
    let rig = rig(&[("new", 200), ("old", 200)], |route| {
        route.ramp_up = Duration::from_secs(100)
    })
    .await;
    breaker(&rig, 0).transition_to(State::Open);
    breaker(&rig, 0).transition_to(State::Closed);
    assert!((1..60).contains(&shares(&rig, 300).await["new"]));
    rig.clock.advance(Duration::from_secs(100));
    assert_eq!(shares(&rig, 20).await["new"], 10);
}

#[tokio::test]
async fn a_post_moves_on_only_if_it_was_never_sent_or_the_route_is_idempotent() {
    let failing = [("bad", 500), ("bad", 500)];
    for (is_idempotent, attempts) in [(false, 1), (true, 2)] {
        let rig = rig(&failing, |route| route.is_idempotent = is_idempotent).await;
        rig.send(POST).await.message().await;
        assert_eq!(
            (0..2)
                .map(|it| breaker(&rig, it).metrics().totals.failures)
                .sum::<u64>(),
            attempts
        );
    }
    let rig = rig(&[("gone", 200), ("up", 200)], |route| {
        route.upstreams[0].origin.authority = Authority::from_static("127.0.0.1:1")
    })
    .await;
    for _ in 0..4 {
        assert_eq!(rig.send(POST).await.message().await.1, "up");
    }
}

#[tokio::test]
async fn another_upstream_is_a_fallback_that_gets_neither_the_key_nor_a_write_that_may_have_happened()
 {
    for (status, body, kind) in [(200, "spare", "upstream"), (500, "[\"popular\"]", "static")] {
        let spare = server("spare", status).await;
        let rig = Rig::with(|route| {
            route.upstreams[0]
                .headers
                .insert("x-key", "secret".parse().unwrap());
            route.fallback.upstream =
                Some(Upstream::new(spare, fusebox::Pipeline::builder().build()));
            route.fallback.fixed = Some(fallback());
            route.fallback.methods.push(Method::POST);
        })
        .await;
        let (head, got) = rig.round_trip(GET, 503).await;
        assert_eq!(
            (
                &*got,
                head.get("Fusebox-Fallback"),
                head.get("Cache-Control")
            ),
            (body, Some(kind), Some("no-store"))
        );
        assert_ne!(head.get("X-Key"), Some("secret"));
        assert_eq!(
            rig.round_trip(POST, 503).await.0.get("Fusebox-Fallback"),
            Some("static")
        );
        rig.breaker.transition_to(State::ForcedOpen);
        assert_eq!(
            rig.send(POST).await.head().await.get("Fusebox-Fallback"),
            Some(kind)
        );
    }
}
