//! A pipeline as a tower layer, with futures that are not boxed.
//!
//! ```
//! use axum::{Router, routing::get};
//! use fusebox::tower::{PipelineLayer, RefusalLayer};
//!
//! let breaker = fusebox::Breaker::builder("reports").build()?;
//! let app: Router = Router::new().route("/reports", get("…")).layer((
//!     RefusalLayer::new(fusebox::http::refusal::<axum::body::Body>),
//!     PipelineLayer::new(breaker).judge(fusebox::http::judge),
//! ));
//! # Ok::<(), fusebox::InvalidSetting>(())
//! ```

mod future;
mod refusals;

use std::task::{Context, Poll};

use tower::{Layer, Service};

pub use future::ResponseFuture;
pub use refusals::{RefusalFuture, RefusalLayer, RefusalService};

use crate::{Error, Outcome, Pipeline};

/// Guards a service with a pipeline, or with one pattern. All the services that the layer makes
/// share the pipeline.
///
/// The service is always ready. Its future is admitted first, and only then waits for the inner
/// service, so an open breaker refuses at once however busy the inner service is.
///
/// Over a service whose error is a `BoxError`, put `.map_err(Error::flatten)` outside this layer to
/// keep that error type.
#[derive(Clone, Debug)]
pub struct PipelineLayer<J = EveryError, C = SendOnce> {
    pipeline: Pipeline,
    judge: J,
    clone_request: C,
}

/// The service of a [`PipelineLayer`].
#[derive(Clone, Debug)]
pub struct PipelineService<S, J = EveryError, C = SendOnce> {
    inner: S,
    layer: PipelineLayer<J, C>,
}

/// What a service's result means: a function from the result to an [`Outcome`], or [`EveryError`].
pub trait Judge<T, E>: Clone {
    /// The outcome of one attempt.
    fn judge(&self, result: &Result<T, E>) -> Outcome;
}

/// The judge for which every `Err` is a failure, and nothing else is.
#[derive(Clone, Copy, Debug)]
pub struct EveryError;

impl<T, E> Judge<T, E> for EveryError {
    fn judge(&self, result: &Result<T, E>) -> Outcome {
        Outcome::of(result)
    }
}

impl<T, E, F: Fn(&Result<T, E>) -> Outcome + Clone> Judge<T, E> for F {
    fn judge(&self, result: &Result<T, E>) -> Outcome {
        self(result)
    }
}

/// How to get a request for another attempt: a function that may copy it, or [`SendOnce`].
pub trait CloneRequest<R>: Clone {
    /// Returns a copy, if the request can be sent again.
    fn clone_request(&self, request: &R) -> Option<R>;
}

/// Never copies a request, so none is retried.
#[derive(Clone, Copy, Debug)]
pub struct SendOnce;

impl<R> CloneRequest<R> for SendOnce {
    fn clone_request(&self, _: &R) -> Option<R> {
        None
    }
}

impl<R, F: Fn(&R) -> Option<R> + Clone> CloneRequest<R> for F {
    fn clone_request(&self, request: &R) -> Option<R> {
        self(request)
    }
}

impl PipelineLayer {
    /// A layer for which every `Err` is a failure, and which sends each request once.
    pub fn new(pipeline: impl Into<Pipeline>) -> Self {
        Self {
            pipeline: pipeline.into(),
            judge: EveryError,
            clone_request: SendOnce,
        }
    }
}

impl<J, C> PipelineLayer<J, C> {
    /// Sets how each result is classified. For HTTP, where a 500 is an `Ok`, use
    /// `fusebox::http::judge`.
    pub fn judge<F>(self, judge: F) -> PipelineLayer<F, C> {
        PipelineLayer {
            pipeline: self.pipeline,
            judge,
            clone_request: self.clone_request,
        }
    }

    /// Lets the pipeline's retry work: before each attempt, `clone_request` makes the copy for the
    /// next, or returns `None` for a request that must not be sent again.
    pub fn retry_with<R, F: Fn(&R) -> Option<R>>(self, clone_request: F) -> PipelineLayer<J, F> {
        PipelineLayer {
            pipeline: self.pipeline,
            judge: self.judge,
            clone_request,
        }
    }
}

impl<S, J: Clone, C: Clone> Layer<S> for PipelineLayer<J, C> {
    type Service = PipelineService<S, J, C>;

    fn layer(&self, inner: S) -> Self::Service {
        PipelineService {
            inner,
            layer: self.clone(),
        }
    }
}

impl<R, S, J, C> Service<R> for PipelineService<S, J, C>
where
    S: Service<R> + Clone,
    J: Judge<S::Response, S::Error>,
    C: CloneRequest<R>,
{
    type Response = S::Response;
    type Error = Error<S::Error>;
    type Future = ResponseFuture<S, R, J, C>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: R) -> Self::Future {
        ResponseFuture::new(self.layer.clone(), self.inner.clone(), request)
    }
}
