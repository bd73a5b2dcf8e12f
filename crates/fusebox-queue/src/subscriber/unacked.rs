//! Every message that the subscriber has, from its arrival until it is settled.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::attempt::Key;
use crate::Delivery;

#[derive(Debug)]
pub(super) struct Unacked<R> {
    entries: BTreeMap<Key, Entry<R>>,
    next_key: Key,
    /// The messages of each group, in order. Only the first is scheduled.
    groups: HashMap<String, VecDeque<Key>>,
    /// The keys up to `indexed`, by id. It is filled only when a redelivery needs it.
    ids: HashMap<String, Key>,
    indexed: Key,
    /// The messages in each [`State`].
    amounts: [Amount; 4],
    pub(super) ever_held: u64,
}

#[derive(Debug)]
struct Entry<R> {
    delivery: Arc<Delivery<R>>,
    state: State,
    size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The message is set aside, or an earlier message of its group is not settled.
    Blocked,
    Waiting,
    Started,
    /// The message has failed.
    Held,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub(super) count: usize,
    pub(super) bytes: usize,
}

impl<R> Unacked<R> {
    pub(super) fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            next_key: 0,
            groups: HashMap::new(),
            ids: HashMap::new(),
            indexed: 0,
            amounts: Default::default(),
            ever_held: 0,
        }
    }

    /// Returns the message's key, unless it must wait for an earlier one of its group.
    pub(super) fn add(&mut self, delivery: Delivery<R>) -> Option<Key> {
        self.next_key += 1;
        let key = self.next_key;
        let mut state = State::Waiting;
        if let Some(name) = &delivery.envelope.group {
            let group = self.groups.entry(name.clone()).or_default();
            if !group.is_empty() {
                state = State::Blocked;
            }
            group.push_back(key);
        }
        let size = delivery.message.size();
        self.amounts[state as usize].add(size);
        self.entries.insert(
            key,
            Entry {
                delivery: Arc::new(delivery),
                state,
                size,
            },
        );
        (state == State::Waiting).then_some(key)
    }

    /// Puts a redelivery in the place of the same message's earlier delivery, so that the message
    /// is not held or run twice. Returns any other delivery.
    pub(super) fn replace(&mut self, delivery: Delivery<R>) -> Option<Delivery<R>> {
        let unindexed = self.entries.range(self.indexed + 1..);
        self.ids
            .extend(unindexed.map(|(key, entry)| (entry.delivery.message.id.clone(), *key)));
        self.indexed = self.next_key;
        let key = self.ids.get(&delivery.message.id);
        let earlier = key
            .and_then(|key| self.entries.get_mut(key))
            .filter(|earlier| {
                earlier.delivery.message.body == delivery.message.body
                    && earlier.delivery.envelope.group == delivery.envelope.group
            });
        let Some(earlier) = earlier else {
            return Some(delivery);
        };
        earlier.delivery = Arc::new(delivery);
        None
    }

    pub(super) fn get(&self, key: Key) -> Option<&Arc<Delivery<R>>> {
        self.entries.get(&key).map(|entry| &entry.delivery)
    }

    pub(super) fn is_held(&self, key: Key) -> bool {
        self.entries
            .get(&key)
            .is_some_and(|entry| entry.state == State::Held)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (Key, &Arc<Delivery<R>>)> {
        self.entries
            .iter()
            .map(|(key, entry)| (*key, &entry.delivery))
    }

    pub(super) fn amount(&self, state: State) -> Amount {
        self.amounts[state as usize]
    }

    pub(super) fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    /// Changes a message's state. A held message stays held.
    pub(super) fn set(&mut self, key: Key, state: State) -> Option<&Arc<Delivery<R>>> {
        let entry = self.entries.get_mut(&key)?;
        if entry.state != State::Held {
            self.amounts[entry.state as usize].subtract(entry.size);
            self.amounts[state as usize].add(entry.size);
            self.ever_held += u64::from(matches!(state, State::Held | State::Blocked));
            entry.state = state;
        }
        Some(&entry.delivery)
    }

    /// Returns the delivery, and the key of the next message of its group, which may now start.
    pub(super) fn remove(&mut self, key: Key) -> Option<(Arc<Delivery<R>>, Option<Key>)> {
        let Entry {
            delivery,
            state,
            size,
        } = self.entries.remove(&key)?;
        self.amounts[state as usize].subtract(size);
        if key <= self.indexed {
            self.ids.remove(&delivery.message.id);
        }
        let next = delivery
            .envelope
            .group
            .as_ref()
            .and_then(|group| self.advance(group));
        Some((delivery, next))
    }

    fn advance(&mut self, name: &str) -> Option<Key> {
        let group = self.groups.get_mut(name)?;
        group.pop_front();
        let Some(next) = group.front().copied() else {
            self.groups.remove(name);
            return None;
        };
        self.set(next, State::Waiting);
        Some(next)
    }
}

impl Amount {
    fn add(&mut self, size: usize) {
        self.count += 1;
        self.bytes += size;
    }

    fn subtract(&mut self, size: usize) {
        self.count -= 1;
        self.bytes -= size;
    }
}
