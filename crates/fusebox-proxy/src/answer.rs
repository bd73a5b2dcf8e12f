//! The body that a client gets.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use fusebox::Outcome;
use fusebox_upstream::ResponseBody;
use http::Response;
use http_body::{Body, Frame, SizeHint};

use crate::attempt::Journey;
use crate::download::Download;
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
        response.map(|body| Self::Unsettled(Download::new(body, journey)))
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
