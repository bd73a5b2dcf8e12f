use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use http::uri::Authority;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};

use crate::socket::Socket;
use crate::{RequestBody, UpstreamError};

/// One HTTP/1.1 connection. Whoever is using it drives it, which saves the three task switches
/// for each request that a task of its own would cost.
#[derive(Debug)]
pub(crate) struct Connection<B: RequestBody> {
    sender: http1::SendRequest<B>,
    /// Dropped when it ends, which is what fails a request that it never took up.
    driver: Option<http1::Connection<TokioIo<Socket>, B>>,
}

impl<B: RequestBody> Connection<B> {
    pub(crate) async fn open(authority: &Authority) -> Result<Box<Self>, UpstreamError> {
        let host = (authority.host().trim_matches(['[', ']']), authority.port_u16().unwrap_or(80));
        let addresses: Vec<_> = lookup_host(host).await.map_err(UpstreamError::Resolve)?.collect();
        let stream = TcpStream::connect(&*addresses).await.map_err(UpstreamError::Connect)?;
        stream.set_nodelay(true).map_err(UpstreamError::Connect)?;
        let (sender, driver) =
            http1::Builder::new().writev(false).handshake(TokioIo::new(Socket(stream))).await?;
        Ok(Box::new(Self { sender, driver: Some(driver) }))
    }

    pub(crate) async fn send(
        &mut self,
        request: Request<B>,
    ) -> Result<Response<Incoming>, TrySendError<Request<B>>> {
        let mut response = pin!(self.sender.try_send_request(request));
        let mut is_first_poll = true;
        poll_fn(|cx| {
            let poll = |cx: &mut Context<'_>| response.as_mut().poll(cx);
            if mem::take(&mut is_first_poll) { self.turn(cx, poll) } else { self.drive(cx, poll) }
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
        if self.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(cx).is_ready()) {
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
