//! What a gRPC call says about its upstream: deadlines, quiet streams and cancellations.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use fusebox::breaker::State;
use h2::client::{ResponseFuture, SendRequest};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::{HeaderMap, Request, Response};

use crate::h2_peers::{Streams, accept, client, text};
use crate::rig::{LIMIT, Rig, eventually, soon};

const MESSAGE: &str = "\0\0\0\0\x02hi";
const SECOND: Duration = Duration::from_secs(1);

struct Grpc {
    rig: Rig,
    client: SendRequest<Bytes>,
    streams: Option<Streams>,
}

/// Both ends of one call.
struct GrpcCall {
    response: ResponseFuture,
    upload: SendStream<Bytes>,
    respond: SendResponse<Bytes>,
    request: Request<RecvStream>,
}

/// What a client sends.
#[derive(Clone, Copy, Debug)]
enum Sends {
    Unary,
    /// This much, and then it leaves its stream open.
    Only(&'static str),
}

impl Grpc {
    async fn with(keys: &str) -> Self {
        let rig = Rig::with(&format!("protocol: h2c, {keys}")).await;
        Self {
            client: client(&rig).await,
            rig,
            streams: None,
        }
    }

    /// Returns once the upstream has all that the client sends.
    async fn call(&mut self, sends: Sends, timeout: Option<&str>) -> GrpcCall {
        let mut request =
            Request::post("http://shop/a.B/C").header("content-type", "application/grpc");
        if let Some(timeout) = timeout {
            request = request.header("grpc-timeout", timeout);
        }
        let (response, mut upload) = self
            .client
            .send_request(request.body(()).unwrap(), false)
            .unwrap();
        let (data, is_end) = match sends {
            Sends::Unary => (MESSAGE, true),
            Sends::Only(data) => (data, false),
        };
        if !data.is_empty() {
            upload.send_data(data.into(), is_end).unwrap();
        }
        if self.streams.is_none() {
            self.streams = Some(accept(&self.rig, 100).await);
        }
        let (mut request, respond) = soon(self.streams.as_mut().unwrap().recv()).await.unwrap();
        if !data.is_empty() {
            soon(request.body_mut().data()).await;
        }
        self.rig.sync().await;
        GrpcCall {
            response,
            upload,
            respond,
            request,
        }
    }

    /// Makes a call that succeeds after `latency`. Its connection then outlasts calls that hang.
    async fn succeed(&mut self, latency: Duration) {
        let mut call = self.call(Sends::Unary, None).await;
        self.rig.clock.advance(latency);
        let mut body = call.send_headers();
        body.send_data(MESSAGE.into(), false).unwrap();
        body.send_trailers(status(0)).unwrap();
        text(call.response.await.unwrap().into_body())
            .await
            .unwrap();
    }

    async fn attempts(&self, kind: &str, count: u64) {
        eventually(|| self.rig.count("attempts", kind) == count).await;
    }
}

fn status(code: u16) -> HeaderMap {
    HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.into())])
}

fn headers() -> Response<()> {
    Response::builder()
        .header("content-type", "application/grpc")
        .body(())
        .unwrap()
}

impl GrpcCall {
    fn send_headers(&mut self) -> SendStream<Bytes> {
        self.respond.send_response(headers(), false).unwrap()
    }

    async fn reset_by_proxy(&mut self) {
        _ = soon(poll_fn(|cx| self.respond.poll_reset(cx))).await;
    }
}

#[tokio::test]
async fn calls_that_pass_their_deadlines_at_a_frozen_server_open_the_breaker() {
    for sends in [Sends::Unary, Sends::Only(MESSAGE), Sends::Only("")] {
        for does_client_cancel in [true, false] {
            let mut grpc = Grpc::with("").await;
            let mut calls = Vec::new();
            for _ in 0..5 {
                calls.push(grpc.call(sends, Some("2S")).await);
            }
            grpc.rig
                .clock
                .advance(Duration::from_millis(if does_client_cancel {
                    1990
                } else {
                    2000
                }));
            for call in &mut calls {
                if does_client_cancel {
                    call.upload.send_reset(Reason::CANCEL);
                } else {
                    assert_eq!(
                        soon(&mut call.response).await.unwrap().headers()["grpc-status"],
                        "4"
                    );
                }
            }
            grpc.attempts("timeout", 5).await;
            assert_eq!(grpc.rig.breaker.state(), State::Open, "{sends:?}");
        }
    }
}

#[tokio::test]
async fn a_call_that_hangs_after_its_headers_until_its_deadline_is_a_failure() {
    let mut grpc = Grpc::with("").await;
    let mut call = grpc.call(Sends::Unary, Some("1M")).await;
    let _silent = call.send_headers();
    let mut body = call.response.await.unwrap().into_body();
    let trailers = grpc.rig.hurrying(body.trailers()).await;
    assert_eq!(trailers.unwrap().unwrap()["grpc-status"], "4");
    assert_eq!(grpc.rig.window(), (1, 1, 0));
}

#[tokio::test]
async fn a_server_that_cancels_at_the_deadline_has_failed_only_if_it_sent_no_message() {
    for (messages, failures) in [("", 1), (MESSAGE, 0)] {
        let mut grpc = Grpc::with("").await;
        let mut call = grpc.call(Sends::Unary, Some("2S")).await;
        let mut body = call.send_headers();
        let mut received = call.response.await.unwrap().into_body();
        if !messages.is_empty() {
            body.send_data(messages.into(), false).unwrap();
            received.data().await;
        }
        grpc.rig.clock.advance(Duration::from_millis(1990));
        body.send_trailers(status(1)).unwrap();
        eventually(|| grpc.rig.window() == (1, failures, 0)).await;
    }
}

#[tokio::test]
async fn a_deadline_that_the_client_made_impossible_says_nothing() {
    for (sends, timeout) in [
        (Sends::Only("\0\0\0\0\x09half"), "2S"),
        (Sends::Only(""), "2S"),
        (Sends::Only(MESSAGE), "2S"),
        (Sends::Unary, "5m"),
    ] {
        let mut grpc = Grpc::with("").await;
        grpc.succeed(Duration::from_millis(10)).await;
        let _call = grpc.call(sends, Some(timeout)).await;
        if timeout == "2S" {
            grpc.succeed(Duration::from_millis(10)).await;
        }
        grpc.rig.clock.advance(SECOND * 2);
        grpc.attempts("client_failed", 1).await;
        assert_eq!(grpc.rig.breaker.metrics().totals.failures, 0, "{sends:?}");
    }
}

#[tokio::test]
async fn a_client_that_stalls_inside_a_message_is_timed_out() {
    for sent in ["\0\0", "\0\0\0\0\x09half", "\0\0\0\0\x02hi\0"] {
        let mut grpc = Grpc::with("").await;
        let call = grpc.call(Sends::Only(sent), None).await;
        let response = grpc.rig.hurrying(call.response).await.unwrap();
        assert_eq!(response.headers()["grpc-status"], "4");
        assert_eq!(
            (grpc.rig.window(), grpc.rig.bulkhead().in_flight),
            ((0, 0, 0), 0)
        );
    }
}

#[tokio::test]
async fn a_stream_that_starts_quietly_is_not_cut_and_gives_up_its_slot() {
    for (sends, timeout) in [
        (Sends::Unary, None),
        (Sends::Only(MESSAGE), None),
        (Sends::Only(""), None),
        (Sends::Unary, Some("1H")),
    ] {
        let mut grpc = Grpc::with("").await;
        let mut call = grpc.call(sends, timeout).await;
        grpc.rig.clock.advance(LIMIT * 10);
        eventually(|| grpc.rig.bulkhead().in_flight == 0).await;
        assert_eq!(grpc.rig.window(), (0, 0, 0));

        let mut body = call.send_headers();
        body.send_data(MESSAGE.into(), false).unwrap();
        let mut received = soon(call.response).await.unwrap().into_body();
        assert_eq!(soon(received.data()).await.unwrap().unwrap(), MESSAGE);
        eventually(|| grpc.rig.window() == (1, 0, 0)).await;
    }
}

#[tokio::test]
async fn silence_is_a_hang_for_a_method_that_has_been_prompt_or_under_a_declared_limit() {
    for keys in ["", "timeLimiter: {timeoutDuration: 30s}"] {
        let mut grpc = Grpc::with(keys).await;
        if keys.is_empty() {
            grpc.succeed(Duration::ZERO).await;
        }
        let mut call = grpc.call(Sends::Unary, None).await;
        grpc.rig.clock.advance(LIMIT);
        assert_eq!(
            soon(&mut call.response).await.unwrap().headers()["grpc-status"],
            "4"
        );
        assert_eq!(grpc.rig.breaker.metrics().totals.failures, 1);
        call.reset_by_proxy().await;
    }
}

#[tokio::test]
async fn a_response_that_ends_with_no_status_is_a_failure() {
    for (has_body, trailers) in [(false, None), (true, None), (true, Some(HeaderMap::new()))] {
        let mut grpc = Grpc::with("").await;
        let mut call = grpc.call(Sends::Unary, None).await;
        let mut body = call.respond.send_response(headers(), !has_body).unwrap();
        if has_body {
            body.send_data(MESSAGE.into(), trailers.is_none()).unwrap();
        }
        if let Some(trailers) = trailers {
            body.send_trailers(trailers).unwrap();
        }
        eventually(|| grpc.rig.window() == (1, 1, 0)).await;
    }
}

#[tokio::test]
async fn an_upstream_that_is_not_grpc_owes_no_status() {
    let mut grpc = Grpc::with("").await;
    let mut call = grpc.call(Sends::Unary, None).await;
    let page = Response::builder()
        .header("content-type", "text/html")
        .body(())
        .unwrap();
    call.respond.send_response(page, true).unwrap();
    eventually(|| grpc.rig.window() == (1, 0, 0)).await;
}

#[tokio::test]
async fn a_cancellation_reaches_the_server_at_once_and_is_no_failure() {
    for sends in [Sends::Unary, Sends::Only(MESSAGE)] {
        let mut grpc = Grpc::with("").await;
        let mut call = grpc.call(sends, Some("10S")).await;
        call.upload.send_reset(Reason::CANCEL);
        call.reset_by_proxy().await;
        eventually(|| grpc.rig.bulkhead().in_flight == 0).await;
        assert_eq!(grpc.rig.window(), (0, 0, 0));
    }
}

#[tokio::test]
async fn probes_that_may_be_quiet_streams_soon_make_room_for_others() {
    let mut grpc = Grpc::with("").await;
    grpc.rig.breaker.transition_to(State::HalfOpen);
    let mut streams = Vec::new();
    for _ in 0..3 {
        streams.push(grpc.call(Sends::Unary, None).await);
    }
    assert_eq!(grpc.rig.breaker.metrics().probes_out, 3);
    grpc.rig.clock.advance(SECOND);
    eventually(|| grpc.rig.breaker.metrics().probes_out == 0).await;
    for _ in 0..3 {
        grpc.succeed(Duration::ZERO).await;
    }
    assert_eq!(grpc.rig.breaker.state(), State::Closed);
}

#[tokio::test]
async fn a_malformed_call_says_nothing() {
    let mut grpc = Grpc::with("").await;
    for (sent, failures) in [("\0\0\x40\0\x01", 0), (MESSAGE, 1)] {
        let mut call = grpc.call(Sends::Only(sent), None).await;
        assert_eq!(call.request.headers()["te"], "trailers");
        call.send_headers().send_trailers(status(8)).unwrap();
        text(call.response.await.unwrap().into_body())
            .await
            .unwrap();
        assert_eq!(grpc.rig.breaker.metrics().totals.failures, failures);
    }
    for timeout in ["1", "-1S", "S", "", "1.5S"] {
        let request = Request::post("http://shop/a.B/C").header("content-type", "application/grpc");
        let request = request.header("grpc-timeout", timeout).body(()).unwrap();
        let (response, _) = grpc.client.send_request(request, true).unwrap();
        assert_eq!(soon(response).await.unwrap().headers()["grpc-status"], "13");
    }
    assert_eq!(grpc.rig.window(), (1, 1, 0));
}
