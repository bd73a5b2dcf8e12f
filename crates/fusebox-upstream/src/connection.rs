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

/// The most that is read, or waits to be written, at a time. It also limits an answer's head.
const BUFFER_BYTES: usize = 128 * 1024;

type Driver = Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>;

/// One HTTP/1.1 connection. Whoever is using it drives it, which saves the three task switches
/// for each request that a task of its own would cost.
pub(crate) struct Connection<B: RequestBody> {
    sender: http1::SendRequest<B>,
    /// Dropped when it ends, which is what fails a request that it never took up.
    driver: Option<Driver>,
    pub(crate) peer: SocketAddr,
    /// None until it has carried a request.
    pub(crate) idle_since: Option<Instant>,
}

impl<B: RequestBody> Connection<B> {
    pub(crate) async fn over(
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
                self.turn(cx, poll)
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
        match self.turn(&mut unwoken(), &mut poll) {
            Poll::Pending => self.turn(cx, poll),
            ready @ Poll::Ready(_) => ready,
        }
    }

    fn turn<T>(&mut self, cx: &mut Context<'_>, poll: impl FnOnce(&mut Context<'_>) -> T) -> T {
        // An error also reaches the request or the body that it concerns.
        if self
            .driver
            .as_mut()
            .is_some_and(|driver| driver.as_mut().poll(cx).is_ready())
        {
            self.driver = None;
        }
        poll(&mut unwoken())
    }

    /// A future that drives it to its end, which comes once its exchange is over.
    pub(crate) fn into_driver(self) -> impl Future<Output = ()> + Send {
        let driver = self.driver;
        async {
            if let Some(driver) = driver {
                let _ = driver.await;
            }
        }
    }

    /// Whether it is open and idle, once it has read what has arrived of the last body.
    pub(crate) fn is_reusable(&mut self) -> bool {
        if !self.sender.is_ready() {
            self.turn(&mut unwoken(), |_| ());
        }
        self.driver.is_some() && self.sender.is_ready()
    }
}

pub(crate) fn unwoken() -> Context<'static> {
    Context::from_waker(Waker::noop())
}
