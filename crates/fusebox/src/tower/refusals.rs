use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower::{Layer, Service};

use super::PipelineService;
use crate::{Error, Rejection};

/// Turns refusals and timeouts into responses, which leaves the inner service's own error type.
///
/// This layer goes just outside a [`PipelineLayer`](super::PipelineLayer). `fusebox::http` has
/// functions to give it for HTTP and for gRPC.
#[derive(Clone, Copy, Debug)]
pub struct RefusalLayer<F>(F);

impl<F> RefusalLayer<F> {
    /// Creates a layer that turns each rejection into a response with `respond`.
    pub fn new<T>(respond: F) -> Self
    where
        F: Fn(&Rejection) -> T,
    {
        Self(respond)
    }
}

impl<S, J, C, F: Clone> Layer<PipelineService<S, J, C>> for RefusalLayer<F> {
    type Service = RefusalService<PipelineService<S, J, C>, F>;

    fn layer(&self, inner: PipelineService<S, J, C>) -> Self::Service {
        RefusalService {
            inner,
            respond: self.0.clone(),
        }
    }
}

/// The service of a [`RefusalLayer`].
#[derive(Clone, Debug)]
pub struct RefusalService<S, F> {
    inner: S,
    respond: F,
}

impl<R, E, S, F> Service<R> for RefusalService<S, F>
where
    S: Service<R, Error = Error<E>>,
    F: Fn(&Rejection) -> S::Response + Clone,
{
    type Response = S::Response;
    type Error = E;
    type Future = RefusalFuture<S::Future, F>;

    /// The layer wraps only a pipeline's service, which is always ready.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        RefusalFuture {
            inner: self.inner.call(request),
            respond: self.respond.clone(),
        }
    }
}

pin_project! {
    /// The future of a [`RefusalService`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct RefusalFuture<I, F> {
        #[pin]
        inner: I,
        respond: F,
    }
}

impl<T, E, I: Future<Output = Result<T, Error<E>>>, F: Fn(&Rejection) -> T> Future
    for RefusalFuture<I, F>
{
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        let this = self.project();
        Poll::Ready(
            ready!(this.inner.poll(cx)).or_else(|error| match error.into_inner() {
                Ok(own) => Err(own),
                Err(rejection) => Ok((this.respond)(&rejection)),
            }),
        )
    }
}
