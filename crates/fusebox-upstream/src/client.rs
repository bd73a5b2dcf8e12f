use std::error::Error;
use std::fmt::Debug;
use std::sync::Arc;

use bytes::Bytes;
use http::uri::Authority;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;

use crate::connection::Connection;
use crate::pool::Pool;
use crate::{ResponseBody, UpstreamError};

/// What a [`Client`] can send.
pub trait RequestBody:
    Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>
    + Debug
    + Send
    + Unpin
    + Sized
    + 'static
{
    /// The same bytes again, if they can be had.
    fn replay(&self) -> Option<Self>;
}

/// Sends HTTP/1.1 requests to one upstream, over pooled connections. Clones share the pool.
///
/// A connection belongs to the runtime that opened it, so give each runtime its own client.
#[derive(Debug)]
pub struct Client<B: RequestBody> {
    authority: Authority,
    pool: Arc<Pool<B>>,
}

impl<B: RequestBody> Clone for Client<B> {
    fn clone(&self) -> Self {
        Self { authority: self.authority.clone(), pool: self.pool.clone() }
    }
}

impl<B: RequestBody> Client<B> {
    /// A client for this host and port. It connects on first use.
    pub fn new(authority: Authority) -> Self {
        Self { authority, pool: Pool::new() }
    }

    /// Sends `request` as it is, and waits for the head of the answer.
    ///
    /// An upstream may close an idle connection just as it is reused. The request then goes out
    /// again on a new one, if it was never sent or is safe to send twice.
    pub async fn send(
        &self,
        mut request: Request<B>,
    ) -> Result<Response<ResponseBody<B>>, UpstreamError> {
        let mut pooled = self.pool.take();
        loop {
            let is_reused = pooled.is_some();
            let mut connection = match pooled {
                Some(connection) => connection,
                // Boxed, so that the rare path does not make every request's future larger.
                None => Box::pin(self.connect()).await?,
            };
            let spare = if is_reused { copy_if_idempotent(&request) } else { None };
            let mut failed = match connection.send(request).await {
                Ok(response) if response.status().is_informational() => {
                    return Err(UpstreamError::UnwantedUpgrade);
                }
                Ok(response) => {
                    let (connection, pool) = (Some(connection), self.pool.clone());
                    return Ok(response.map(|incoming| ResponseBody {
                        incoming,
                        connection,
                        pool,
                    }));
                }
                Err(failed) => failed,
            };
            (request, pooled) = match (failed.take_message(), spare, failed.into_error().into()) {
                (Some(unsent), ..) if is_reused => (unsent, self.pool.take()),
                (_, Some(spare), UpstreamError::BrokenOff(_)) => (spare, None),
                (.., error) => return Err(error),
            };
        }
    }

    async fn connect(&self) -> Result<Box<Connection<B>>, UpstreamError> {
        self.pool.keep_swept();
        Connection::open(&self.authority).await
    }
}

fn copy_if_idempotent<B: RequestBody>(request: &Request<B>) -> Option<Request<B>> {
    if !request.method().is_idempotent() {
        return None;
    }
    let mut copy = Request::new(request.body().replay()?);
    copy.method_mut().clone_from(request.method());
    copy.uri_mut().clone_from(request.uri());
    copy.headers_mut().clone_from(request.headers());
    Some(copy)
}

impl RequestBody for Full<Bytes> {
    fn replay(&self) -> Option<Self> {
        Some(self.clone())
    }
}
