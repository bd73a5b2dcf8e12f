use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crossbeam_utils::CachePadded;

use super::slot_cache::SlotCache;
use crate::sync::AtomicU64;

/// A bulkhead's limit, and the slots that are taken.
#[derive(Debug, Default)]
pub(super) struct Slots {
    /// The limit, the count and two flags. Everything but the count changes under the lock.
    packed: CachePadded<AtomicU64>,
    cache: SlotCache,
}

/// No thread has a cached slot, so the count is that of the calls in flight.
const EXACT: u64 = 1 << 31;
const LIMIT_SHIFT: u32 = 32;
/// Calls are queueing. The count is then exact.
const QUEUED: u64 = 1 << 63;

fn taken(packed: u64) -> u32 {
    (packed & !EXACT) as u32
}

fn limit(packed: u64) -> u32 {
    ((packed & !QUEUED) >> LIMIT_SHIFT) as u32
}

fn has_room(packed: u64) -> bool {
    packed & QUEUED == 0 && taken(packed) < limit(packed)
}

fn has_room_to_cache(packed: u64) -> bool {
    packed & (EXACT | QUEUED) == EXACT && taken(packed) < limit(packed) / 2
}

impl Slots {
    /// Takes a slot, unless none seems free or others are queueing for one.
    #[inline]
    pub(super) fn take(&self) -> bool {
        self.cache.take() || self.take_if(has_room)
    }

    /// Takes a slot for the first waiter in the queue.
    pub(super) fn take_for_queue(&self) -> bool {
        self.take_if(|packed| has_room(packed & !QUEUED))
    }

    #[inline]
    fn take_if(&self, is_allowed: impl Fn(u64) -> bool) -> bool {
        self.packed
            .fetch_update(AcqRel, Acquire, |packed| {
                is_allowed(packed).then(|| packed + 1)
            })
            .is_ok()
    }

    /// Returns the limit, if it is certain that no slot is free.
    #[inline]
    pub(super) fn full_at(&self) -> Option<u32> {
        let packed = self.packed.load(Acquire);
        (packed & EXACT != 0 && !has_room(packed)).then(|| limit(packed))
    }

    /// Frees a slot, and returns whether the lock's holder has anything to do about it.
    #[inline]
    pub(super) fn free(&self) -> bool {
        !self.cache.put() && {
            let packed = self.packed.fetch_sub(1, AcqRel) - 1;
            packed & QUEUED != 0 || has_room_to_cache(packed)
        }
    }
}

/// The caller of these methods must hold the bulkhead's lock.
impl Slots {
    /// Makes the count exact, until [`end_queue`](Self::end_queue).
    pub(super) fn reclaim_cached(&self) {
        if self.packed.load(Acquire) & EXACT == 0 {
            self.packed.fetch_add(EXACT - self.cache.reclaim(), AcqRel);
        }
    }

    pub(super) fn start_queue(&self) {
        self.packed.fetch_or(QUEUED, AcqRel);
    }

    /// Marks the queue as empty, and lets threads cache slots again if there is plenty of room.
    pub(super) fn end_queue(&self) {
        if has_room_to_cache(self.packed.fetch_and(!QUEUED, AcqRel) & !QUEUED) {
            self.packed.fetch_and(!EXACT, AcqRel);
            self.cache.enable();
        }
    }

    pub(super) fn set_limit(&self, new: u32) {
        self.reclaim_cached();
        let change = u64::from(limit(self.packed.load(Acquire)) ^ new);
        self.packed.fetch_xor(change << LIMIT_SHIFT, AcqRel);
    }

    pub(super) fn in_flight(&self) -> u32 {
        self.reclaim_cached();
        taken(self.packed.load(Acquire))
    }
}

#[cfg(test)]
mod loom_tests {
    use std::sync::Arc;

    use super::Slots;

    /// Two slots, one of which is taken, on a thread that may cache slots.
    fn with_one_call() -> Arc<Slots> {
        let slots = Arc::<Slots>::default();
        slots.set_limit(2);
        slots.end_queue();
        assert!(slots.take() && !slots.free() && slots.take());
        slots
    }

    #[test]
    fn a_slot_that_is_freed_as_a_queue_starts_reaches_the_queue() {
        loom::model(|| {
            let slots = with_one_call();
            assert!(slots.take());
            let waiter = loom::thread::spawn({
                let slots = slots.clone();
                move || {
                    slots.reclaim_cached();
                    slots.start_queue();
                    slots.take_for_queue()
                }
            });
            let must_serve = slots.free();
            assert!(waiter.join().unwrap() || must_serve && slots.take_for_queue());
            assert_eq!(slots.in_flight(), 2);
        });
    }

    #[test]
    fn a_cached_slot_goes_to_its_thread_or_to_another_but_not_to_both() {
        loom::model(|| {
            let slots = with_one_call();
            assert!(slots.take() && !slots.free());
            let other = loom::thread::spawn({
                let slots = slots.clone();
                move || {
                    slots.reclaim_cached();
                    slots.take()
                }
            });
            assert_ne!(slots.take(), other.join().unwrap());
            assert_eq!(slots.full_at(), Some(2));
        });
    }
}
