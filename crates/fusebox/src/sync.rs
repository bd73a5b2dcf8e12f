//! The primitives that the lock-free protocols are written against.
//!
//! This crate's own unit tests are loom models, so they get loom's primitives. Everything else,
//! the tests under `tests/` included, gets the real ones.

#[cfg(test)]
pub(crate) use model::{AtomicU64, Mutex, MutexGuard, fence};
#[cfg(not(test))]
pub(crate) use {
    parking_lot::{Mutex, MutexGuard},
    std::sync::atomic::{AtomicU64, fence},
};

use std::sync::atomic::Ordering::Relaxed;

/// A count that one thread at a time adds to and any thread reads, so adding needs no bus lock.
#[derive(Debug, Default)]
pub(crate) struct LocalCounter(AtomicU64);

impl LocalCounter {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[cfg(test)]
mod model {
    pub(crate) use loom::sync::MutexGuard;
    pub(crate) use loom::sync::atomic::{AtomicU64, fence};

    #[derive(Debug, Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}
