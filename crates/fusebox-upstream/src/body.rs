use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use crate::connection::{Connection, noop_context};
use crate::multiplexed::Multiplexed;
use crate::pool::Pool;
use crate::{RequestBody, UpstreamError};

/// An upstream's response body. Dropping it returns its connection to the pool, if the whole body
/// has arrived.
pub struct ResponseBody<B: RequestBody> {
    pub(crate) incoming: Incoming,
    pub(crate) connection: Option<Box<Connection<B>>>,
    /// The HTTP/2 connection, held so that this stream counts against its limit.
    pub(crate) _stream: Option<Arc<Multiplexed<B>>>,
    pub(crate) pool: Arc<Pool<B>>,
}

impl<B: RequestBody> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.incoming.fmt(f)
    }
}

impl<B: RequestBody> ResponseBody<B> {
    /// Returns a future that sends the rest of the request body, for a response that arrived before
    /// the upload finished. The caller must run the future, whether or not it reads this body, or
    /// neither body makes progress. Over HTTP/2 the future has nothing to do.
    pub fn finish_upload(&mut self) -> impl Future<Output = ()> + Send + use<B> {
        let driver = self
            .connection
            .take()
            .map(|connection| connection.into_driver());
        async {
            if let Some(driver) = driver {
                driver.await;
            }
        }
    }
}

impl<B: RequestBody> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = UpstreamError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, UpstreamError>>> {
        let Self {
            incoming,
            connection,
            ..
        } = &mut *self;
        let mut poll = |cx: &mut Context<'_>| Pin::new(&mut *incoming).poll_frame(cx);
        let frame = match connection {
            // A small body has usually arrived with the response headers.
            Some(connection) => match poll(&mut noop_context()) {
                Poll::Pending => connection.drive(cx, poll),
                ready @ Poll::Ready(_) => ready,
            },
            None => poll(cx),
        };
        frame.map_err(UpstreamError::from)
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
        if let Some(connection) = self.connection.take() {
            self.pool.put(connection);
        }
    }
}
