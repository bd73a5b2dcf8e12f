//! HTTP/2 on either side, a frame at a time.

use std::time::Duration;

use h2::Reason;
use http::{HeaderMap, Request, Response};

use crate::h2_peers::{accept, client, text, to_h2c};
use crate::rig::{Connection, GET, POPULAR, Rig, eventually, response_text, soon};

fn get(path: &str) -> Request<()> {
    Request::get(format!("http://shop{path}")).body(()).unwrap()
}

#[tokio::test]
async fn a_client_of_http2_reaches_an_upstream_of_http1() {
    let rig = Rig::with(&format!("fallback: {{{POPULAR}}}")).await;
    let mut client = client(&rig).await;
    let request = Request::get("http://shop/a?b")
        .header("cookie", "a=1")
        .header("cookie", "b=2");
    let (response, mut upload) = client
        .send_request(request.body(()).unwrap(), false)
        .unwrap();
    upload.send_data("query".into(), true).unwrap();
    let (mut upstream, headers) = rig.accept().await;
    assert_eq!(
        (
            &*headers.line,
            headers.get("Cookie"),
            headers.get("X-Forwarded-Host")
        ),
        ("GET /a?b HTTP/1.1", Some("a=1; b=2"), Some("shop"))
    );
    assert_eq!(upstream.chunk().await, "query");
    upstream.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n2\r\nok\r\n0\r\n\r\n").await;
    assert_eq!(
        text(response.await.unwrap().into_body()).await.unwrap(),
        "ok"
    );

    rig.breaker
        .transition_to(fusebox::breaker::State::ForcedOpen);
    let headers = client
        .send_request(Request::head("http://shop/").body(()).unwrap(), true)
        .unwrap()
        .0
        .await
        .unwrap();
    assert_eq!(headers.headers()["content-length"], "11");
    assert_eq!(text(headers.into_body()).await.unwrap(), "");
}

#[tokio::test]
async fn a_failure_in_the_trailers_counts_and_reaches_the_client() {
    let rig = to_h2c().await;
    let call = Request::post("http://shop/a.B/C")
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let (response, _) = client(&rig)
        .await
        .send_request(call.body(()).unwrap(), true)
        .unwrap();
    let (request, mut respond) = accept(&rig, 9).await.recv().await.unwrap();
    assert_eq!(
        (request.uri().host(), request.headers()["te"].as_bytes()),
        (Some("127.0.0.1"), &b"trailers"[..])
    );
    let mut body = respond.send_response(Response::new(()), false).unwrap();
    body.send_data("half".into(), false).unwrap();
    body.send_trailers(HeaderMap::from_iter([(
        "grpc-status".parse().unwrap(),
        14.into(),
    )]))
    .unwrap();

    let mut body = response.await.unwrap().into_body();
    assert_eq!(body.data().await.unwrap().unwrap(), "half");
    assert_eq!(body.trailers().await.unwrap().unwrap()["grpc-status"], "14");
    assert_eq!(rig.breaker.metrics().totals.failures, 1);
}

#[tokio::test]
async fn a_stream_that_ends_in_reset_is_a_failure_and_never_looks_complete() {
    for reason in [Reason::CANCEL, Reason::NO_ERROR, Reason::INTERNAL_ERROR] {
        let rig = to_h2c().await;
        let mut client = rig.send(GET).await;
        let (_, mut respond) = accept(&rig, 9).await.recv().await.unwrap();
        let mut body = respond.send_response(Response::new(()), false).unwrap();
        body.send_data("half".into(), false).unwrap();
        client.headers().await;
        assert_eq!(client.chunk().await, "half");
        body.send_reset(reason);
        assert_eq!(
            (&*client.rest().await, rig.breaker.metrics().totals.failures),
            ("", 1),
            "{reason:?}"
        );
    }
}

#[tokio::test]
async fn an_upload_that_ends_in_reset_never_looks_complete_and_is_no_failure() {
    for reason in [Reason::CANCEL, Reason::NO_ERROR] {
        let rig = Rig::new().await;
        let (_response, mut upload) = client(&rig)
            .await
            .send_request(Request::post("http://shop/").body(()).unwrap(), false)
            .unwrap();
        upload.send_data("half".into(), false).unwrap();
        let (mut upstream, _) = rig.accept().await;
        assert_eq!(upstream.chunk().await, "half");
        upload.send_reset(reason);
        assert_eq!(
            (
                &*upstream.rest().await,
                rig.breaker.metrics().totals.failures
            ),
            ("", 0),
            "{reason:?}"
        );
    }
}

#[tokio::test]
async fn a_post_that_the_upstream_declines_goes_out_again_and_is_no_failure() {
    let rig = to_h2c().await;
    let mut client = rig
        .send("POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 5\r\n\r\norder")
        .await;
    let mut first = accept(&rig, 9).await;
    first
        .recv()
        .await
        .unwrap()
        .1
        .send_reset(Reason::REFUSED_STREAM);
    let (request, mut respond) = accept(&rig, 9).await.recv().await.unwrap();
    assert_eq!(text(request.into_body()).await.unwrap(), "order");
    respond.send_response(Response::new(()), true).unwrap();
    assert_eq!(
        (
            client.headers().await.status(),
            rig.breaker.metrics().totals.failures
        ),
        (200, 0)
    );
}

#[tokio::test]
async fn requests_share_a_connection_until_it_is_full() {
    let rig = to_h2c().await;
    let mut client = client(&rig).await;
    let first = client.send_request(get("/"), true).unwrap().0;
    let mut streams = accept(&rig, 2).await;
    streams
        .recv()
        .await
        .unwrap()
        .1
        .send_response(Response::new(()), true)
        .unwrap();
    first.await.unwrap();

    let _waiting = [(); 3].map(|()| client.send_request(get("/"), true).unwrap());
    let _shared = [soon(streams.recv()).await, soon(streams.recv()).await];
    assert!(soon(accept(&rig, 2).await.recv()).await.is_some());
}

#[tokio::test]
async fn a_stream_whose_client_takes_nothing_is_ended_and_holds_up_no_other() {
    let rig = Rig::new().await;
    rig.change_server(|server| server.client_timeout = Duration::from_millis(200));
    let mut client = client(&rig).await;
    let deaf = client.send_request(get("/"), true).unwrap().0;
    let (mut endless, _) = rig.accept().await;
    endless
        .write(&format!(
            "HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n{}",
            "x".repeat(500_000)
        ))
        .await;
    let _deaf = deaf.await.unwrap();

    let other = client.send_request(get("/"), true).unwrap().0;
    rig.accept()
        .await
        .0
        .write(&response_text("200 OK", "ok"))
        .await;
    assert_eq!(text(other.await.unwrap().into_body()).await.unwrap(), "ok");
    Connection::rest(endless).await;
    eventually(|| rig.count("hangups", "") == 1).await;
    assert_eq!(rig.breaker.metrics().totals.failures, 0);
}

#[tokio::test]
async fn an_upload_that_stalls_after_an_early_response_is_ended() {
    let rig = to_h2c().await;
    let mut client = rig
        .send("POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 9\r\n\r\nhalf")
        .await;
    let mut streams = accept(&rig, 9).await;
    let (request, mut respond) = streams.recv().await.unwrap();
    let _early = respond.send_response(Response::new(()), false).unwrap();
    client.headers().await;
    let mut upload = request.into_body();
    upload.data().await.unwrap().unwrap();
    rig.clock.advance(Duration::from_secs(60));
    assert!(text(upload).await.is_err());
    assert_eq!(
        (&*client.rest().await, rig.breaker.metrics().window.calls),
        ("", 0)
    );
}
