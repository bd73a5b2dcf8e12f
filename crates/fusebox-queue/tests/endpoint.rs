//! Delivery over HTTP, against a server on loopback.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use bytes::Bytes;
use fusebox::breaker::Consecutive;
use fusebox::{Breaker, Clock};
use fusebox_queue::http::Endpoint;
use fusebox_queue::memory::Queue;
use fusebox_queue::{Handler, Message, REASON, Subscriber};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::net::TcpListener;

type Seen = Arc<Mutex<Vec<(HeaderMap, Bytes)>>>;

/// Starts a server whose response has the status in the request's `Status` header, and the
/// request's `Fusebox-` and `Retry-After` headers.
async fn endpoint(headers: HeaderMap) -> (Endpoint, Seen) {
    let respond = |State(seen): State<Seen>, headers: HeaderMap, body: Bytes| async move {
        let status = headers
            .get("status")
            .map_or(&b"200"[..], |value| value.as_bytes());
        let echoed = headers
            .iter()
            .filter(|(name, _)| name.as_str().starts_with("fusebox-") || *name == "retry-after");
        let echoed: HeaderMap = echoed
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let status = StatusCode::from_bytes(status).unwrap();
        seen.lock().push((headers, body));
        (status, echoed, "done")
    };
    let seen = Seen::default();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let authority = listener.local_addr().unwrap().to_string().parse().unwrap();
    let app = axum::Router::new()
        .route("/in", axum::routing::post(respond))
        .with_state(seen.clone());
    tokio::spawn(async { axum::serve(listener, app).await });
    let endpoint = Endpoint::new(authority, "/in".parse().unwrap(), headers);
    assert!(endpoint.wait_until_up(Duration::from_secs(5)).await);
    (endpoint, seen)
}

fn message(headers: &[(&str, &'static str)]) -> Message {
    let headers = headers
        .iter()
        .map(|&(name, value)| (name.into(), value.into()))
        .collect();
    Message {
        id: "é\n1".into(),
        body: Bytes::from_static(b"\xff\x00"),
        headers,
    }
}

#[tokio::test]
async fn a_message_arrives_whole_and_cannot_steer_its_request() {
    let own = [(
        "authorization".parse().unwrap(),
        "Bearer ours".parse().unwrap(),
    )];
    let (endpoint, seen) = endpoint(own.into_iter().collect()).await;
    let sent = message(&[
        ("Content-Type", "application/avro"),
        ("Tenant", "a"),
        ("Tenant", "b"),
        ("Authorization", "Bearer theirs"),
        ("Host", "elsewhere"),
        ("Content-Length", "1"),
        ("Transfer-Encoding", "chunked"),
        ("not a name", "x"),
        ("Split", "x\r\nInjected: y"),
    ]);
    endpoint.handle(sent.clone()).await.unwrap();
    let (headers, body) = seen.lock().remove(0);
    assert!(headers["host"].as_bytes().starts_with(b"127.0.0.1:"));
    let others = headers.iter().filter(|(name, _)| *name != "host");
    let mut others: Vec<_> = others
        .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
        .collect();
    others.sort();
    let expected = "authorization: Bearer ours|content-length: 2|content-type: application/avro|\
                    idempotency-key: %C3%A9%0A1|tenant: a|tenant: b";
    assert_eq!((others.join("|").as_str(), body), (expected, sent.body));
}

#[tokio::test]
async fn the_response_names_the_error() {
    let (endpoint, _) = endpoint(HeaderMap::new()).await;
    for (headers, expected) in [
        (
            &[("Status", "503")][..],
            "HTTP:503 the endpoint answered 503 Service Unavailable: done",
        ),
        (&[("Status", "302")], "HTTP:302 "),
        (
            &[
                ("Status", "500"),
                ("Fusebox-Error-Type", "APP:CUSTOM_ERROR"),
            ],
            "APP:CUSTOM_ERROR ",
        ),
        (
            &[("Status", "500"), ("Fusebox-Error-Type", "not a type")],
            "HTTP:500 ",
        ),
        (&[("Fusebox-Error-Type", "APP:LATER")], "APP:LATER "),
    ] {
        let failure = endpoint
            .handle(message(headers))
            .await
            .unwrap_err()
            .to_string();
        assert!(failure.starts_with(expected), "{failure}");
    }
}

#[tokio::test]
async fn some_responses_blame_the_message() {
    let (endpoint, _) = endpoint(HeaderMap::new()).await;
    let queue = Queue::new(Duration::from_secs(60), 3, Clock::system());
    for status in ["400", "401", "404", "413", "415", "422", "500"] {
        queue.publish("", &[("Status", status)]).unwrap();
    }
    queue
        .publish("", &[("Status", "409"), ("Fusebox-Blame", "message")])
        .unwrap();
    queue
        .publish("", &[("Status", "413"), ("Retry-After", "60")])
        .unwrap();
    let breaker = Breaker::builder("b")
        .rule(Consecutive { failures: 100 })
        .build()
        .unwrap();
    let subscriber = Subscriber::new(queue.clone(), breaker);
    let monitor = subscriber.monitor();
    let all_tried = async {
        while monitor.metrics().failures < 9 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    subscriber.run(endpoint, all_tried).await;
    let mut reasons: Vec<_> = queue
        .dead_letters()
        .iter()
        .map(|letter| letter.header(REASON).unwrap()[5..8].to_vec())
        .collect();
    reasons.sort();
    assert_eq!(reasons, [b"400", b"409", b"413", b"415", b"422"]);
}
