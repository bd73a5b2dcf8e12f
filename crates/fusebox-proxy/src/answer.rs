//! The body that a client gets.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use fusebox::pipeline::Elapsed;
use fusebox::{ErrorType, Outcome};
use fusebox_upstream::ResponseBody;
use http::Response;
use http_body::{Body, Frame, SizeHint};

use crate::attempt::{Journey, keep_watching};
use crate::call::Kind;
use crate::headers;
use crate::problem::Problem;
use crate::store::{Copying, ReadAhead};
use crate::upload::Upload;

pub(crate) type NextFrame = Option<Result<Frame<Bytes>, Problem>>;

#[derive(Debug)]
pub(crate) enum Answer {
    Whole(Option<Bytes>),
    /// The upstream's, whose call is settled already.
    Settled(ResponseBody<Upload>),
    /// The upstream's, until its end settles the call.
    Unsettled(Download),
    Copying(Box<Copying>),
    ReadAhead(Box<ReadAhead>),
}

#[derive(Debug)]
pub(crate) struct Download {
    /// None only while it is being dropped.
    body: Option<ResponseBody<Upload>>,
    /// None once the call is settled.
    journey: Option<Box<Journey>>,
    has_had_data: bool,
    is_waiting_for_upstream: bool,
}

impl Answer {
    /// Leaves it to the body's end to settle the call, unless there is no end to wait for.
    pub(crate) fn settling(
        response: Response<ResponseBody<Upload>>,
        mut journey: Box<Journey>,
        outcome: Outcome,
    ) -> Response<Self> {
        if response.body().is_end_stream() || headers::is_endless(response.headers()) {
            journey.run.settle(outcome);
            return response.map(Self::Settled);
        }
        journey.at_head = outcome;
        journey.run.lift_deadline();
        journey.run.restart_time_limit();
        response.map(|body| {
            let (body, journey) = (Some(body), Some(journey));
            Self::Unsettled(Download {
                body,
                journey,
                has_had_data: false,
                is_waiting_for_upstream: false,
            })
        })
    }

    fn upstream(&self) -> Option<&ResponseBody<Upload>> {
        match self {
            Self::Settled(body) => Some(body),
            Self::Unsettled(download) => download.body.as_ref(),
            _ => None,
        }
    }
}

impl Default for Answer {
    fn default() -> Self {
        Self::Whole(None)
    }
}

impl From<Bytes> for Answer {
    fn from(bytes: Bytes) -> Self {
        Self::Whole(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl Download {
    /// Each pause in the body has the time limit to itself, unless it is the client's own.
    fn poll_in_time(&mut self, cx: &mut Context<'_>) -> Poll<Result<NextFrame, Elapsed>> {
        let Some(body) = &mut self.body else { return Poll::Ready(Ok(None)) };
        let mut poll =
            |cx: &mut Context<'_>| Pin::new(&mut *body).poll_frame(cx).map_err(Problem::from);
        let Some(Journey { call, run, .. }) = self.journey.as_deref_mut() else {
            return poll(cx).map(Ok);
        };
        let is_grpc = call.kind == Kind::Grpc;
        let mut next = run.poll_attempt(cx, &mut poll);
        if matches!(next, Poll::Ready(Err(_))) && !is_grpc && call.body.is_waiting_for_client() {
            run.restart_time_limit();
            next = run.poll_attempt(cx, poll);
        }
        self.is_waiting_for_upstream = next.is_pending();
        if next.is_ready() && !is_grpc {
            run.restart_time_limit();
        }
        next
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let frame = match ready!(self.poll_in_time(cx)) {
            Ok(frame) => frame,
            // A gRPC call that outlasts the time limit is a stream, which may be quiet for ever.
            Err(_) if self.journey.as_ref().is_some_and(|it| it.call.kind == Kind::Grpc) => {
                self.settle(Outcome::Success);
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
            }
            Some(Err(problem)) => {
                let is_clients = |it: &mut Box<Journey>| {
                    it.call.body.has_failed() || !problem.is_upstreams_fault()
                };
                if let Some(mut journey) = self.journey.take_if(is_clients) {
                    journey.run.release();
                }
                self.settle(problem.outcome());
            }
            last => {
                let trailers = last.as_ref().and_then(|it| it.as_ref().ok()?.trailers_ref());
                let at_head =
                    self.journey.as_ref().map_or(Outcome::Success, |it| it.at_head.clone());
                self.settle(
                    trailers
                        .filter(|_| at_head == Outcome::Success)
                        .map_or(at_head, fusebox::http::judge_grpc),
                );
            }
        }
        Poll::Ready(frame)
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
        let Some(mut journey) = self.journey.take() else { return };
        // To cancel a stream is how its client ends it, so only one with a deadline is suspect.
        let call = &journey.call;
        let is_stream = call.kind == Kind::Grpc
            && (self.has_had_data || !call.headers.contains_key("grpc-timeout"));
        let Some(mut body) = self
            .body
            .take()
            .filter(|_| self.is_waiting_for_upstream && !is_stream && !call.body.is_being_read())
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

impl Body for Answer {
    type Data = Bytes;
    type Error = Problem;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        match &mut *self {
            Self::Whole(bytes) => Poll::Ready(bytes.take().map(Frame::data).map(Ok)),
            Self::Settled(body) => Pin::new(body).poll_frame(cx).map_err(Problem::from),
            Self::Unsettled(download) => download.poll_frame(cx),
            Self::Copying(copying) => copying.poll_frame(cx),
            Self::ReadAhead(ahead) => ahead.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_none(),
            Self::Copying(copying) => copying.inner.is_end_stream(),
            Self::ReadAhead(ahead) => ahead.is_end_stream(),
            _ => self.upstream().is_none_or(Body::is_end_stream),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => {
                SizeHint::with_exact(bytes.as_ref().map_or(0, |it| it.len() as u64))
            }
            Self::Copying(copying) => copying.inner.size_hint(),
            _ => self.upstream().map(Body::size_hint).unwrap_or_default(),
        }
    }
}
