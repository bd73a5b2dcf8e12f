use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use fusebox::{ErrorType, Outcome};
use fusebox_upstream::{ResponseBody, UpstreamError};
use http_body::{Body, Frame, SizeHint};

use crate::exchange::Admission;
use crate::upload::Upload;

/// The body that a client gets.
#[derive(Debug)]
pub(crate) enum Answer {
    Whole(Option<Bytes>),
    /// With the call's admission and the head's outcome, if the body's end is to settle it.
    Streamed(ResponseBody<Upload>, Option<(Admission, Outcome)>),
}

impl Answer {
    pub(crate) fn whole(bytes: Bytes) -> Self {
        Self::Whole(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }
}

impl Body for Answer {
    type Data = Bytes;
    type Error = UpstreamError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, UpstreamError>>> {
        let (body, unsettled) = match &mut *self {
            Self::Whole(bytes) => return Poll::Ready(bytes.take().map(Frame::data).map(Ok)),
            Self::Streamed(body, unsettled) => (body, unsettled),
        };
        let frame = ready!(Pin::new(&mut *body).poll_frame(cx));
        // hyper does not poll again after the last byte of a known length, or after trailers.
        let has_more =
            matches!(&frame, Some(Ok(frame)) if frame.is_data()) && !body.is_end_stream();
        if let Some((admission, at_head)) = unsettled.take_if(|_| !has_more) {
            admission.settle(match frame {
                Some(Err(UpstreamError::RequestBody(_))) => None,
                Some(Err(_)) => Some(Outcome::Error(ErrorType::HTTP_CONNECTIVITY)),
                _ => Some(at_head),
            });
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_none(),
            Self::Streamed(body, _) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Streamed(body, _) => body.size_hint(),
        }
    }
}
