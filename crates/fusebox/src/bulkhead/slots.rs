use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::sync::AtomicU64;

/// A bulkhead's limit, its calls in flight, and whether any are queueing, in one word.
#[derive(Debug, Default)]
pub(super) struct Slots(AtomicU64);

const LIMIT_SHIFT: u32 = 32;
const QUEUED: u64 = 1 << 63;

fn in_flight(word: u64) -> u32 {
    word as u32
}

fn limit(word: u64) -> u32 {
    ((word & !QUEUED) >> LIMIT_SHIFT) as u32
}

impl Slots {
    /// Takes a slot, unless none is free or others are queueing for one.
    #[inline]
    pub(super) fn take(&self) -> bool {
        self.take_if(|word| word & QUEUED == 0)
    }

    /// Takes a slot on behalf of the head of the queue.
    pub(super) fn take_for_queue(&self) -> bool {
        self.take_if(|_| true)
    }

    #[inline]
    fn take_if(&self, is_allowed: impl Fn(u64) -> bool) -> bool {
        let take = |word| (is_allowed(word) && in_flight(word) < limit(word)).then(|| word + 1);
        self.0.fetch_update(AcqRel, Acquire, take).is_ok()
    }

    /// Frees a slot, and returns whether anyone is queueing for it.
    #[inline]
    pub(super) fn free(&self) -> bool {
        self.0.fetch_sub(1, AcqRel) & QUEUED != 0
    }

    pub(super) fn set_queued(&self, queued: bool) {
        if queued {
            self.0.fetch_or(QUEUED, AcqRel);
        } else {
            self.0.fetch_and(!QUEUED, AcqRel);
        }
    }

    pub(super) fn set_limit(&self, limit: u32) {
        let set = |word| {
            Some(word & QUEUED | u64::from(limit) << LIMIT_SHIFT | u64::from(in_flight(word)))
        };
        let _ = self.0.fetch_update(AcqRel, Acquire, set);
    }

    pub(super) fn in_flight(&self) -> u32 {
        in_flight(self.0.load(Acquire))
    }
}
