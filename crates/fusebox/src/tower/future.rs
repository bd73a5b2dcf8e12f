use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tower::Service;
use tower::util::Oneshot;

use super::{CloneRequest, Judge, PipelineLayer};
use crate::pipeline::{Attempts, CallFuture};
use crate::{Error, Outcome, Pipeline};

pin_project! {
    /// The future of a [`PipelineService`](super::PipelineService).
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S: Service<R>, R, J, C> {
        #[pin]
        call: CallFuture<Pipeline, Requests<S, R, J, C>, Oneshot<S, R>>,
    }
}

struct Requests<S, R, J, C> {
    next: Option<(S, R)>,
    judge: J,
    /// Only if the pipeline has a retry, so that nothing is copied in vain.
    clone_request: Option<C>,
}

impl<S: Service<R>, R, J, C> ResponseFuture<S, R, J, C> {
    #[inline]
    pub(super) fn new(layer: PipelineLayer<J, C>, service: S, request: R) -> Self {
        let PipelineLayer {
            pipeline,
            judge,
            clone_request,
        } = layer;
        let clone_request = pipeline.may_retry().then_some(clone_request);
        Self {
            call: CallFuture::new(
                pipeline,
                Requests {
                    next: Some((service, request)),
                    judge,
                    clone_request,
                },
            ),
        }
    }
}

impl<S, R, J, C> Attempts<Oneshot<S, R>> for Requests<S, R, J, C>
where
    S: Service<R> + Clone,
    J: Judge<S::Response, S::Error>,
    C: CloneRequest<R>,
{
    #[inline]
    fn next(&mut self) -> Option<Oneshot<S, R>> {
        let (service, request) = self.next.take()?;
        let copy = self
            .clone_request
            .as_ref()
            .and_then(|cloner| cloner.clone_request(&request));
        self.next = copy.map(|copy| (service.clone(), copy));
        Some(Oneshot::new(service, request))
    }

    #[inline]
    fn can_repeat(&self) -> bool {
        self.next.is_some()
    }

    #[inline]
    fn judge(&self, result: &Result<S::Response, S::Error>) -> Outcome {
        self.judge.judge(result)
    }
}

impl<S, R, J, C> Future for ResponseFuture<S, R, J, C>
where
    S: Service<R> + Clone,
    J: Judge<S::Response, S::Error>,
    C: CloneRequest<R>,
{
    type Output = Result<S::Response, Error<S::Error>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().call.poll(cx)
    }
}

impl<S: Service<R>, R, J, C> fmt::Debug for ResponseFuture<S, R, J, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
