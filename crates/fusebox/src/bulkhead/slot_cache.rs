//! While a bulkhead has plenty of room, each thread keeps the slot of its last call for its next,
//! so that threads do not contend for the count. The cached slots are reclaimed before anyone is
//! refused or has to wait, so every decision is the one that the count alone would give.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};

use crate::per_thread::PerThread;
use crate::sync::{AtomicU64, fence};

#[derive(Debug, Default)]
pub(super) struct SlotCache {
    /// Each thread's cached slots: 0 or 1. Only the thread itself raises its value.
    threads: PerThread<AtomicU64>,
    /// 1 while no thread may cache a slot.
    is_disabled: AtomicU64,
}

impl SlotCache {
    #[inline]
    pub(super) fn take(&self) -> bool {
        self.threads
            .get()
            .is_some_and(|cached| cached.load(Relaxed) == 1 && cached.swap(0, AcqRel) == 1)
    }

    /// Caches a slot for this thread. Returns false if the caller must still free the slot.
    #[inline]
    pub(super) fn put(&self) -> bool {
        let Some(cached) = self.threads.get() else {
            return self.register();
        };
        // Either `reclaim` finds the cached slot, or this thread sees that caching was disabled
        // first.
        !self.is_disabled()
            && cached.swap(1, AcqRel) == 0
            && !(self.is_disabled() && cached.swap(0, AcqRel) == 1)
    }

    /// Takes back every cached slot, and disables caching. The caller must hold the lock.
    pub(super) fn reclaim(&self) -> u64 {
        self.is_disabled.store(1, Relaxed);
        fence(SeqCst);
        self.threads.sum(&|cached| cached.swap(0, AcqRel))
    }

    /// Enables caching. The caller must hold the lock.
    pub(super) fn enable(&self) {
        self.is_disabled.store(0, Relaxed);
    }

    #[inline]
    fn is_disabled(&self) -> bool {
        self.is_disabled.load(Relaxed) == 1
    }

    #[cold]
    fn register(&self) -> bool {
        self.threads.get_or_insert(AtomicU64::default);
        // Either `reclaim` finds this thread, or this thread sees that caching is disabled.
        fence(SeqCst);
        false
    }
}
