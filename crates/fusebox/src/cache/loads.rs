//! The loads in progress, so that simultaneous misses of a key share one.

use std::any::Any;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use async_lock::OnceCell;
use parking_lot::Mutex;

/// A load's result. If its loader is cancelled or panics, the next waiter loads in its place.
pub(super) type LoadResult<V> = OnceCell<Result<V, Arc<dyn Any + Send + Sync>>>;

/// The loads in flight, by key. There are never more keys than callers waiting.
pub(super) struct Loads<K, V>(Mutex<HashMap<K, Arc<LoadResult<V>>>>);

/// One caller's interest in a load.
pub(super) struct Waiter<'a, K: Eq + Hash, V> {
    loads: &'a Loads<K, V>,
    key: &'a K,
    pub(super) result: Arc<LoadResult<V>>,
}

impl<K: Clone + Eq + Hash, V> Loads<K, V> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn join<'a>(&'a self, key: &'a K) -> Waiter<'a, K, V> {
        let result = self.0.lock().entry(key.clone()).or_default().clone();
        Waiter {
            loads: self,
            key,
            result,
        }
    }

    /// Runs `forget`, and keeps any load in progress from storing what it read before that.
    pub(super) fn cancel(&self, key: &K, forget: impl FnOnce()) {
        let mut loads = self.0.lock();
        loads.remove(key);
        forget();
    }
}

impl<K: Eq + Hash, V> Waiter<'_, K, V> {
    /// Ends the load, and runs `store` first unless the load was cancelled.
    pub(super) fn finish(&self, store: impl FnOnce()) {
        let mut loads = self.loads.0.lock();
        if loads
            .get(self.key)
            .is_some_and(|result| Arc::ptr_eq(result, &self.result))
        {
            store();
            loads.remove(self.key);
        }
    }
}

impl<K: Eq + Hash, V> Drop for Waiter<'_, K, V> {
    fn drop(&mut self) {
        // The last waiter to leave removes the key. Each drops its reference under the lock, so
        // that exactly one is last.
        let mut loads = self.loads.0.lock();
        drop(std::mem::take(&mut self.result));
        if loads
            .get(self.key)
            .is_some_and(|result| Arc::strong_count(result) == 1)
        {
            loads.remove(self.key);
        }
    }
}
