use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;

use crate::multiplexed::was_declined;
use crate::pool::{Checkout, Pool};
use crate::{Origin, Resolver, ResponseBody, UpstreamError, addresses};

/// No server closes an idle connection sooner than this, and the close never takes longer than this
/// to arrive.
const IDLE_CLOSE: Duration = Duration::from_millis(900);

/// What a [`Client`] can send.
pub trait RequestBody:
    Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static
{
}

impl<B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static>
    RequestBody for B
{
}

/// Sends requests to one upstream, over pooled connections. Clones share the pool.
///
/// A connection belongs to the runtime that opened it, so give each runtime its own client.
pub struct Client<B: RequestBody>(Arc<Pool<B>>);

/// What kind of connection a request needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReusePolicy {
    /// Any connection, pooled or new.
    Any,
    /// Any connection but an idle HTTP/1.1 one.
    New,
    /// A new HTTP/1.1 connection, which can switch protocols.
    Upgrade,
}

/// A connection that is ready for one request.
#[must_use]
pub struct PooledConnection<B: RequestBody> {
    checkout: Checkout<B>,
    pool: Arc<Pool<B>>,
    may_switch: bool,
}

/// A request that got no response.
#[derive(Debug)]
pub struct SendError<B> {
    /// Why the request failed.
    pub error: UpstreamError,
    /// Whether the upstream is known not to have processed the request.
    pub is_unprocessed: bool,
    /// Whether a connection that had worked before broke, so that a new connection may well
    /// succeed.
    pub is_stale_connection: bool,
    unsent: Option<Box<Request<B>>>,
}

/// For a transport of another kind, whose request the upstream may have processed.
impl<B> From<UpstreamError> for SendError<B> {
    fn from(error: UpstreamError) -> Self {
        Self {
            error,
            is_unprocessed: false,
            is_stale_connection: false,
            unsent: None,
        }
    }
}

impl<B: RequestBody> Client<B> {
    /// Creates a client, which connects on first use.
    pub fn new(origin: impl Into<Origin>) -> Self {
        Self::with_resolver(origin, addresses::system())
    }

    /// Creates a client that uses `resolver` in place of the system's.
    pub fn with_resolver(origin: impl Into<Origin>, resolver: Resolver) -> Self {
        Self(Pool::new(origin.into(), resolver))
    }

    /// Sends `request`, which has a path and a `Host`, and waits for the response headers. If a
    /// pooled connection turns out to be closed before any of the request is sent, the client takes
    /// another.
    pub async fn send(
        &self,
        mut request: Request<B>,
    ) -> Result<Response<ResponseBody<B>>, UpstreamError> {
        loop {
            request = match self.connection(ReusePolicy::Any).await?.send(request).await {
                Err(SendError {
                    unsent: Some(unsent),
                    is_stale_connection: true,
                    ..
                }) => *unsent,
                sent => return sent.map_err(|failure| failure.error),
            };
        }
    }

    /// Takes a connection from the pool, or else opens a new one.
    pub async fn connection(
        &self,
        policy: ReusePolicy,
    ) -> Result<PooledConnection<B>, UpstreamError> {
        let checkout = match self.0.take(policy) {
            Some(checkout) => checkout,
            // Boxed, so that the rare path does not make every request's future larger.
            None => Box::pin(self.0.open(policy)).await?,
        };
        Ok(PooledConnection {
            checkout,
            pool: self.0.clone(),
            may_switch: policy == ReusePolicy::Upgrade,
        })
    }
}

impl<B: RequestBody> PooledConnection<B> {
    /// Sends `request`, and waits for the response headers.
    pub async fn send(
        self,
        request: Request<B>,
    ) -> Result<Response<ResponseBody<B>>, SendError<B>> {
        let pool = self.pool;
        let may_switch = self.may_switch;
        let started = Instant::now();
        let (sent, connection, stream) = match self.checkout {
            Checkout::Http1(mut http1) => (http1.send(request).await, Some(http1), None),
            Checkout::Http2(shared) => (
                Box::pin(shared.send(request, &pool.origin)).await,
                None,
                Some(shared),
            ),
        };
        let mut failed = match sent {
            Ok(response) if may_switch || !response.status().is_informational() => {
                return Ok(response.map(|incoming| ResponseBody {
                    incoming,
                    connection,
                    _stream: stream,
                    pool,
                }));
            }
            Ok(_) => {
                let error = UpstreamError::UnwantedUpgrade;
                return Err(SendError {
                    error,
                    is_unprocessed: false,
                    is_stale_connection: false,
                    unsent: None,
                });
            }
            Err(failed) => failed,
        };
        let unsent = failed.take_message().map(Box::new);
        let is_unprocessed = unsent.is_some() || was_declined(failed.error());
        let idle_since = connection.and_then(|connection| connection.idle_since);
        let was_reused = idle_since.is_some()
            || stream
                .is_some_and(|connection| connection.has_responded() && !connection.is_usable());
        let error = failed.into_error().into();
        let is_stale_connection = was_reused && matches!(error, UpstreamError::BrokenOff(_));
        let was_idle = idle_since.is_some_and(|since| started - since > IDLE_CLOSE)
            && started.elapsed() < IDLE_CLOSE;
        let error = if is_stale_connection && was_idle {
            UpstreamError::ClosedWhileIdle
        } else {
            error
        };
        Err(SendError {
            error,
            is_unprocessed,
            is_stale_connection,
            unsent,
        })
    }
}

impl<B: RequestBody> Clone for Client<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: RequestBody> fmt::Debug for Client<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client")
            .field(&self.0.origin.authority)
            .finish()
    }
}

impl<B: RequestBody> fmt::Debug for PooledConnection<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PooledConnection")
            .field(&self.pool.origin.authority)
            .finish()
    }
}
