use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use fusebox::pipeline::{Elapsed, Run};
use fusebox::{ErrorType, Outcome, Pipeline};
use fusebox_upstream::ResponseBody;
use http_body::{Body, Frame, SizeHint};

use crate::attempt::keep_watching;
use crate::problem::Problem;
use crate::upload::Upload;

type NextFrame = Option<Result<Frame<Bytes>, Problem>>;

/// The body that a client gets.
#[derive(Debug)]
pub(crate) enum Answer {
    Whole(Option<Bytes>),
    /// The upstream's, whose call is settled already.
    Settled(ResponseBody<Upload>),
    /// The upstream's, until its end settles the call.
    Unsettled(Option<Box<Download>>),
}

#[derive(Debug)]
pub(crate) struct Download {
    body: ResponseBody<Upload>,
    run: Run<Pipeline>,
    at_head: Outcome,
    is_waiting_for_upstream: bool,
}

impl Answer {
    pub(crate) fn unsettled(
        body: ResponseBody<Upload>,
        mut run: Run<Pipeline>,
        at_head: Outcome,
    ) -> Self {
        run.restart_time_limit();
        Self::Unsettled(Some(Box::new(Download {
            body,
            run,
            at_head,
            is_waiting_for_upstream: false,
        })))
    }

    fn upstream(&self) -> Option<&ResponseBody<Upload>> {
        match self {
            Self::Whole(_) => None,
            Self::Settled(body) => Some(body),
            Self::Unsettled(download) => Some(&download.as_ref()?.body),
        }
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
    /// Each pause in the body has the time limit to itself.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<NextFrame, Elapsed>> {
        let next = self
            .run
            .poll_attempt(cx, |cx| Pin::new(&mut self.body).poll_frame(cx).map_err(Problem::from));
        self.is_waiting_for_upstream = next.is_pending();
        if next.is_ready() {
            self.run.restart_time_limit();
        }
        next
    }
}

impl Body for Answer {
    type Data = Bytes;
    type Error = Problem;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let unsettled = match &mut *self {
            Self::Whole(bytes) => return Poll::Ready(bytes.take().map(Frame::data).map(Ok)),
            Self::Settled(body) => return Pin::new(body).poll_frame(cx).map_err(Problem::from),
            Self::Unsettled(unsettled) => unsettled,
        };
        let Some(download) = unsettled else { return Poll::Ready(None) };
        let frame = ready!(download.poll_next(cx)).unwrap_or(Some(Err(Problem::UpstreamStalled)));
        // hyper does not poll again after the last byte of a known length, or after trailers.
        let has_more =
            matches!(&frame, Some(Ok(it)) if it.is_data()) && !download.body.is_end_stream();
        if let Some(mut download) = unsettled.take_if(|_| !has_more) {
            match &frame {
                Some(Err(problem)) if problem.is_clients_fault() => download.run.release(),
                Some(Err(problem)) => download.run.settle(problem.outcome()),
                _ => download.run.settle(download.at_head),
            }
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        !matches!(self, Self::Whole(Some(_))) && self.upstream().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(Some(bytes)) => SizeHint::with_exact(bytes.len() as u64),
            _ => self.upstream().map_or(SizeHint::with_exact(0), Body::size_hint),
        }
    }
}

/// The client has gone. If the upstream was keeping it waiting, see whether that is a hang.
impl Drop for Answer {
    fn drop(&mut self) {
        let Self::Unsettled(unsettled) = self else { return };
        let Some(mut download) = unsettled.take() else { return };
        if !download.is_waiting_for_upstream {
            return download.run.release();
        }
        keep_watching(async move {
            match poll_fn(|cx| download.poll_next(cx)).await {
                Ok(_) => download.run.release(),
                Err(_) => download.run.settle(ErrorType::TIMEOUT.into()),
            }
        });
    }
}
