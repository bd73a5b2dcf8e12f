//! Runs one attempt at a message: the handler, inside the pipeline and its time limit.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fusebox::breaker::{OwnedPermit, Permit};
use fusebox::{Breaker, Error, ErrorType, HasErrorType, Outcome, Pattern, Pipeline, TimeLimiter};
use futures_util::FutureExt;
use futures_util::future::{Either, select};
use parking_lot::Mutex;

use super::attempt::Attempt;
use crate::{Delivery, Failure, Handler};

/// With no time limiter, an attempt that takes this long is overdue: it has failed, but goes on.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(30);

/// With no time limiter, an attempt is cut after this long.
pub const MAX_ATTEMPT_TIME: Duration = Duration::from_secs(300);

/// The wait after a local refusal. It is short, so that a trip or a stop soon takes effect.
const MIN_REFUSAL_WAIT: Duration = Duration::from_millis(10);
const MAX_REFUSAL_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Runner<H> {
    handler: H,
    time_limit: TimeLimiter,
    /// The attempts that have just become overdue, for the engine to take.
    pub(super) overdue: Mutex<Vec<(Attempt, OwnedPermit)>>,
}

pub(super) enum AttemptResult<'a> {
    /// The handler returned. There is no permit if the attempt was overdue, and so gave it up.
    Finished(Option<Permit<&'a Breaker>>, Result<(), Failure>),
    /// A rate limiter or a bulkhead refused the attempt.
    Refused,
}

impl<H: Handler + Sync> Runner<H> {
    pub(super) fn new(handler: H, breaker: &Breaker) -> Self {
        let limiter = TimeLimiter::builder(breaker.name())
            .limit(TIME_LIMIT)
            .clock(breaker.clock());
        let time_limit = limiter
            .build()
            .expect("a time limiter's default settings are valid");
        Self {
            handler,
            time_limit,
            overdue: Mutex::default(),
        }
    }

    pub(super) async fn run<'a, R: Send + Sync>(
        &self,
        pipeline: Pipeline,
        delivery: Arc<Delivery<R>>,
        attempt: Attempt,
        permit: Permit<&'a Breaker>,
    ) -> AttemptResult<'a> {
        // A retry that is refused must not hide the failure before it.
        let latest = Mutex::new(None);
        let classify = |result: &Result<(), Failure>| {
            let Err(failure) = result else {
                return Outcome::Success;
            };
            *latest.lock() = Some(Box::new(failure.clone()));
            if failure.blames_message {
                Outcome::Ignored
            } else {
                Outcome::of_error(failure)
            }
        };
        let permit = Mutex::new(Some(permit));
        let has_time_limit = pipeline.has_time_limit();
        let mut was_called = false;
        let call = || {
            was_called = true;
            permit.lock().iter_mut().for_each(Permit::restart_timer);
            async {
                let handled = async { self.handler.handle(delivery.for_handler()).await };
                let caught = AssertUnwindSafe(handled).catch_unwind();
                let mut handled = pin!(
                    caught.map(|result| result.unwrap_or_else(|_| Err(ErrorType::PANIC.into())))
                );
                if has_time_limit {
                    return handled.await;
                }
                match self.time_limit.call_async(&mut handled).await {
                    Ok(()) => return Ok(()),
                    Err(Error::Inner(failure)) => return Err(failure),
                    Err(_) => {}
                }
                let permit = permit.lock().take().map(Permit::into_owned);
                self.overdue
                    .lock()
                    .extend(permit.map(|permit| (attempt, permit)));
                Box::pin(self.wait_longer(handled)).await
            }
        };
        let result = match pipeline.call_async_with(classify, call).await {
            Ok(()) => Ok(()),
            Err(Error::Inner(failure)) => Err(failure),
            Err(refusal) if !was_called => {
                permit.into_inner().into_iter().for_each(Permit::release);
                let wait = refusal.retry_after().unwrap_or_default();
                self.time_limit
                    .clock()
                    .sleep(wait.clamp(MIN_REFUSAL_WAIT, MAX_REFUSAL_WAIT))
                    .await;
                return AttemptResult::Refused;
            }
            Err(Error::RateLimited(_) | Error::BulkheadFull(_)) => Err(latest
                .into_inner()
                .map_or(ErrorType::TIMEOUT.into(), |failure| *failure)),
            Err(error) => Err(Failure::of(&error)),
        };
        AttemptResult::Finished(permit.into_inner(), result)
    }

    async fn wait_longer(
        &self,
        handled: impl Future<Output = Result<(), Failure>> + Unpin,
    ) -> Result<(), Failure> {
        let limit = self
            .time_limit
            .clock()
            .sleep(MAX_ATTEMPT_TIME.saturating_sub(TIME_LIMIT));
        match select(handled, limit).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(timed_out(MAX_ATTEMPT_TIME)),
        }
    }
}

pub(super) fn timed_out(limit: Duration) -> Failure {
    Failure::new(
        ErrorType::TIMEOUT,
        format_args!("it was not handled within {limit:?}"),
    )
}
