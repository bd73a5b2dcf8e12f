//! What each thread counts on its own, and how the lock's holder collects it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use smol_str::SmolStr;

use super::Latency;
use super::metrics::ThreadHistogram;
use super::state_word::StateWord;
use crate::clock::Time;
use crate::error_filter::Classification;
use crate::per_thread::{PerThread, Slot};
use crate::sync::{AtomicU64, LocalCounter};

/// One thread's counts for one breaker. Only that thread writes to it.
#[derive(Debug)]
pub(super) struct ThreadCounters {
    /// The state word under which this thread may batch successes. It changes only under the lock,
    /// after a collection, so uncollected successes all belong to its generation.
    batching_word: AtomicU64,
    pub(super) successes: LocalCounter,
    pub(super) refusals: LocalCounter,
    latency: OnceLock<Box<[ThreadHistogram; 3]>>,
    /// The thread's own copy of the breaker's name, so that refusals do not share a long name's
    /// reference count.
    pub(super) name: SmolStr,
}

impl ThreadCounters {
    #[inline]
    pub(super) fn batching_word(&self) -> StateWord {
        StateWord(self.batching_word.load(Relaxed))
    }

    pub(super) fn allow_batching(&self, state_word: StateWord) {
        self.batching_word.store(state_word.0, Relaxed);
    }

    pub(super) fn record_latency(&self, classification: Classification, nanos: u64) {
        self.latency.get_or_init(Box::default)[classification as usize].record(nanos);
    }
}

/// Every thread's counters, as the lock's holder sees them.
#[derive(Debug, Default)]
pub(super) struct AllCounters(Vec<Entry>);

#[derive(Debug)]
struct Entry {
    slot: Arc<Slot<ThreadCounters>>,
    collected: u64,
}

impl AllCounters {
    /// Returns this thread's counters, and creates them on first use.
    pub(super) fn register<'a>(
        &mut self,
        threads: &'a PerThread<ThreadCounters>,
        name: &str,
    ) -> &'a ThreadCounters {
        let (slot, is_new) = threads.get_or_insert(|| ThreadCounters {
            batching_word: AtomicU64::new(StateWord::NONE.0),
            successes: LocalCounter::default(),
            refusals: LocalCounter::default(),
            latency: OnceLock::new(),
            name: name.into(),
        });
        if is_new {
            self.0.push(Entry {
                slot: slot.clone(),
                collected: 0,
            });
        }
        &slot.value
    }

    /// Collects the successes batched in `generation` since the last collection.
    #[inline]
    pub(super) fn collect(&mut self, generation: u64) -> u64 {
        let mut batched = 0;
        for Entry { slot, collected } in &mut self.0 {
            let counters = &slot.value;
            let new = counters.successes.get() - *collected;
            if new > 0 {
                *collected += new;
                batched += if counters.batching_word().generation() == generation {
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
        self.0.iter().map(|entry| entry.collected).sum()
    }

    pub(super) fn refusals(&self) -> u64 {
        self.iter().map(|counters| counters.refusals.get()).sum()
    }

    pub(super) fn latency(&self, now: Time) -> Box<Latency> {
        let mut latency = Box::<Latency>::default();
        for histograms in self.iter().filter_map(|counters| counters.latency.get()) {
            histograms[Classification::Success as usize].add_to(&mut latency.successes, now);
            histograms[Classification::Failure as usize].add_to(&mut latency.failures, now);
            histograms[Classification::Ignored as usize].add_to(&mut latency.ignored, now);
        }
        latency
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = &ThreadCounters> {
        self.0.iter().map(|entry| &*entry.slot.value)
    }
}
