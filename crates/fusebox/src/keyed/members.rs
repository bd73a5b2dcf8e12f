//! A keyed pattern's instances, and the choice of which to forget.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smol_str::SmolStr;

use super::PerKey;

const SECOND_LOOKS: usize = 32;

#[derive(Debug)]
pub(super) struct Members<P> {
    by_key: HashMap<SmolStr, Member<P>>,
    /// Each key is in one of these two queues, the oldest first.
    ordinary: VecDeque<SmolStr>,
    /// Those that were found to hold something worth keeping.
    spared: VecDeque<SmolStr>,
    pub(super) evictions: u64,
}

#[derive(Debug)]
struct Member<P> {
    instance: P,
    was_used: AtomicBool,
}

impl<P: PerKey> Members<P> {
    pub(super) fn new() -> Self {
        Self {
            by_key: HashMap::new(),
            ordinary: VecDeque::new(),
            spared: VecDeque::new(),
            evictions: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&SmolStr, &P)> {
        self.by_key
            .iter()
            .map(|(key, member)| (key, &member.instance))
    }

    pub(super) fn get(&self, key: &str) -> Option<P> {
        let member = self.by_key.get(key)?;
        if !member.was_used.load(Relaxed) {
            member.was_used.store(true, Relaxed);
        }
        Some(member.instance.clone())
    }

    pub(super) fn insert(&mut self, key: SmolStr, instance: P) {
        self.ordinary.push_back(key.clone());
        self.by_key.insert(
            key,
            Member {
                instance,
                was_used: false.into(),
            },
        );
    }

    pub(super) fn shrink_to(&mut self, most: usize) {
        while self.len() > most
            && let Some(key) = self.choose_victim()
        {
            self.by_key.remove(&key);
            self.evictions += 1;
        }
    }

    /// The oldest that is at rest and has not been used lately, or failing that, the oldest. A
    /// key is passed over only once for each use of it, so this takes constant time on average.
    fn choose_victim(&mut self) -> Option<SmolStr> {
        // One of the spared is looked at again each time, so that none is spared for ever.
        if let Some(key) = self.spared.pop_front() {
            self.ordinary.push_front(key);
        }
        while let Some(key) = self.ordinary.pop_front() {
            let member = self.by_key.get(&key)?;
            if !member.instance.is_at_rest() {
                self.spared.push_back(key);
            } else if member.was_used.swap(false, Relaxed) {
                self.ordinary.push_back(key);
            } else {
                return Some(key);
            }
        }
        // Some of the spared may have come to rest since they were looked at.
        let is_at_rest = |key: &SmolStr| {
            self.by_key
                .get(key)
                .is_some_and(|it| it.instance.is_at_rest())
        };
        if let Some(index) = self.spared.iter().take(SECOND_LOOKS).position(is_at_rest) {
            return self.spared.remove(index);
        }
        // Among the rest too, a key in use outlasts one that was seen once.
        while let Some(key) = self.spared.pop_front() {
            if !self.by_key.get(&key)?.was_used.swap(false, Relaxed) {
                return Some(key);
            }
            self.spared.push_back(key);
        }
        None
    }
}
