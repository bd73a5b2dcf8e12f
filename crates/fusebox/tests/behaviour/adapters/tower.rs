use std::future::{Pending, pending, ready};
use std::task::{Context, Poll};

use axum::Router;
use axum::routing::get;
use fusebox::breaker::{Consecutive, Rate, State};
use fusebox::tower::{PipelineLayer, RefusalLayer};
use fusebox::{Breaker, Error, ManualClock};
use http::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::pipeline::Kit;
use crate::support::{DOWN, Script, Task, UP, hang};

#[derive(Clone)]
struct NeverReady;

impl Service<()> for NeverReady {
    type Response = ();
    type Error = ();
    type Future = Pending<Result<(), ()>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ()>> {
        Poll::Pending
    }

    fn call(&mut self, (): ()) -> Self::Future {
        pending()
    }
}

#[test]
fn of_a_hundred_calls_through_clones_exactly_three_probe() {
    let builder = Breaker::builder("a").rule(Rate {
        probes: 3,
        ..Rate::default()
    });
    let breaker = builder.initial_state(State::HalfOpen).build().unwrap();
    let service = PipelineLayer::new(breaker).layer(service_fn(|()| hang()));
    let admitted = || {
        let mut calls: Vec<_> = (0..100)
            .map(|_| Task::new(service.clone().oneshot(())))
            .collect();
        calls.retain_mut(|call| call.run().is_none());
        calls
    };
    let mut probes = admitted();
    assert_eq!(probes.len(), 3);
    probes.pop();
    assert_eq!(admitted().len(), 1);
}

#[test]
fn a_service_that_is_never_ready_times_out_and_is_then_refused_at_once() {
    let kit = Kit::new();
    let service = PipelineLayer::new(kit.all().build()).layer(NeverReady);
    assert!(matches!(
        kit.finish(service.clone().oneshot(())),
        (Err(Error::TimedOut(_)), 2000)
    ));
    kit.breaker.transition_to(State::Open);
    assert!(matches!(
        kit.finish(service.oneshot(())),
        (Err(Error::BreakerOpen(_)), 0)
    ));
}

#[test]
fn only_a_request_that_can_be_copied_is_retried() {
    for (request, expected) in [("copy me", Ok(7)), ("once", Err(Error::Inner("down")))] {
        let kit = Kit::new();
        let backend = Script::new(&kit.clock, [DOWN, DOWN, UP]);
        let copy = |request: &&'static str| (*request != "once").then_some(*request);
        let layer = PipelineLayer::new(kit.all().build()).retry_with(copy);
        assert_eq!(
            kit.finish(
                layer
                    .layer(service_fn(|_| ready(backend.call())))
                    .oneshot(request)
            )
            .0,
            expected
        );
    }
}

#[test]
fn over_a_service_with_boxed_errors_flattening_keeps_that_type() {
    let kit = Kit::new();
    kit.breaker.transition_to(State::Open);
    let inner = service_fn(|()| ready(Ok::<_, tower::BoxError>(())));
    let service = PipelineLayer::new(kit.all().build())
        .layer(inner)
        .map_err(Error::flatten);
    let error: tower::BoxError = kit.finish(service.oneshot(())).0.unwrap_err();
    assert!(error.is::<fusebox::Rejection>());
}

#[test]
fn a_call_allocates_nothing() {
    let mut service = PipelineLayer::new(Kit::new().all().build()).layer(service_fn(ready));
    let mut calls = || {
        (0..200).for_each(|_| assert_eq!(futures_lite::future::block_on(service.call(UP)), Ok(7)))
    };
    calls();
    assert_eq!(allocation_counter::measure(calls).count_total, 0);
}

#[tokio::test]
async fn an_axum_server_sends_refusals_as_problems() {
    let builder = Breaker::builder("reports").rule(Consecutive { failures: 2 });
    let breaker = builder.clock(&ManualClock::new()).build().unwrap();
    let app = Router::new()
        .route("/", get(StatusCode::INTERNAL_SERVER_ERROR))
        .layer((
            RefusalLayer::new(fusebox::http::refusal::<axum::body::Body>),
            PipelineLayer::new(breaker).judge(fusebox::http::judge),
        ));
    let url = super::serve(app).await;
    let fetch = async || {
        let mut stream =
            tokio::net::TcpStream::connect(url["http://".len()..].trim_end_matches('/'))
                .await
                .unwrap();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        response
    };
    assert!(fetch().await.contains(" 500 ") && fetch().await.contains(" 500 "));
    let refused = fetch().await;
    for part in [
        " 503 ",
        "retry-after: 60\r\n",
        "application/problem+json",
        r#""detail":"breaker \"reports\" is OPEN"#,
    ] {
        assert!(refused.contains(part), "{refused}");
    }
}
