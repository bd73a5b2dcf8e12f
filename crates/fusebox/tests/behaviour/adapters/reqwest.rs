use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::any;
use fusebox::breaker::Consecutive;
use fusebox::reqwest::{PipelineMiddleware, rejection};
use fusebox::{Breaker, Error, Outcome, Pipeline, Retry, TimeLimiter};
use http::{HeaderMap, Method, StatusCode};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};

use crate::support::{millis, secs};

type Bodies = Arc<Mutex<Vec<String>>>;

/// A server that responds with the status in the path, or for 0 not at all, and keeps the bodies.
async fn server() -> (String, Bodies) {
    let respond = async |State(bodies): State<Bodies>, Path(status): Path<u16>, body: String| {
        bodies.lock().unwrap().push(body);
        match StatusCode::from_u16(status) {
            Ok(status) => status,
            Err(_) => std::future::pending().await,
        }
    };
    let bodies = Bodies::default();
    (
        super::serve(
            Router::new()
                .route("/{status}", any(respond))
                .with_state(bodies.clone()),
        )
        .await,
        bodies,
    )
}

fn client(pipeline: impl Into<Pipeline>) -> ClientWithMiddleware {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    ClientBuilder::new(client)
        .with(PipelineMiddleware::new(pipeline))
        .build()
}

fn at_once() -> Retry {
    Retry::builder("api").backoff(secs(0)).build().unwrap()
}

#[tokio::test]
async fn server_errors_trip_it_although_they_are_ok_and_404s_do_not() {
    let (url, bodies) = server().await;
    let client = client(
        Breaker::builder("api")
            .rule(Consecutive { failures: 3 })
            .build()
            .unwrap(),
    );
    for status in [404, 404, 404, 404, 500, 500, 500] {
        assert_eq!(
            client
                .get(format!("{url}{status}"))
                .send()
                .await
                .unwrap()
                .status(),
            status
        );
    }
    let refused = client.get(format!("{url}200")).send().await.unwrap_err();
    assert!(matches!(rejection(&refused), Some(Error::BreakerOpen(_))));
    assert_eq!(bodies.lock().unwrap().len(), 7);
}

#[tokio::test]
async fn only_what_is_safe_is_replayed_and_with_the_same_body() {
    let (url, bodies) = server().await;
    let client = client(at_once());
    for (method, header, is_streamed, sends) in [
        (Method::PUT, "x-other", false, 3),
        (Method::POST, "x-other", false, 1),
        (Method::POST, "idempotency-key", false, 3),
        (Method::PUT, "x-other", true, 1),
    ] {
        let body = if is_streamed {
            reqwest::Body::wrap(String::from("order"))
        } else {
            "order".into()
        };
        let request = client
            .request(method, format!("{url}503"))
            .header(header, "1")
            .body(body);
        assert_eq!(request.send().await.unwrap().status(), 503);
        assert_eq!(
            std::mem::take(&mut *bodies.lock().unwrap()),
            vec!["order"; sends]
        );
    }
}

#[tokio::test]
async fn a_post_is_not_sent_again_after_a_redirect_to_nowhere_or_a_timeout() {
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let retry = at_once();
    let limiter = TimeLimiter::builder("api")
        .limit(millis(300))
        .build()
        .unwrap();
    let client = client(
        Pipeline::builder()
            .retry(retry.clone())
            .time_limiter(limiter)
            .build(),
    );

    let nowhere =
        axum::response::Redirect::to(&format!("http://{}", not_listening.local_addr().unwrap()));
    let url = super::serve(Router::new().fallback(any(nowhere))).await;
    for (method, retries) in [(Method::POST, 0), (Method::GET, 2)] {
        assert!(
            client
                .request(method, &url)
                .send()
                .await
                .unwrap_err()
                .is_connect()
        );
        assert_eq!(retry.metrics().retries, retries);
    }
    let hung = client
        .post(format!("{}0", server().await.0))
        .send()
        .await
        .unwrap_err();
    assert!(matches!(rejection(&hung), Some(Error::TimedOut(_))));
    assert_eq!(retry.metrics().retries, 2);
}

#[test]
fn retry_after_is_read_as_seconds_or_as_a_date() {
    let wait_for = |value: &str| {
        let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, value.parse().unwrap())]);
        let outcome: Outcome = fusebox::http::judge_head(StatusCode::TOO_MANY_REQUESTS, &headers);
        let clock = fusebox::ManualClock::skipping_waits();
        let retry = Retry::builder("api")
            .max_attempts(2)
            .backoff(secs(1))
            .clock(&clock)
            .build()
            .unwrap();
        retry
            .call_with(|_| outcome.clone(), || Ok::<_, ()>(()))
            .unwrap();
        clock.now().as_nanos().div_ceil(1_000_000_000)
    };
    assert_eq!(
        ["7", "99999999999999999999999", "soon", "-5", ""].map(wait_for),
        [7, 30, 1, 1, 1]
    );
    assert!((18..=20).contains(&wait_for(&httpdate::fmt_http_date(
        SystemTime::now() + secs(20)
    ))));
}
