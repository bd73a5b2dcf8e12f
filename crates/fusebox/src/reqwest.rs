//! A pipeline as middleware for reqwest.
//!
//! ```
//! use fusebox::reqwest::PipelineMiddleware;
//!
//! let breaker = fusebox::Breaker::builder("inventory").build()?;
//! let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
//!     .with(PipelineMiddleware::new(breaker))
//!     .build();
//! # Ok::<(), fusebox::InvalidSetting>(())
//! ```

use std::pin::pin;

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};

use crate::http::{is_safe_to_repeat, judge_head};
use crate::{ErrorType, HasErrorType, Outcome, Pipeline, Rejection};

/// Guards every request of a client, up to the headers of its response.
///
/// A response is judged by its status, and the last one is returned as an `Ok`, as reqwest does.
/// A request is sent again only if it [is safe to repeat](is_safe_to_repeat) and its body is in
/// memory. Find a refusal or a timeout with [`rejection`].
#[derive(Clone, Debug)]
pub struct PipelineMiddleware(Pipeline);

impl PipelineMiddleware {
    /// Middleware for a pipeline, or for one pattern.
    pub fn new(pipeline: impl Into<Pipeline>) -> Self {
        Self(pipeline.into())
    }
}

/// The refusal or timeout that `error` is, if it is one.
pub fn rejection(error: &Error) -> Option<&Rejection> {
    if let Error::Middleware(error) = error {
        error.downcast_ref()
    } else {
        None
    }
}

#[async_trait::async_trait]
impl Middleware for PipelineMiddleware {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        // Even a failure to connect may come after the request was handled, and answered with a redirect.
        let may_repeat =
            self.0.may_retry() && is_safe_to_repeat(request.method(), request.headers());
        let mut run = self.0.start();
        let result = loop {
            run.admit().await.map_err(Error::middleware)?;
            let copy = may_repeat.then(|| request.try_clone()).flatten();
            let attempt = run
                .attempt(pin!(next.clone().run(request, extensions)))
                .await;
            let Some(copy) = copy else {
                break run.conclude_last(attempt, judge);
            };
            match run.conclude(attempt, judge) {
                Some(result) => break result,
                None => request = copy,
            }
        };
        result.map_err(|error| error.into_inner().unwrap_or_else(Error::middleware))
    }
}

fn judge(result: &Result<Response, Error>) -> Outcome {
    match result {
        Ok(response) => judge_head(response.status(), response.headers()),
        Err(Error::Reqwest(error)) if error.is_builder() => Outcome::Ignored,
        Err(error) => Outcome::of_error(error),
    }
}

/// The status, `HTTP:TIMEOUT`, `HTTP:PARSING` for a body that could not be decoded, or
/// `HTTP:CONNECTIVITY`.
impl HasErrorType for reqwest::Error {
    fn error_type(&self) -> Option<ErrorType> {
        Some(match self.status() {
            Some(status) => ErrorType::http(status.as_u16()),
            None if self.is_timeout() => ErrorType::HTTP_TIMEOUT,
            None if self.is_decode() => ErrorType::from_static("HTTP:PARSING"),
            None if self.is_builder() || self.is_redirect() => return None,
            None => ErrorType::HTTP_CONNECTIVITY,
        })
    }
}

impl HasErrorType for Error {
    fn error_type(&self) -> Option<ErrorType> {
        match self {
            Self::Reqwest(error) => error.error_type(),
            Self::Middleware(_) => rejection(self)?.error_type(),
        }
    }
}
