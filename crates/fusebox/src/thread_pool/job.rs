use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;

use async_channel::Receiver;

use super::workers::{Work, Workers};
use crate::bulkhead::Refusal;

/// A call that a pool has accepted. Dropping it takes the call off the queue, if it is still there.
pub(crate) struct Job<'a, R> {
    workers: &'a Workers,
    id: u64,
    /// This channel closes when a thread starts the call.
    queued: Receiver<()>,
    result: Receiver<thread::Result<R>>,
}

impl<'a, R: Send + 'static> Job<'a, R> {
    pub(super) fn submit(
        workers: &'a Arc<Workers>,
        call: impl FnOnce() -> R + Send + 'static,
    ) -> Result<Self, Refusal> {
        let (in_queue, queued) = async_channel::bounded(1);
        let (sender, result) = async_channel::bounded(1);
        let id = workers.submit(Work(Box::new(move || {
            drop(in_queue);
            let result = catch_unwind(AssertUnwindSafe(call));
            // If the caller has gone, the result is dropped here, and that may panic too.
            Box::new(move || {
                drop(catch_unwind(AssertUnwindSafe(|| {
                    drop(sender.try_send(result))
                })))
            })
        })))?;
        Ok(Self {
            workers,
            id,
            queued,
            result,
        })
    }

    pub(crate) async fn started(&self) {
        let _closed = self.queued.recv().await;
    }

    /// Removes the call from the queue and returns its refusal, unless the call has started.
    pub(crate) fn give_up(&self) -> Option<Refusal> {
        self.workers
            .withdraw(self.id)
            .then(|| self.workers.refuse(&mut self.workers.core.lock()))
    }

    pub(crate) async fn result(self) -> R {
        match self.result.recv().await {
            Ok(result) => result.unwrap_or_else(|panic| resume_unwind(panic)),
            // The job was withdrawn, and nobody asks for the result of such a job.
            Err(_) => pending().await,
        }
    }
}

impl<R> Drop for Job<'_, R> {
    fn drop(&mut self) {
        self.workers.withdraw(self.id);
    }
}
