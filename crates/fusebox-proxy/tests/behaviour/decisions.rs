//! What an attempt says about its upstream, when clients give up, stall or have to queue.

use std::time::Duration;

use fusebox::breaker::State;
use fusebox::{Bulkhead, ErrorType, Pattern, bulkhead};

use crate::rig::{Connection, GET, OK, POPULAR, Rig, eventually, request_text, response_text};

const SECOND: Duration = Duration::from_secs(1);

/// Has a client give up on `request` after a second, and returns the upstream's side of it.
async fn give_up(rig: &Rig, request: &str) -> Connection {
    let hangups = rig.count("hangups", "");
    let client = rig.send(request).await;
    let (upstream, _) = rig.accept().await;
    rig.clock.advance(SECOND);
    client.hang_up().await;
    eventually(|| rig.count("hangups", "") > hangups).await;
    rig.sync().await;
    upstream
}

#[tokio::test]
async fn failures_that_come_after_their_clients_left_open_the_breaker_for_the_fallback() {
    for reply in [
        &*response_text("500 X", "late"),
        "",
        "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n",
    ] {
        let rig = Rig::with(&format!(
            "retry: {{waitDuration: 0}}, fallback: {{{POPULAR}}}"
        ))
        .await;
        for failures in 1..=5 {
            give_up(&rig, GET).await.write(reply).await;
            eventually(|| rig.breaker.metrics().totals.failures == failures).await;
        }
        assert_eq!(rig.breaker.state(), State::Open);
        assert_eq!(rig.send(GET).await.message().await.1, "[\"popular\"]");
        assert_eq!(
            rig.count("attempts", "completed"),
            5,
            "nobody wants a retry"
        );
    }
}

#[tokio::test]
async fn a_success_that_comes_after_its_client_left_is_slow() {
    let rig = Rig::new().await;
    let mut upstream = give_up(&rig, GET).await;
    rig.clock.advance(SECOND);
    upstream.write(OK).await;
    eventually(|| rig.window() == (1, 0, 1)).await;
}

#[tokio::test]
async fn abandoned_requests_get_half_of_a_bulkhead_and_the_rest_are_cancelled() {
    let rig = Rig::with("bulkhead: {maxConcurrentCalls: 4}").await;
    let _watched = [give_up(&rig, GET).await, give_up(&rig, GET).await];
    for _ in 0..3 {
        assert_eq!(give_up(&rig, GET).await.rest().await, "");
    }
    eventually(|| rig.bulkhead().in_flight == 2).await;
    assert_eq!(rig.round_trip(GET, 200).await.0.status(), 200);
}

#[tokio::test]
async fn abandoned_requests_give_way_when_their_bulkhead_is_made_smaller() {
    let rig = Rig::with("bulkhead: {maxConcurrentCalls: 20}").await;
    let mut hanging = Vec::new();
    for _ in 0..4 {
        hanging.push(give_up(&rig, GET).await);
    }
    let bulkhead: Bulkhead = rig.registry.all().remove(0);
    bulkhead
        .reconfigure(bulkhead::Settings {
            max_calls: 4,
            ..bulkhead.settings()
        })
        .unwrap();
    assert_eq!(rig.send(GET).await.headers().await.status(), 503);
    rig.advance_until(|| rig.bulkhead().in_flight <= 2).await;
    assert_eq!(rig.round_trip(GET, 200).await.0.status(), 200);
    assert_eq!(rig.breaker.metrics().totals.failures, 0);
}

#[tokio::test]
async fn a_request_whose_client_leaves_in_a_queue_is_never_sent() {
    let rig = Rig::with("bulkhead: {maxConcurrentCalls: 1, maxWaitDuration: 20s}").await;
    let _first = rig.send(GET).await;
    let _busy = rig.accept().await;
    let queued = rig.send(GET).await;
    eventually(|| rig.bulkhead().waiting == 1).await;
    queued.hang_up().await;
    eventually(|| rig.bulkhead().waiting == 0).await;
    assert_eq!(rig.window(), (0, 0, 0));
}

#[tokio::test]
async fn probes_whose_clients_left_do_not_keep_the_breaker_half_open() {
    let rig = Rig::new().await;
    rig.breaker.transition_to(State::HalfOpen);
    let mut hanging = Vec::new();
    for _ in 0..3 {
        hanging.push(give_up(&rig, GET).await);
    }
    for _ in 0..3 {
        assert_eq!(rig.round_trip(GET, 200).await.0.status(), 200);
    }
    assert_eq!(rig.breaker.state(), State::Closed);
}

#[tokio::test]
async fn a_probe_is_good_as_soon_as_its_headers_are() {
    for status in [200, 206, 404] {
        let rig = Rig::new().await;
        rig.breaker.transition_to(State::HalfOpen);
        let mut downloads = Vec::new();
        for _ in 0..3 {
            let mut client = rig.send(GET).await;
            let (mut upstream, _) = rig.accept().await;
            upstream
                .write(&format!(
                    "HTTP/1.1 {status} X\r\nContent-Length: 9\r\n\r\nhalf"
                ))
                .await;
            client.headers().await;
            downloads.push((client, upstream));
        }
        assert_eq!(rig.breaker.state(), State::Closed, "{status}");
    }
}

#[tokio::test]
async fn a_probe_that_waits_for_its_client_gives_up_its_slot_and_still_counts() {
    let rig = Rig::new().await;
    rig.breaker.transition_to(State::HalfOpen);
    let mut uploads = Vec::new();
    for _ in 0..3 {
        let client = rig.send(&request_text("POST /", "Content-Length: 2")).await;
        uploads.push((client, rig.accept().await.0));
    }
    assert_eq!(rig.send(GET).await.headers().await.status(), 503);
    rig.advance_until(|| rig.breaker.metrics().probes_out == 0)
        .await;
    assert_eq!(rig.round_trip(GET, 200).await.0.status(), 200);

    for (client, upstream) in &mut uploads[..2] {
        client.write("ab").await;
        upstream.bytes(2).await;
        upstream.write(OK).await;
        client.message().await;
    }
    assert_eq!(rig.breaker.state(), State::Closed);
}

#[tokio::test]
async fn a_client_that_claims_grpc_and_stalls_is_timed_out_like_any_other() {
    for content_type in [
        "application/grpc",
        "application/grpc+proto",
        "text/event-stream",
    ] {
        let rig = Rig::new().await;
        let request = request_text(
            "POST /",
            &format!("Content-Type: {content_type}\nTransfer-Encoding: chunked"),
        );
        let mut client = rig.send(&request).await;
        let _upstream = rig.accept().await;
        assert_eq!(rig.hurrying(client.headers()).await.status(), 408);
        assert_eq!((rig.window(), rig.bulkhead().in_flight), ((0, 0, 0), 0));
    }
}

#[tokio::test]
async fn what_the_upstream_does_not_implement_is_no_failure_unless_a_list_names_it() {
    for status in [501, 505] {
        let rig = Rig::with("retry: {waitDuration: 0}").await;
        for _ in 0..10 {
            assert_eq!(rig.round_trip(GET, status).await.0.status(), status);
        }
        assert_eq!(rig.window(), (0, 0, 0));

        let mut settings = rig.breaker.settings();
        settings.errors.record = vec![ErrorType::http(status)];
        rig.breaker.reconfigure(settings).unwrap();
        rig.round_trip(GET, status).await;
        assert_eq!(rig.window(), (1, 1, 0));
    }
}

#[tokio::test]
async fn an_errors_body_that_stalls_is_cut_and_is_one_failure() {
    for headers in [
        "500 X",
        "404 X",
        "501 X",
        "503 X\r\nContent-Type: text/event-stream",
    ] {
        let rig = Rig::new().await;
        let mut client = rig.send(GET).await;
        let (mut upstream, _) = rig.accept().await;
        upstream
            .write(&format!(
                "HTTP/1.1 {headers}\r\nContent-Length: 9\r\n\r\nhalf"
            ))
            .await;
        client.headers().await;
        assert_eq!(rig.hurrying(client.rest()).await, "half");
        assert_eq!(
            (rig.window(), &*upstream.rest().await),
            ((1, 1, 0), ""),
            "{headers}"
        );
    }
}

#[tokio::test]
async fn a_deadline_that_mostly_passed_in_a_queue_says_nothing() {
    for (queued, failures) in [(8, 0), (2, 1)] {
        let rig =
            Rig::with("deadline: 10s, bulkhead: {maxConcurrentCalls: 1, maxWaitDuration: 20s}")
                .await;
        let mut first = rig.send(GET).await;
        let (mut busy, _) = rig.accept().await;
        let mut second = rig.send(GET).await;
        eventually(|| rig.bulkhead().waiting == 1).await;
        rig.clock.advance(SECOND * queued);
        busy.write(&response_text("200 OK", "ok")).await;
        first.message().await;
        let _hanging = rig.accept().await;
        rig.clock.advance(SECOND * (10 - queued));
        assert_eq!(second.headers().await.status(), 504);
        assert_eq!(rig.breaker.metrics().totals.failures, failures);
        assert_eq!(rig.count("attempts", "queue_timeout"), 1 - failures);
    }
}
