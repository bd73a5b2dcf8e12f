//! Several patterns around one call.

mod abandoned;
mod attempt;
mod balancer;
mod builder;
mod call;
mod endpoint;
mod future;
mod held;
mod machine;
mod plan;
mod pooled;
mod record;
mod run;
mod stages;
mod timers;

use std::sync::Arc;

pub use attempt::Attempt;
pub use balancer::Balancer;
pub use builder::PipelineBuilder;
pub use call::{Call, Progress};
pub use endpoint::Endpoint;
#[cfg(feature = "tower")]
pub(crate) use future::Attempts;
pub(crate) use future::CallFuture;
pub use machine::Next;
pub use plan::Guards;
pub use record::{AttemptRecord, Cause, EndedBy, Ending};
pub use run::{Elapsed, Run};
pub(crate) use stages::with_stages;

use self::plan::{HasPlan, Plan, stages_from_plan};
use crate::{Breaker, Clock, Error, Outcome};

/// Any of the patterns, around one call. It is cheap to clone, and has no type parameters.
///
/// Outermost first, the usual order is Resilience4j's: total deadline, retry, breaker, rate limiter,
/// time limiter, bulkhead. One stage's refusal is not retried by another, nor held against the
/// dependency, unless a list of error types names it.
///
/// ```
/// use std::time::Duration;
/// use fusebox::{Breaker, Pipeline, Retry, TimeLimiter};
///
/// let inventory = Pipeline::builder()
///     .retry(Retry::builder("inventory").build()?)
///     .breaker(Breaker::builder("inventory").build()?)
///     .time_limiter(TimeLimiter::builder("inventory").limit(Duration::from_secs(2)).build()?)
///     .build();
///
/// # futures_lite::future::block_on(async {
/// assert_eq!(inventory.call_async(|| async { Ok::<_, String>(7) }).await, Ok(7));
/// # });
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pipeline(Arc<Plan>);

impl Pipeline {
    /// Starts with no stages.
    pub fn builder() -> PipelineBuilder {
        PipelineBuilder::default()
    }

    /// Starts with this pipeline's stages, to add or replace some.
    pub fn to_builder(&self) -> PipelineBuilder {
        PipelineBuilder::from_plan(&self.0)
    }

    /// Runs `call` on this thread, once for each attempt. Every `Err` is a failure.
    ///
    /// A time limit cannot stop it. If it succeeds too late, its value is returned and the stages
    /// count a timeout. To stop waiting on time, use [`call_on`](Self::call_on).
    #[inline]
    pub fn call<T, E>(&self, call: impl FnMut() -> Result<T, E>) -> Result<T, Error<E>> {
        self.call_with(Outcome::of, call)
    }

    /// As [`call`](Self::call), where `judge` says what each result means.
    #[inline]
    pub fn call_with<T, E>(
        &self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        call: impl FnMut() -> Result<T, E>,
    ) -> Result<T, Error<E>> {
        self.start().call_blocking(judge, call)
    }

    /// Runs a new future from `call` for each attempt, on any executor. Every `Err` is a failure,
    /// and an attempt that runs out of time is dropped.
    #[inline]
    pub fn call_async<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl FnMut() -> F,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        self.call_async_with(Outcome::of, call)
    }

    /// As [`call_async`](Self::call_async), where `judge` says what each result means.
    #[inline]
    pub fn call_async_with<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        call: impl FnMut() -> F,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        CallFuture::repeating(self, judge, call)
    }

    /// Starts a call that the caller takes through its steps, one attempt at a time.
    #[inline]
    pub fn start(&self) -> Run<&Self> {
        Run::new(self)
    }

    /// As [`start`](Self::start), for a run that outlives this borrow.
    #[inline]
    pub fn start_owned(self) -> Run<Self> {
        Run::new(self)
    }

    /// Starts a call whose attempts are values of their own, so that each can go to another endpoint,
    /// outlive its caller, or run beside another.
    pub fn begin(&self) -> Call {
        Call::new(self.0.clone())
    }

    /// The clock of its waits and time limits.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// Its breaker.
    pub fn breaker(&self) -> Option<&Breaker> {
        self.0.patterns.breaker.as_ref()
    }

    /// Whether it has a retry, and so may want more than one attempt.
    pub fn may_retry(&self) -> bool {
        self.0.patterns.retry.is_some()
    }

    /// Whether it has a time limiter or a total deadline.
    pub fn has_time_limit(&self) -> bool {
        self.0.patterns.time_limiter.is_some() || self.0.deadline.is_some()
    }

    /// Whether its breaker would count `outcome` as a failure, or its retry would try again. With
    /// neither, whether it is a failure by default.
    pub fn is_failure(&self, outcome: &Outcome) -> bool {
        stages::is_failure(self, outcome)
    }
}

impl From<&Self> for Pipeline {
    fn from(pipeline: &Self) -> Self {
        pipeline.clone()
    }
}

impl HasPlan for Pipeline {
    #[inline]
    fn plan(&self) -> &Plan {
        &self.0
    }
}

stages_from_plan!(Pipeline, &Pipeline);
