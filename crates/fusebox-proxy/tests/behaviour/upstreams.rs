//! Routes with several upstreams, or with one to fall back on.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use fusebox::Breaker;
use fusebox::breaker::State;
use tokio::net::{TcpListener, TcpSocket};

use crate::rig::{Connection, GET, POPULAR, POST, Rig, WAIT, response_text};

/// Starts an upstream that always gives this status, with its name as the body.
async fn server(name: &'static str, status: u16) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let mut proxy = Connection::from(listener.accept().await.unwrap().0);
            let (headers, _) = proxy.message().await;
            proxy
                .write(&response_text(
                    &format!(
                        "{status} X\nX-Key: {}",
                        headers.get("X-Key").unwrap_or("none")
                    ),
                    name,
                ))
                .await;
        }
    });
    address
}

/// Returns a rig with a retry, and the breaker of each upstream, which opens on 3 failures in a row.
async fn over(addresses: &[SocketAddr], keys: &str) -> (Rig, Vec<Breaker>) {
    let urls = Vec::from_iter(addresses.iter().map(|address| format!("http://{address}")));
    let policies = "retry: {maxAttempts: 2, waitDuration: 0}, circuitBreaker: {errorsThreshold: 3, tripTimeout: 5s}";
    let rig = Rig::with_routes(&format!("shop: {{upstream: {urls:?}, {policies}, {keys}}}")).await;
    let breakers = addresses
        .iter()
        .map(|address| rig.registry.get(&format!("shop/{address}")).unwrap());
    let breakers = breakers.collect();
    (rig, breakers)
}

async fn rig(servers: &[(&'static str, u16)], keys: &str) -> (Rig, Vec<Breaker>) {
    let mut addresses = Vec::new();
    for (name, status) in servers {
        addresses.push(server(name, *status).await);
    }
    over(&addresses, keys).await
}

/// How many of the requests each server served.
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
    let (rig, breakers) = rig(&[("a", 200), ("bad", 500), ("c", 200)], "").await;
    assert_eq!(
        Vec::from_iter(shares(&rig, 12).await.into_keys()),
        ["a", "c"]
    );
    assert_eq!(
        Vec::from_iter(shares(&rig, 20).await.into_values()),
        [10, 10]
    );
    let bad = breakers[1].metrics();
    assert_eq!(
        (bad.status.state, bad.totals.failures, bad.totals.refusals),
        (State::Open, 3, 0)
    );

    rig.clock.advance(WAIT * 2);
    assert!(!shares(&rig, 6).await.contains_key("bad"));
    assert_eq!(breakers[1].metrics().totals.failures, 4);
}

#[tokio::test]
async fn with_all_open_the_refusal_names_the_soonest_probe() {
    let (rig, breakers) = rig(&[("a", 200), ("b", 200)], "").await;
    breakers[1].transition_to(State::Open);
    rig.clock.advance(Duration::from_millis(3500));
    breakers[0].transition_to(State::Open);
    for _ in 0..4 {
        let headers = rig.send(GET).await.headers().await;
        assert_eq!(
            (headers.status(), headers.get("Retry-After")),
            (503, Some("2"))
        );
    }
}

#[tokio::test]
async fn one_that_has_recovered_ramps_up() {
    let (rig, breakers) = rig(&[("new", 200), ("old", 200)], "rampUp: 100s").await;
    breakers[0].transition_to(State::Open);
    breakers[0].transition_to(State::Closed);
    assert!((1..60).contains(&shares(&rig, 300).await["new"]));
    rig.clock.advance(Duration::from_secs(100));
    assert_eq!(shares(&rig, 20).await["new"], 10);
}

#[tokio::test]
async fn a_post_moves_on_only_if_it_was_never_sent_or_the_route_is_idempotent() {
    let failing = [("bad", 500), ("bad", 500)];
    for (is_idempotent, attempts) in [(false, 1), (true, 2)] {
        let (rig, breakers) = rig(&failing, &format!("idempotent: {is_idempotent}")).await;
        rig.send(POST).await.message().await;
        assert_eq!(
            breakers
                .iter()
                .map(|breaker| breaker.metrics().totals.failures)
                .sum::<u64>(),
            attempts
        );
    }
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (rig, _) = over(
        &[not_listening.local_addr().unwrap(), server("up", 200).await],
        "",
    )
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
        let rig = Rig::with(&format!("requestHeaders: {{X-Key: secret}}, fallback: {{upstream: 'http://{spare}', methods: [POST], {POPULAR}}}"))
        .await;
        let (headers, got) = rig.round_trip(GET, 503).await;
        assert_eq!(
            (
                &*got,
                headers.get("Fusebox-Fallback"),
                headers.get("Cache-Control")
            ),
            (body, Some(kind), Some("no-store"))
        );
        assert_ne!(headers.get("X-Key"), Some("secret"));
        assert_eq!(
            rig.round_trip(POST, 503).await.0.get("Fusebox-Fallback"),
            Some("static")
        );
        rig.breaker.transition_to(State::ForcedOpen);
        assert_eq!(
            rig.send(POST).await.headers().await.get("Fusebox-Fallback"),
            Some(kind)
        );
    }
}
