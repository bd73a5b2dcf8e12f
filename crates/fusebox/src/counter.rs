use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::per_thread::PerThread;
use crate::sync::LocalCounter;

/// A count that any number of threads add to without slowing each other.
#[derive(Debug, Default)]
pub(crate) struct Counter {
    threads: PerThread<LocalCounter>,
    /// Each thread's first increment, and the increments of threads that are exiting.
    others: AtomicU64,
}

impl Counter {
    #[inline]
    pub(crate) fn increment(&self) {
        self.increment_own();
    }

    /// Increments the count, and returns this thread's share of it.
    #[inline]
    pub(crate) fn increment_own(&self) -> u64 {
        let Some(counter) = self.threads.get() else {
            self.increment_and_register();
            return 0;
        };
        counter.add(1);
        counter.get()
    }

    #[cold]
    fn increment_and_register(&self) {
        self.others.fetch_add(1, Relaxed);
        self.threads.get_or_insert(LocalCounter::default);
    }

    pub(crate) fn get(&self) -> u64 {
        self.others.load(Relaxed) + self.threads.sum(&LocalCounter::get)
    }
}
