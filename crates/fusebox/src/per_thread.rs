//! A value for each thread that uses an instance, and no memory for the threads that do not.

use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

pub(crate) use id::{claim as claim_thread_id, peek as peek_thread_id};

const FAN_OUT: usize = 8;

/// An insert-only trie keyed by thread id. Ids are reused, so it grows only with the number of
/// threads alive at once, and a new thread carries on the counts of one that ended.
#[derive(Debug)]
pub(crate) struct PerThread<T>([OnceLock<Arc<Slot<T>>>; FAN_OUT]);

/// One thread's value.
#[derive(Debug)]
pub(crate) struct Slot<T> {
    pub(crate) value: CachePadded<T>,
    owner: usize,
    others: OnceLock<Box<PerThread<T>>>,
}

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self([const { OnceLock::new() }; FAN_OUT])
    }
}

impl<T> PerThread<T> {
    /// The sum of one figure from each thread's value.
    pub(crate) fn sum(&self, figure: &impl Fn(&T) -> u64) -> u64 {
        let slots = self.0.iter().filter_map(OnceLock::get);
        slots
            .map(|slot| {
                figure(&slot.value) + slot.others.get().map_or(0, |others| others.sum(figure))
            })
            .sum()
    }

    /// This thread's value, if it has one.
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        let id = peek_thread_id();
        let mut level = self;
        let mut path = id;
        loop {
            let slot = level.0[path % FAN_OUT].get()?;
            if slot.owner == id {
                return Some(&slot.value);
            }
            level = slot.others.get()?;
            path /= FAN_OUT;
        }
    }

    /// Returns this thread's slot, and whether this call created it.
    ///
    /// Threads that are exiting share one slot, so write to the result only under a lock.
    pub(crate) fn get_or_insert(&self, make: impl Fn() -> T) -> (&Arc<Slot<T>>, bool) {
        let id = claim_thread_id();
        let mut level = self;
        let mut path = id;
        let mut is_new = false;
        loop {
            let slot = level.0[path % FAN_OUT].get_or_init(|| {
                is_new = true;
                Arc::new(Slot {
                    value: CachePadded::new(make()),
                    owner: id,
                    others: OnceLock::new(),
                })
            });
            if slot.owner == id {
                return (slot, is_new);
            }
            level = slot.others.get_or_init(Box::default);
            path /= FAN_OUT;
        }
    }
}

#[cfg(not(test))]
mod id {
    use std::cell::Cell;

    use parking_lot::Mutex;

    /// This id owns no slot, so a thread without an id always takes the slow path.
    const UNCLAIMED: usize = usize::MAX;
    const EXITING: usize = usize::MAX - 1;

    static POOL: Mutex<Pool> = Mutex::new(Pool {
        issued: 0,
        returned: Vec::new(),
    });

    thread_local! {
        // The id is separate from its guard, so that reading it needs no check for a destructor.
        static ID: Cell<usize> = const { Cell::new(UNCLAIMED) };
        static GUARD: IdGuard = IdGuard::take();
    }

    struct Pool {
        issued: usize,
        returned: Vec<usize>,
    }

    struct IdGuard(usize);

    impl IdGuard {
        fn take() -> Self {
            let mut pool = POOL.lock();
            let id = pool.returned.pop().unwrap_or(pool.issued);
            pool.issued = pool.issued.max(id + 1);
            ID.set(id);
            Self(id)
        }
    }

    impl Drop for IdGuard {
        fn drop(&mut self) {
            ID.set(UNCLAIMED);
            POOL.lock().returned.push(self.0);
        }
    }

    #[inline]
    pub(crate) fn peek() -> usize {
        ID.get()
    }

    #[inline]
    pub(crate) fn claim() -> usize {
        match peek() {
            UNCLAIMED => GUARD.try_with(|guard| guard.0).unwrap_or(EXITING),
            id => id,
        }
    }
}

/// Loom runs all of a model's threads on one real thread, so they need ids from loom.
#[cfg(test)]
mod id {
    use std::sync::atomic::{AtomicUsize, Ordering};

    pub(crate) use self::claim as peek;

    static ISSUED: AtomicUsize = AtomicUsize::new(0);

    loom::thread_local! {
        static ID: usize = ISSUED.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn claim() -> usize {
        ID.with(|id| *id)
    }
}
