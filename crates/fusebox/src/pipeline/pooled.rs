//! A pipeline around blocking work on a thread pool.

use std::pin::pin;
use std::sync::Arc;

use super::Pipeline;
use crate::blocking::block_on;
use crate::{Error, ErrorType, Outcome, Rejection, ThreadPool};

impl Pipeline {
    /// Runs each attempt on `pool`, and waits for it on this thread for as long as it has. Every
    /// `Err` is a failure. The pool counts as a bulkhead: its queue is no fault of the dependency's.
    ///
    /// **An attempt that runs out of time goes on**, and keeps its thread until it ends.
    pub fn call_on<T: Send + 'static, E: Send + 'static>(
        &self,
        pool: &ThreadPool,
        call: impl Fn() -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<T, Error<E>> {
        self.call_on_with(pool, Outcome::of, call)
    }

    /// As [`call_on`](Self::call_on), where `judge` says what each result means.
    pub fn call_on_with<T: Send + 'static, E: Send + 'static>(
        &self,
        pool: &ThreadPool,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        call: impl Fn() -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<T, Error<E>> {
        block_on(self.call_on_async_with(pool, judge, call))
    }

    /// As [`call_on`](Self::call_on), waiting on any executor.
    pub async fn call_on_async<T: Send + 'static, E: Send + 'static>(
        &self,
        pool: &ThreadPool,
        call: impl Fn() -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<T, Error<E>> {
        self.call_on_async_with(pool, Outcome::of, call).await
    }

    /// As [`call_on_with`](Self::call_on_with), waiting on any executor.
    pub async fn call_on_async_with<T: Send + 'static, E: Send + 'static>(
        &self,
        pool: &ThreadPool,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        call: impl Fn() -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<T, Error<E>> {
        let call = Arc::new(call);
        let mut run = self.start();
        loop {
            run.admit().await.map_err(Rejection::widen)?;
            let call = call.clone();
            let submitted = self.clock().now();
            let mut job = pool.submit(move || call());
            if let Ok(queued) = &job
                && run.attempt(pin!(queued.started())).await.is_err()
                && let Some(refusal) = queued.give_up()
            {
                job = Err(refusal);
            }
            let last = match job {
                Ok(job) => {
                    run.leave_queue(submitted);
                    let attempt = run.attempt(pin!(job.result())).await;
                    run.conclude(attempt, &judge)
                }
                Err(refusal) => {
                    let refused = run.conclude(Ok(Err(Error::from(refusal))), |_| {
                        ErrorType::BULKHEAD_FULL.into()
                    });
                    refused.map(|result| result.map_err(Error::unnest))
                }
            };
            if let Some(result) = last {
                return result;
            }
        }
    }
}
