use std::future::poll_fn;
use std::mem;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use hyper_util::rt::TokioIo;

use crate::dial::Dialled;
use crate::{RequestBody, UpstreamError};

/// The most bytes that are read, or wait to be written, at a time. This also limits the size of the
/// response headers.
const BUFFER_BYTES: usize = 128 * 1024;

type Driver = Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>;

/// One HTTP/1.1 connection. Whoever is using it drives it, which saves the three task switches
/// for each request that a task of its own would cost.
pub(crate) struct Connection<B: RequestBody> {
    sender: http1::SendRequest<B>,
    /// The future that does the connection's I/O. It is dropped when it ends, which fails any
    /// request that it never started.
    driver: Option<Driver>,
    pub(crate) peer: SocketAddr,
    /// When the connection last became idle, or `None` until it has carried a request.
    pub(crate) idle_since: Option<Instant>,
}

impl<B: RequestBody> Connection<B> {
    pub(crate) async fn handshake(
        Dialled { stream, peer, .. }: Dialled,
    ) -> Result<Box<Self>, UpstreamError> {
        let (sender, driver) = http1::Builder::new()
            .writev(true)
            .max_buf_size(BUFFER_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok(Box::new(Self {
            sender,
            driver: Some(Box::pin(driver.with_upgrades())),
            peer,
            idle_since: None,
        }))
    }

    pub(crate) async fn send(
        &mut self,
        request: Request<B>,
    ) -> Result<Response<Incoming>, TrySendError<Request<B>>> {
        let mut response = pin!(self.sender.try_send_request(request));
        let mut is_first_poll = true;
        poll_fn(|cx| {
            let poll = |cx: &mut Context<'_>| response.as_mut().poll(cx);
            if mem::take(&mut is_first_poll) {
                self.poll_io(cx, poll)
            } else {
                self.drive(cx, poll)
            }
        })
        .await
    }

    /// Does I/O until `poll` finds its result.
    ///
    /// hyper's two halves wake each other, which here would be a task waking itself for nothing.
    /// So hyper gets the task's waker only when there is something to wait for.
    pub(crate) fn drive<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        match self.poll_io(&mut noop_context(), &mut poll) {
            Poll::Pending => self.poll_io(cx, poll),
            ready @ Poll::Ready(_) => ready,
        }
    }

    fn poll_io<T>(&mut self, cx: &mut Context<'_>, poll: impl FnOnce(&mut Context<'_>) -> T) -> T {
        // An error also reaches the request or the body that it concerns.
        if self
            .driver
            .as_mut()
            .is_some_and(|driver| driver.as_mut().poll(cx).is_ready())
        {
            self.driver = None;
        }
        poll(&mut noop_context())
    }

    /// Returns a future that drives the connection until its request and response are complete.
    pub(crate) fn into_driver(self) -> impl Future<Output = ()> + Send {
        let driver = self.driver;
        async {
            if let Some(driver) = driver {
                let _ = driver.await;
            }
        }
    }

    /// Whether the connection is open and idle, once it has read what has arrived of the last body.
    pub(crate) fn is_reusable(&mut self) -> bool {
        if !self.sender.is_ready() {
            self.poll_io(&mut noop_context(), |_| ());
        }
        self.driver.is_some() && self.sender.is_ready()
    }
}

pub(crate) fn noop_context() -> Context<'static> {
    Context::from_waker(Waker::noop())
}
