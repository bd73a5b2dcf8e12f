use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use http::uri::Authority;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};

use crate::pool::Pool;
use crate::{ResponseBody, UpstreamError};

/// What a [`Client`] can send.
pub trait RequestBody:
    Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Sized + 'static
{
    /// The same bytes again, if they can be had.
    fn replay(&self) -> Option<Self>;
}

/// Sends HTTP/1.1 requests to one upstream, over pooled connections. Clones share the pool.
///
/// A connection is driven by the runtime that opened it, so give each runtime its own client.
#[derive(Debug)]
pub struct Client<B> {
    authority: Authority,
    pool: Arc<Pool<B>>,
}

impl<B> Clone for Client<B> {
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
        if let Some(mut connection) = self.pool.take() {
            let spare = copy_if_idempotent(&request);
            match connection.try_send_request(request).await {
                Ok(response) => return Ok(self.pooled(response, connection)),
                Err(mut failed) => match (failed.take_message(), spare, failed.into_error().into())
                {
                    (Some(again), ..) | (_, Some(again), UpstreamError::BrokenOff(_)) => {
                        request = again;
                    }
                    (.., error) => return Err(error),
                },
            }
        }
        // Boxed, so that the rare path does not make every request's future larger.
        let mut connection = Box::pin(self.connect()).await?;
        let response = connection.send_request(request).await?;
        Ok(self.pooled(response, connection))
    }

    async fn connect(&self) -> Result<SendRequest<B>, UpstreamError> {
        let host = self.authority.host().trim_matches(['[', ']']);
        let port = self.authority.port_u16().unwrap_or(80);
        let addresses: Vec<_> =
            lookup_host((host, port)).await.map_err(UpstreamError::Resolve)?.collect();
        let stream = TcpStream::connect(&*addresses).await.map_err(UpstreamError::Connect)?;
        stream.set_nodelay(true).map_err(UpstreamError::Connect)?;
        let mut builder = http1::Builder::new();
        builder.title_case_headers(true).writev(false);
        let (connection, driver) = builder.handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        self.pool.keep_swept();
        Ok(connection)
    }

    fn pooled(
        &self,
        response: Response<Incoming>,
        connection: SendRequest<B>,
    ) -> Response<ResponseBody<B>> {
        let (connection, pool) = (Some(connection), self.pool.clone());
        response.map(|incoming| ResponseBody { incoming, connection, pool })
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
