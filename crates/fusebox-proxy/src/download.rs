//! An upstream's body, whose end settles its call.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use fusebox::pipeline::Elapsed;
use fusebox::{ErrorType, Outcome};
use fusebox_upstream::ResponseBody;
use http_body::Body;

use crate::answer::NextFrame;
use crate::attempt::{Journey, keep_watching};
use crate::call::Kind;
use crate::problem::Problem;
use crate::upload::{DAWDLING, Upload};

#[derive(Debug)]
pub(crate) struct Download {
    /// None only while it is being dropped.
    pub(crate) body: Option<ResponseBody<Upload>>,
    /// None once the call is settled.
    journey: Option<Box<Journey>>,
    has_had_data: bool,
    /// A gRPC call that is past the time limit with no message, and may be a hang or a quiet stream.
    is_overdue: bool,
    /// Since when it has been waiting to be asked for more, unless it is waiting for the upstream.
    clients_turn: Option<Instant>,
    waited_for_client: Duration,
}

impl Download {
    pub(crate) fn new(body: ResponseBody<Upload>, mut journey: Box<Journey>) -> Self {
        journey.run.lift_deadline();
        journey.run.restart_time_limit();
        let body = Some(body);
        let journey = Some(journey);
        let clients_turn = Some(Instant::now());
        Self {
            body,
            journey,
            has_had_data: false,
            is_overdue: false,
            clients_turn,
            waited_for_client: Duration::ZERO,
        }
    }

    /// Each pause in the body has the time limit to itself, unless it is the client's own.
    fn poll_in_time(&mut self, cx: &mut Context<'_>) -> Poll<Result<NextFrame, Elapsed>> {
        let Some(body) = &mut self.body else {
            return Poll::Ready(Ok(None));
        };
        let mut poll =
            |cx: &mut Context<'_>| Pin::new(&mut *body).poll_frame(cx).map_err(Problem::from);
        let Some(Journey { call, run, .. }) =
            self.journey.as_deref_mut().filter(|_| !self.is_overdue)
        else {
            return poll(cx).map(Ok);
        };
        let is_grpc = call.kind == Kind::Grpc;
        let mut next = run.poll_attempt(cx, &mut poll);
        if matches!(next, Poll::Ready(Err(_))) && !is_grpc && call.body.is_waiting_for_client() {
            run.restart_time_limit();
            next = run.poll_attempt(cx, poll);
        }
        if next.is_ready() && !is_grpc {
            run.restart_time_limit();
        }
        next
    }

    pub(crate) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let clients_turn = self.clients_turn.take();
        let polled = self.poll_in_time(cx);
        let is_over = matches!(polled, Poll::Ready(Ok(Some(Ok(_)))))
            && self.body.as_ref().is_none_or(Body::is_end_stream);
        if let Some(since) = clients_turn.filter(|_| !is_over) {
            self.waited_for_client += since.elapsed();
        }
        let frame = match ready!(polled) {
            Ok(frame) => frame,
            // A gRPC call that outlasts the time limit is a stream, which may be quiet for ever.
            Err(_)
                if self
                    .journey
                    .as_ref()
                    .is_some_and(|it| it.call.kind == Kind::Grpc) =>
            {
                self.is_overdue = self.may_be_grpc_hang();
                if !self.is_overdue {
                    self.settle(Outcome::Success);
                }
                return self.poll_frame(cx);
            }
            Err(_) => Some(Err(Problem::UpstreamStalled)),
        };
        // hyper does not poll again after the last byte of a known length, or after trailers.
        match &frame {
            Some(Ok(frame))
                if frame.is_data() && self.body.as_ref().is_some_and(|it| !it.is_end_stream()) =>
            {
                self.has_had_data = true;
                self.is_overdue = false;
                self.clients_turn = Some(Instant::now());
            }
            Some(Err(problem)) => {
                // An upstream may give up on a slow client.
                let was_slow =
                    self.waited_for_client > DAWDLING && matches!(problem, Problem::Upstream(_));
                let is_clients = |it: &mut Box<Journey>| {
                    let body = &it.call.body;
                    was_slow
                        || body.is_dawdling()
                        || body.has_failed()
                        || !problem.is_upstreams_fault()
                };
                if let Some(mut journey) = self.journey.take_if(is_clients) {
                    journey.run.release();
                }
                self.settle(problem.outcome());
            }
            last => {
                let trailers = last
                    .as_ref()
                    .and_then(|it| it.as_ref().ok()?.trailers_ref());
                let at_head = self
                    .journey
                    .as_ref()
                    .map_or(Outcome::Success, |it| it.at_head.clone());
                self.settle(
                    trailers
                        .filter(|_| at_head == Outcome::Success)
                        .map_or(at_head, fusebox::http::judge_grpc),
                );
            }
        }
        Poll::Ready(frame)
    }

    /// To cancel a stream is how its client ends it, so only a call with a deadline is suspect.
    fn may_be_grpc_hang(&self) -> bool {
        !self.has_had_data
            && self
                .journey
                .as_ref()
                .is_some_and(|it| it.call.headers.contains_key("grpc-timeout"))
    }

    fn settle(&mut self, outcome: Outcome) {
        if let Some(mut journey) = self.journey.take() {
            journey.run.settle(outcome);
        }
    }
}

/// The client has gone. If the upstream was keeping it waiting, see whether that is a hang.
impl Drop for Download {
    fn drop(&mut self) {
        let may_be_grpc_hang = self.may_be_grpc_hang();
        let Some(mut journey) = self.journey.take() else {
            return;
        };
        let call = &journey.call;
        let is_stream = call.kind == Kind::Grpc && !may_be_grpc_hang;
        let Some(mut body) = self
            .body
            .take()
            .filter(|_| self.clients_turn.is_none() && !is_stream && !call.body.is_being_read())
        else {
            return journey.run.release();
        };
        keep_watching(async move {
            let run = &mut journey.run;
            match poll_fn(|cx| run.poll_attempt(cx, |cx| Pin::new(&mut body).poll_frame(cx))).await
            {
                Ok(_) => run.release(),
                Err(_) => run.settle(ErrorType::TIMEOUT.into()),
            }
        });
    }
}
