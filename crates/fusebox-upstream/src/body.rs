use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;

use crate::pool::Pool;
use crate::{RequestBody, UpstreamError};

/// An upstream's response body. Dropping it returns its connection to the pool.
#[derive(Debug)]
pub struct ResponseBody<B: RequestBody> {
    pub(crate) incoming: Incoming,
    pub(crate) connection: Option<SendRequest<B>>,
    pub(crate) pool: Arc<Pool<B>>,
}

impl<B: RequestBody> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = UpstreamError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, UpstreamError>>> {
        Pin::new(&mut self.incoming).poll_frame(cx).map_err(UpstreamError::from)
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

impl<B: RequestBody> Drop for ResponseBody<B> {
    fn drop(&mut self) {
        // If the body was not read to its end, hyper closes the connection and the pool skips it.
        if let Some(connection) = self.connection.take() {
            self.pool.put(connection);
        }
    }
}
