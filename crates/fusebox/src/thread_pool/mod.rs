//! A bulkhead for blocking work: a bounded pool of threads with a bounded queue.

mod job;
mod settings;
mod workers;

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Condvar;

pub use settings::Settings;

use self::job::Job;
use self::workers::{State, Workers};
use crate::blocking::block_on;
use crate::bulkhead::Refusal;
use crate::pattern_core::{PatternCore, delegate_to_core};
use crate::{Builder, Clock, Error, InvalidSetting, Pattern, PatternKind};

/// Runs blocking calls on threads of its own, so that they cannot take all of yours. Clones share
/// one pool, whose threads start on demand and end after its last handle is dropped.
///
/// A panic in a call reaches its caller, and the thread lives on. A caller that gives up takes its
/// call off the queue; one that has started runs to its end.
///
/// ```
/// use fusebox::ThreadPool;
///
/// let pool = ThreadPool::builder("files").threads(2, 4).queue(10).build()?;
/// assert_eq!(pool.call(|| "7".parse::<u32>()), Ok(7));
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug)]
pub struct ThreadPool(Arc<Owner>);

/// Closes the pool when the last handle is dropped. `Workers` cannot, since the threads hold it
/// too.
#[derive(Debug)]
struct Owner(Arc<Workers>);

/// A snapshot of a thread pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The number of threads in the pool.
    pub threads: u32,
    /// The threads that are running a call.
    pub active: u32,
    /// Calls that are waiting for a thread.
    pub queued: u32,
    /// Calls refused since the pool was created.
    pub refusals: u64,
}

impl ThreadPool {
    /// Returns a builder with the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    /// Runs `call` on the pool, and waits for it on this thread.
    pub fn call<T: Send + 'static, E: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Result<T, Error<E>> {
        block_on(self.call_async(call))
    }

    /// Runs `call` on the pool, and waits for it on any executor.
    pub async fn call_async<T: Send + 'static, E: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Result<T, Error<E>> {
        self.submit(call)?.result().await.map_err(Error::Inner)
    }

    pub(crate) fn submit<R: Send + 'static>(
        &self,
        call: impl FnOnce() -> R + Send + 'static,
    ) -> Result<Job<'_, R>, Refusal> {
        Job::submit(&self.0.0, call)
    }

    /// A snapshot of the pool's threads and queue.
    pub fn metrics(&self) -> Metrics {
        self.0.core.lock().state.metrics()
    }
}

impl Deref for Owner {
    type Target = Workers;

    fn deref(&self) -> &Workers {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.core.lock().state.is_closed = true;
        self.changed.notify_all();
    }
}

impl Pattern for ThreadPool {
    const KIND: PatternKind = PatternKind::ThreadPool;

    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), InvalidSetting> {
        settings.validate()
    }

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        let core = PatternCore::new(Self::KIND, name, clock, State::default());
        let pool = Self(Arc::new(Owner(Arc::new(Workers {
            core,
            changed: Condvar::new(),
        }))));
        pool.reconfigure(settings).map(|()| pool)
    }

    /// Threads beyond a new limit end once they have finished their calls.
    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        settings.validate()?;
        drop(self.0.core.configure(settings.events, settings));
        self.0.changed.notify_all();
        Ok(())
    }

    delegate_to_core!();
}
