//! Every message that the subscriber has, from its arrival until the broker is told its end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::schedule::Key;
use crate::{Delivery, Settings};

#[derive(Debug)]
pub(super) struct Stock<R> {
    /// Each with whether it has failed.
    deliveries: BTreeMap<Key, (Arc<Delivery<R>>, bool)>,
    next_key: Key,
    pub(super) held: usize,
    held_bytes: usize,
    pub(super) ever_held: u64,
}

impl<R> Stock<R> {
    pub(super) fn new() -> Self {
        Self { deliveries: BTreeMap::new(), next_key: 0, held: 0, held_bytes: 0, ever_held: 0 }
    }

    pub(super) fn add(&mut self, delivery: Delivery<R>) -> Key {
        self.next_key += 1;
        self.deliveries.insert(self.next_key, (Arc::new(delivery), false));
        self.next_key
    }

    pub(super) fn get(&self, key: Key) -> Option<&Arc<Delivery<R>>> {
        self.deliveries.get(&key).map(|(delivery, _)| delivery)
    }

    pub(super) fn all(&self) -> Vec<Arc<Delivery<R>>> {
        self.deliveries.values().map(|(delivery, _)| delivery.clone()).collect()
    }

    pub(super) fn hold(&mut self, key: Key) {
        if let Some((delivery, is_held @ false)) = self.deliveries.get_mut(&key) {
            *is_held = true;
            self.held += 1;
            self.held_bytes += delivery.message.size();
            self.ever_held += 1;
        }
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<Arc<Delivery<R>>> {
        let (delivery, is_held) = self.deliveries.remove(&key)?;
        if is_held {
            self.held -= 1;
            self.held_bytes -= delivery.message.size();
        }
        Some(delivery)
    }

    /// How many more may be fetched, in case they all fail.
    pub(super) fn room(&self, settings: &Settings) -> usize {
        let has_bytes = self.held_bytes < settings.max_held_bytes.get();
        if has_bytes { settings.max_held.get().saturating_sub(self.held) } else { 0 }
    }
}
