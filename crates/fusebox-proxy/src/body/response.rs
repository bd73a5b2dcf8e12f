use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;

use crate::error::ProxyError;

pub(crate) type NextFrame = Option<Result<Frame<Bytes>, ProxyError>>;

/// The body of a response to a client.
#[derive(Debug)]
pub struct ProxyBody(Content);

#[derive(Debug)]
enum Content {
    InMemory(Bytes),
    Streamed(UnsyncBoxBody<Bytes, ProxyError>),
}

impl ProxyBody {
    pub(crate) fn streamed(
        body: impl Body<Data = Bytes, Error = ProxyError> + Send + 'static,
    ) -> Self {
        Self(Content::Streamed(UnsyncBoxBody::new(body)))
    }
}

impl Default for ProxyBody {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl From<Bytes> for ProxyBody {
    fn from(bytes: Bytes) -> Self {
        Self(Content::InMemory(bytes))
    }
}

impl From<String> for ProxyBody {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl Body for ProxyBody {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        match &mut self.0 {
            Content::InMemory(bytes) if bytes.is_empty() => Poll::Ready(None),
            Content::InMemory(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Content::Streamed(body) => Pin::new(body).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Content::InMemory(bytes) => bytes.is_empty(),
            Content::Streamed(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Content::InMemory(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Content::Streamed(body) => body.size_hint(),
        }
    }
}
