//! A keyed pattern's instances, and the choice of which to evict.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smol_str::SmolStr;

use super::PerKey;

/// How many spared members an eviction checks again before it takes one that is not at rest.
const RECHECKS: usize = 32;

/// Numbers the members in the order of their insertion. A number is never used twice.
pub(super) type Id = u64;

#[derive(Debug)]
pub(super) struct Members<P> {
    by_key: HashMap<SmolStr, Member<P>>,
    /// Lets a walk release the lock after each member, and resume where it left off.
    keys: BTreeMap<Id, SmolStr>,
    next_id: Id,
    /// The candidates for eviction, oldest first. Each member is here or in `spared`.
    ordinary: VecDeque<Id>,
    /// The members that an eviction passed over because they were not at rest.
    spared: VecDeque<Id>,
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
            keys: BTreeMap::new(),
            next_id: 0,
            ordinary: VecDeque::new(),
            spared: VecDeque::new(),
            evictions: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }

    /// Returns a range that holds the id of every present member, and of no future one.
    pub(super) fn ids(&self) -> Range<Id> {
        0..self.next_id
    }

    /// Returns the first member in `ids`, and moves `ids` past it. This is not a use of the member.
    pub(super) fn next_in(&self, ids: &mut Range<Id>) -> Option<(SmolStr, P)> {
        let (id, key) = self.keys.range(ids.clone()).next()?;
        ids.start = id + 1;
        Some((key.clone(), self.by_key.get(key)?.instance.clone()))
    }

    pub(super) fn get(&self, key: &str) -> Option<P> {
        let member = self.by_key.get(key)?;
        if !member.was_used.load(Relaxed) {
            member.was_used.store(true, Relaxed);
        }
        Some(member.instance.clone())
    }

    pub(super) fn insert(&mut self, key: SmolStr, instance: P) {
        self.ordinary.push_back(self.next_id);
        self.keys.insert(self.next_id, key.clone());
        self.next_id += 1;
        let was_used = AtomicBool::new(false);
        self.by_key.insert(key, Member { instance, was_used });
    }

    /// Evicts and returns one member, if there are more than `max`.
    pub(super) fn evict_above(&mut self, max: usize) -> Option<P> {
        if self.len() <= max {
            return None;
        }
        let victim = self.choose_victim()?;
        let member = self.by_key.remove(&self.keys.remove(&victim)?)?;
        self.evictions += 1;
        Some(member.instance)
    }

    fn member(&self, id: Id) -> Option<&Member<P>> {
        self.by_key.get(self.keys.get(&id)?)
    }

    /// Chooses the oldest member that is at rest and has not been used lately, or else the oldest.
    /// A member is passed over only once for each use, so this takes few steps on average.
    fn choose_victim(&mut self) -> Option<Id> {
        // One spared member is checked again each time, so that none is spared for ever.
        if let Some(id) = self.spared.pop_front() {
            self.ordinary.push_front(id);
        }
        while let Some(id) = self.ordinary.pop_front() {
            let member = self.member(id)?;
            if !member.instance.is_idle() {
                self.spared.push_back(id);
            } else if member.was_used.swap(false, Relaxed) {
                self.ordinary.push_back(id);
            } else {
                return Some(id);
            }
        }
        // Some spared members may have come to rest since they were checked.
        let is_idle = |id: &Id| {
            self.member(*id)
                .is_some_and(|member| member.instance.is_idle())
        };
        if let Some(index) = self.spared.iter().take(RECHECKS).position(is_idle) {
            return self.spared.remove(index);
        }
        // Among the spared members too, one in use outlasts one that was seen once.
        while let Some(id) = self.spared.pop_front() {
            if !self.member(id)?.was_used.swap(false, Relaxed) {
                return Some(id);
            }
            self.spared.push_back(id);
        }
        None
    }
}
