use std::fmt::Debug;
use std::sync::Arc;
use std::task::Waker;

use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use super::{Source, Time};

#[derive(Debug)]
pub(super) struct TokioClock {
    runtime: Handle,
    origin: Instant,
}

impl TokioClock {
    pub(super) fn new(runtime: Handle) -> Self {
        Self {
            origin: now_in(&runtime),
            runtime,
        }
    }
}

/// Outside its runtime, tokio's `Instant` ignores a pause.
fn now_in(runtime: &Handle) -> Instant {
    let _entered = runtime.enter();
    Instant::now()
}

impl Source for TokioClock {
    fn now(&self) -> Time {
        Time::ZERO + (now_in(&self.runtime) - self.origin)
    }

    fn alarm(self: Arc<Self>, at: Time, waker: Waker) -> Box<dyn Debug + Send + Sync> {
        let task = self.runtime.clone().spawn(async move {
            sleep(at - self.now()).await;
            waker.wake();
        });
        Box::new(Alarm(task.abort_handle()))
    }
}

#[derive(Debug)]
struct Alarm(AbortHandle);

impl Drop for Alarm {
    fn drop(&mut self) {
        self.0.abort();
    }
}
