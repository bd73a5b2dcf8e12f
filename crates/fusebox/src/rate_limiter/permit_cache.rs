//! In fixed mode, each thread caches a batch of the cycle's permits, which it can take one at a
//! time without the lock. The rest are reclaimed before any call has to wait, and before the cycle
//! ends, so every decision is the one that a single counter would give.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64};

use crate::Clock;
use crate::clock::Time;
use crate::per_thread::PerThread;

#[derive(Debug, Default)]
pub(super) struct PermitCache {
    /// The permits that each thread has left. Any value below zero means none.
    batches: PerThread<AtomicI64>,
    /// When the cached permits expire, or zero while none are cached.
    until: AtomicU64,
}

impl PermitCache {
    #[inline]
    pub(super) fn take_one(&self, clock: &Clock) -> bool {
        let until = Time::from_nanos(self.until.load(SeqCst));
        until != Time::ZERO
            && clock.before(until).is_some()
            && self
                .batches
                .get()
                .is_some_and(|batch| batch.fetch_sub(1, SeqCst) > 0)
    }

    /// Gives this thread a new batch, and returns what was left of its last one. The caller must
    /// hold the lock.
    pub(super) fn refill(&self, permits: i64, until: Time) -> i64 {
        if self.until.load(Relaxed) != until.as_nanos() {
            self.until.store(until.as_nanos(), SeqCst);
        }
        self.batches
            .get_or_insert(AtomicI64::default)
            .0
            .value
            .swap(permits, SeqCst)
            .max(0)
    }

    /// Takes back what is left of every batch. The caller must hold the lock.
    pub(super) fn reclaim(&self) -> i64 {
        if self.until.load(Relaxed) == 0 {
            return 0;
        }
        self.until.store(0, SeqCst);
        self.batches
            .sum(&|batch| batch.swap(0, SeqCst).max(0) as u64)
            .cast_signed()
    }
}
