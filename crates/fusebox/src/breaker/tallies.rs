//! What each thread counts on its own, and how the lock's holder collects it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use smol_str::SmolStr;

use super::Latency;
use super::metrics::HistogramTally;
use super::state_word::StateWord;
use crate::clock::Time;
use crate::error_filter::Judged;
use crate::per_thread::{PerThread, Slot};
use crate::sync::{AtomicU64, Tally};

/// One thread's counts for one breaker. Only that thread writes to it.
#[derive(Debug)]
pub(super) struct Tallies {
    /// The state word under which this thread may batch successes. It changes only under the lock,
    /// after a collection, so uncollected successes all belong to its generation.
    lease: AtomicU64,
    pub(super) successes: Tally,
    pub(super) refusals: Tally,
    latency: OnceLock<Box<[HistogramTally; 3]>>,
    /// The thread's own copy, so that refusals do not share a long name's reference count.
    pub(super) name: SmolStr,
}

impl Tallies {
    #[inline]
    pub(super) fn lease(&self) -> StateWord {
        StateWord(self.lease.load(Relaxed))
    }

    pub(super) fn grant_lease(&self, word: StateWord) {
        self.lease.store(word.0, Relaxed);
    }

    pub(super) fn record_latency(&self, judged: Judged, nanos: u64) {
        self.latency.get_or_init(Box::default)[judged as usize].record(nanos);
    }
}

/// Every thread's tallies, as the lock's holder sees them.
#[derive(Debug, Default)]
pub(super) struct Roster(Vec<Member>);

#[derive(Debug)]
struct Member {
    slot: Arc<Slot<Tallies>>,
    collected: u64,
}

impl Roster {
    /// This thread's tallies, made if it has none.
    pub(super) fn enrol<'a>(&mut self, threads: &'a PerThread<Tallies>, name: &str) -> &'a Tallies {
        let (slot, is_new) = threads.get_or_insert(|| Tallies {
            lease: AtomicU64::new(StateWord::NONE.0),
            successes: Tally::default(),
            refusals: Tally::default(),
            latency: OnceLock::new(),
            name: name.into(),
        });
        if is_new {
            self.0.push(Member {
                slot: slot.clone(),
                collected: 0,
            });
        }
        &slot.value
    }

    /// The successes batched in `generation` since the last collection.
    #[inline]
    pub(super) fn collect(&mut self, generation: u64) -> u64 {
        let mut batched = 0;
        for Member { slot, collected } in &mut self.0 {
            let tallies = &slot.value;
            let new = tallies.successes.get() - *collected;
            if new > 0 {
                *collected += new;
                batched += if tallies.lease().generation() == generation {
                    new
                } else {
                    0
                };
            }
        }
        batched
    }

    /// Every success that was ever batched, up to the last collection.
    pub(super) fn successes(&self) -> u64 {
        self.0.iter().map(|member| member.collected).sum()
    }

    pub(super) fn refusals(&self) -> u64 {
        self.iter().map(|tallies| tallies.refusals.get()).sum()
    }

    pub(super) fn latency(&self, now: Time) -> Box<Latency> {
        let mut latency = Box::<Latency>::default();
        for tallies in self.iter().filter_map(|tallies| tallies.latency.get()) {
            tallies[Judged::Success as usize].add_to(&mut latency.successes, now);
            tallies[Judged::Failure as usize].add_to(&mut latency.failures, now);
            tallies[Judged::Ignored as usize].add_to(&mut latency.ignored, now);
        }
        latency
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = &Tallies> {
        self.0.iter().map(|member| &*member.slot.value)
    }
}
