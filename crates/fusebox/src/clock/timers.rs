use std::collections::BTreeMap;
use std::task::Waker;

use super::Time;

/// Wakers in the order of their deadlines. There is one entry for each live alarm.
#[derive(Debug, Default)]
pub(super) struct Timers {
    wakers: BTreeMap<Key, Waker>,
    issued: u64,
}

pub(super) type Key = (Time, u64);

impl Timers {
    pub(super) fn insert(&mut self, at: Time, waker: Waker) -> Key {
        self.issued += 1;
        let key = (at, self.issued);
        self.wakers.insert(key, waker);
        key
    }

    /// Removes a timer. Drop the returned waker outside the lock: it may own a task, and with it
    /// more alarms.
    #[must_use]
    pub(super) fn remove(&mut self, key: Key) -> Option<Waker> {
        self.wakers.remove(&key)
    }

    pub(super) fn earliest(&self) -> Time {
        self.wakers
            .first_key_value()
            .map_or(Time::NEVER, |((at, _), _)| *at)
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<(Time, Waker)> {
        let entry = self
            .wakers
            .first_entry()
            .filter(|entry| entry.key().0 <= now)?;
        Some((entry.key().0, entry.remove()))
    }
}
