use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::per_thread::PerThread;
use crate::sync::Tally;

/// A count that any number of threads add to without slowing each other.
#[derive(Debug, Default)]
pub(crate) struct Counter {
    threads: PerThread<Tally>,
    /// Each thread's first, and those of threads that are exiting.
    others: AtomicU64,
}

impl Counter {
    #[inline]
    pub(crate) fn increment(&self) {
        self.increment_own();
    }

    /// Also gives this thread's share of the count.
    #[inline]
    pub(crate) fn increment_own(&self) -> u64 {
        let Some(tally) = self.threads.get() else {
            self.increment_and_enrol();
            return 0;
        };
        tally.add(1);
        tally.get()
    }

    #[cold]
    fn increment_and_enrol(&self) {
        self.others.fetch_add(1, Relaxed);
        self.threads.get_or_insert(Tally::default);
    }

    pub(crate) fn get(&self) -> u64 {
        self.others.load(Relaxed) + self.threads.sum(&Tally::get)
    }
}
