//! The loads in progress, so that simultaneous misses of a key share one.

use std::any::Any;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use async_lock::OnceCell;
use parking_lot::Mutex;

/// A load's result. If its loader is cancelled or panics, the next waiter loads in its place.
pub(super) type Landing<V> = OnceCell<Result<V, Arc<dyn Any + Send + Sync>>>;

/// It holds no more keys than there are callers waiting.
pub(super) struct Flights<K, V>(Mutex<HashMap<K, Arc<Landing<V>>>>);

/// One caller's part in a load.
pub(super) struct Seat<'a, K: Eq + Hash, V> {
    flights: &'a Flights<K, V>,
    key: &'a K,
    pub(super) landing: Arc<Landing<V>>,
}

impl<K: Clone + Eq + Hash, V> Flights<K, V> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn join<'a>(&'a self, key: &'a K) -> Seat<'a, K, V> {
        let landing = self.0.lock().entry(key.clone()).or_default().clone();
        Seat {
            flights: self,
            key,
            landing,
        }
    }

    /// Runs `forget`, and keeps any load in progress from storing what it read before that.
    pub(super) fn cancel(&self, key: &K, forget: impl FnOnce()) {
        let mut flights = self.0.lock();
        flights.remove(key);
        forget();
    }
}

impl<K: Eq + Hash, V> Seat<'_, K, V> {
    /// Ends the flight, running `store` first unless it was cancelled.
    pub(super) fn land(&self, store: impl FnOnce()) {
        let mut flights = self.flights.0.lock();
        if flights
            .get(self.key)
            .is_some_and(|it| Arc::ptr_eq(it, &self.landing))
        {
            store();
            flights.remove(self.key);
        }
    }
}

impl<K: Eq + Hash, V> Drop for Seat<'_, K, V> {
    fn drop(&mut self) {
        // The last to give up takes the key out. Each lets go under the lock, so that one is last.
        let mut flights = self.flights.0.lock();
        drop(std::mem::take(&mut self.landing));
        if flights
            .get(self.key)
            .is_some_and(|it| Arc::strong_count(it) == 1)
        {
            flights.remove(self.key);
        }
    }
}
