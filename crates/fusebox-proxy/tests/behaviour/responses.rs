use std::time::Duration;

use fusebox::breaker::State;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::rig::{GET, Headers, OK, POPULAR, POST, Rig};

#[track_caller]
fn assert_problem((headers, body): &(Headers, String), status: u16, proxy_error: &str) -> Value {
    assert_eq!(headers.status(), status);
    assert_eq!(
        headers.get("Content-Type"),
        Some("application/problem+json")
    );
    assert_eq!(
        headers.get("Proxy-Status").unwrap(),
        format!("fusebox; error={proxy_error}")
    );
    let problem: Value = serde_json::from_str(body).unwrap();
    assert_eq!(problem["status"], status);
    problem
}

#[tokio::test]
async fn without_a_fallback_the_upstreams_failure_is_passed_on() {
    let (headers, body) = Rig::new().await.round_trip(GET, 500).await;
    assert_eq!(
        (headers.status(), headers.get("Proxy-Status"), &*body),
        (500, None, "real")
    );
}

#[tokio::test]
async fn a_fallback_replaces_failures_of_reads_only() {
    let rig = Rig::with(&format!("fallback: {{{POPULAR}}}")).await;
    let (headers, body) = rig.round_trip(GET, 503).await;
    assert_eq!((headers.status(), &*body), (200, "[\"popular\"]"));
    let headers = ["Fusebox-Fallback", "Cache-Control", "Content-Type"]
        .map(|name| headers.get(name).unwrap());
    assert_eq!(headers, ["static", "no-store", "application/json"]);
    assert_eq!(rig.round_trip(GET, 404).await.0.status(), 404);
    assert_eq!(rig.round_trip(POST, 503).await.0.status(), 503);

    rig.breaker.transition_to(State::Open);
    assert_eq!(rig.send(GET).await.message().await.1, "[\"popular\"]");
    assert_eq!(rig.send(POST).await.headers().await.status(), 503);
    let mut client = rig
        .send("HEAD / HTTP/1.1\r\nConnection: close\r\n\r\n")
        .await;
    assert_eq!(client.headers().await.get("Content-Length"), Some("11"));
    assert_eq!(client.rest().await, "");
}

#[tokio::test]
async fn a_write_gets_the_fallback_if_it_is_listed() {
    let rig = Rig::with(&format!("fallback: {{{POPULAR}, methods: [POST]}}")).await;
    assert_eq!(
        rig.round_trip(POST, 500).await.0.get("Fusebox-Fallback"),
        Some("static")
    );
}

#[tokio::test]
async fn an_open_breaker_says_why_and_when_to_come_back() {
    let rig = Rig::new().await;
    for _ in 0..5 {
        rig.round_trip(GET, 500).await;
    }
    assert_eq!(
        rig.send(GET).await.headers().await.get("Retry-After"),
        Some("5")
    );
    rig.clock.advance(Duration::from_millis(2500));
    let response = rig.send(GET).await.message().await;
    assert_eq!(response.0.get("Retry-After"), Some("3"));
    let detail = "breaker \"backend\" is OPEN: failure rate 100% against a limit of 50% \
                  (rule `rate`); it will probe in 2.5s";
    assert_eq!(
        assert_problem(&response, 503, "destination_unavailable"),
        json!({"type": "about:blank", "title": "Service Unavailable", "status": 503, "detail": detail})
    );
}

#[tokio::test]
async fn no_route_is_a_404() {
    let rig = Rig::with("path: /api").await;
    assert_problem(
        &rig.send(GET).await.message().await,
        404,
        "destination_not_found",
    );
}

#[tokio::test]
async fn an_unreachable_upstream_is_a_502() {
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = not_listening.local_addr().unwrap().to_string();
    let rig = Rig::with(&format!("upstream: 'http://{address}'")).await;
    assert_problem(
        &rig.send(GET).await.message().await,
        502,
        "connection_refused",
    );
    assert_eq!(rig.breaker.metrics().window.failed, 1);
}

#[tokio::test]
async fn an_upstream_that_talks_nonsense_or_leaves_is_a_502() {
    let rig = Rig::new().await;
    for (reply, error) in [
        ("nonsense\r\n\r\n", "http_protocol_error"),
        ("HTTP/1.1 101 Switching\r\n\r\n", "http_protocol_error"),
        ("", "connection_terminated"),
    ] {
        let mut client = rig.send(GET).await;
        rig.accept().await.0.write(reply).await;
        assert_problem(&client.message().await, 502, error);
    }
    assert_eq!(rig.breaker.metrics().window.failed, 3);
}

#[tokio::test]
async fn an_upstream_that_hangs_is_a_504_and_is_let_go() {
    let rig = Rig::new().await;
    let mut client = rig.send(GET).await;
    let (upstream, _) = rig.accept().await;
    assert_problem(
        &rig.hurrying(client.message()).await,
        504,
        "http_response_timeout",
    );
    assert_eq!(upstream.rest().await, "");
    assert_eq!(rig.breaker.metrics().window.failed, 1);
}

#[tokio::test]
async fn a_full_route_is_a_503_that_the_breaker_does_not_count() {
    let rig = Rig::with("bulkhead: {maxConcurrentCalls: 1}").await;
    let mut first = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    assert_problem(
        &rig.send(GET).await.message().await,
        503,
        "connection_limit_reached",
    );
    upstream.write(OK).await;
    first.message().await;
    let window = rig.breaker.metrics().window;
    assert_eq!((window.calls, window.failed), (1, 0));
    first.write(GET).await;
    upstream.headers().await;
}

#[tokio::test]
async fn a_rate_limit_is_a_429_with_the_wait() {
    let rig = Rig::with("rateLimiter: {limitForPeriod: 1, limitRefreshPeriod: 60s}").await;
    rig.round_trip(GET, 200).await;
    let response = rig.send(GET).await.message().await;
    assert_problem(&response, 429, "http_request_error");
    assert_eq!(response.0.get("Retry-After"), Some("60"));
}
