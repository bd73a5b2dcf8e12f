//! While a bulkhead has plenty of room, each thread keeps the slot of its last call for its next, so
//! that threads do not contend for the count. The spares are called in before anyone is refused or
//! has to wait, so every decision is the one that the count alone would give.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};

use crate::per_thread::PerThread;
use crate::sync::{AtomicU64, fence};

#[derive(Debug, Default)]
pub(super) struct SlotCache {
    /// Each is 0 or 1, and only its own thread raises it.
    threads: PerThread<AtomicU64>,
    /// 1 while none may be kept.
    is_barred: AtomicU64,
}

impl SlotCache {
    #[inline]
    pub(super) fn take(&self) -> bool {
        self.threads
            .get()
            .is_some_and(|it| it.load(Relaxed) == 1 && it.swap(0, AcqRel) == 1)
    }

    /// Returns false if the slot is still the caller's to free.
    #[inline]
    pub(super) fn keep(&self) -> bool {
        let Some(spare) = self.threads.get() else {
            return self.enrol();
        };
        // Either a call-in finds the spare, or this finds the bar that went up before it.
        !self.is_barred()
            && spare.swap(1, AcqRel) == 0
            && !(self.is_barred() && spare.swap(0, AcqRel) == 1)
    }

    /// Takes back every spare, and bars new ones. Needs the lock.
    pub(super) fn call_in(&self) -> u64 {
        self.is_barred.store(1, Relaxed);
        fence(SeqCst);
        self.threads.sum(&|spare| spare.swap(0, AcqRel))
    }

    /// Needs the lock.
    pub(super) fn allow(&self) {
        self.is_barred.store(0, Relaxed);
    }

    #[inline]
    fn is_barred(&self) -> bool {
        self.is_barred.load(Relaxed) == 1
    }

    #[cold]
    fn enrol(&self) -> bool {
        self.threads.get_or_insert(AtomicU64::default);
        // Either a call-in finds this thread, or this thread finds the bar.
        fence(SeqCst);
        false
    }
}
