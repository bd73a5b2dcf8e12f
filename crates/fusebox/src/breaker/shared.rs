//! The paths that take no lock: admitting while closed, counting a quick success, and refusing.
//!
//! These paths read what the lock's holder last [published](super::locked). A reader may act on a
//! state word that has just been replaced. That is harmless: its call was then concurrent with the
//! change, and both its permit and its thread's batching word carry the old generation.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;
use smol_str::SmolStr;

use super::locked::{Core, Locked};
use super::raw_permit::RawPermit;
use super::refusal::RefusalState;
use super::state_word::StateWord;
use super::thread_counters::ThreadCounters;
use super::{Refusal, Settings, State};
use crate::clock::Time;
use crate::error_filter::Classification;
use crate::per_thread::PerThread;
use crate::sync::{AtomicU64, Mutex};
use crate::{Clock, Outcome};

#[derive(Debug)]
pub(crate) struct Shared {
    pub(super) state_word: AtomicU64,
    /// When batching ends, if [`StateWord::BATCH_EXPIRES`] is set.
    pub(super) batch_until: AtomicU64,
    /// The slow-call threshold, in nanoseconds.
    pub(super) slow_after: AtomicU64,
    /// The reason for refusing, set while calls can be refused without the lock.
    pub(super) refusal_state: AtomicCell<Option<RefusalState>>,
    pub(super) threads: PerThread<ThreadCounters>,
    pub(crate) clock: Clock,
    pub(super) name: SmolStr,
    /// Notified when the state changes or a refused call might now be admitted.
    pub(super) changed: event_listener::Event,
    pub(super) core: CachePadded<Mutex<Core>>,
}

impl Shared {
    pub(super) fn new(name: &str, settings: Settings, clock: Clock) -> Arc<Self> {
        let name = SmolStr::new(name);
        let shared = Arc::new_cyclic(|this| {
            let on_alarm = Waker::from(Arc::new(CatchUp(this.clone())));
            let core = Core::new(name.clone(), settings, clock.now(), on_alarm);
            Self {
                state_word: AtomicU64::new(StateWord::NONE.0),
                batch_until: AtomicU64::new(0),
                slow_after: AtomicU64::new(u64::MAX),
                refusal_state: AtomicCell::new(None),
                threads: PerThread::default(),
                clock,
                name,
                changed: event_listener::Event::new(),
                core: CachePadded::new(Mutex::new(core)),
            }
        });
        shared.update(|_, _| ());
        shared
    }

    #[inline]
    pub(super) fn state_word(&self) -> StateWord {
        StateWord(self.state_word.load(Acquire))
    }

    /// Runs `change` under the lock, at the current time, once any due transitions are made.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Locked<'_>, Time) -> T) -> T {
        let mut locked = Locked::new(self);
        let now = self.clock.now();
        locked.catch_up(now);
        let result = change(&mut locked, now);
        locked.publish();
        result
    }

    #[inline]
    pub(crate) fn admit(&self) -> Result<RawPermit, Refusal> {
        self.admit_unguarded()
            .map_or_else(|| self.admit_guarded(), Ok)
    }

    #[inline]
    pub(super) fn admit_unguarded(&self) -> Option<RawPermit> {
        let state_word = self.state_word();
        (!state_word.has(StateWord::GUARDED)).then(|| RawPermit::new(state_word, &self.clock))
    }

    #[inline(never)]
    fn admit_guarded(&self) -> Result<RawPermit, Refusal> {
        if let Some(refusal_state) = self.refusal_state.load()
            && let Some(now) = self.clock.before(refusal_state.until)
            && let Some(counters) = self.threads.get()
        {
            counters.refusals.add(1);
            return Err(refusal_state.refusal(counters.name.clone(), now));
        }
        self.admit_locked()
    }

    #[cold]
    fn admit_locked(&self) -> Result<RawPermit, Refusal> {
        self.update(|locked, now| {
            locked
                .admit(now)
                .map_err(|refusal_state| locked.refuse(refusal_state, now))
        })
    }

    pub(super) fn would_admit(&self) -> bool {
        if !self.state_word().has(StateWord::GUARDED) {
            return true;
        }
        self.refusal_state
            .load()
            .is_none_or(|refusal_state| self.clock.before(refusal_state.until).is_none())
            && self.update(|locked, now| {
                let machine = &mut locked.core.machine;
                machine.probes.expire(now);
                let may_probe =
                    machine.probe_gate_is_open || machine.after_wait().0 == State::Closed;
                machine
                    .refusal_state()
                    .is_none_or(|refusal_state| refusal_state.until <= now && may_probe)
            })
    }

    #[inline]
    pub(super) fn is_slow(&self, elapsed: Option<u64>) -> bool {
        elapsed.is_some_and(|nanos| nanos > self.slow_after.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn settle(&self, raw_permit: RawPermit, outcome: Outcome) {
        match outcome {
            Outcome::Success => self.succeed(raw_permit),
            other => self.settle_other(raw_permit, &other),
        }
    }

    #[inline(never)]
    fn settle_other(&self, raw_permit: RawPermit, outcome: &Outcome) {
        self.settle_locked(
            raw_permit.state_word(),
            Some(outcome),
            raw_permit.elapsed(&self.clock),
        );
    }

    /// Settles a call that was dropped before it had a result.
    #[cold]
    pub(crate) fn cancel(&self, raw_permit: RawPermit) {
        let elapsed = raw_permit.elapsed(&self.clock);
        if self.is_slow(elapsed) {
            self.settle_locked(raw_permit.state_word(), None, elapsed);
        } else {
            self.release(raw_permit);
        }
    }

    /// Settles a call that was never made.
    #[inline]
    pub(crate) fn release(&self, raw_permit: RawPermit) {
        if raw_permit.is_probe() {
            self.update(|locked, _| {
                locked
                    .core
                    .machine
                    .release(raw_permit.state_word().generation())
            });
        }
    }

    #[inline(always)]
    fn succeed(&self, raw_permit: RawPermit) {
        let state_word = raw_permit.state_word();
        match self.batching_counters(state_word) {
            Some(counters) if !state_word.has(StateWord::TIMED | StateWord::BATCH_EXPIRES) => {
                counters.successes.add(1);
            }
            counters => self.succeed_timed(raw_permit, counters),
        }
    }

    /// Returns this thread's counters, if it may batch a success that was admitted under
    /// `state_word`.
    #[inline]
    fn batching_counters(&self, state_word: StateWord) -> Option<&ThreadCounters> {
        self.threads.get().filter(|counters| {
            counters.batching_word() == state_word && self.state_word() == state_word
        })
    }

    /// Batches a success only if it is quick, and the rule's promise has not run out.
    #[inline(never)]
    fn succeed_timed(&self, raw_permit: RawPermit, counters: Option<&ThreadCounters>) {
        let state_word = raw_permit.state_word();
        let elapsed = raw_permit.elapsed(&self.clock);
        let in_time = || {
            self.clock
                .before(Time::from_nanos(self.batch_until.load(Relaxed)))
        };
        if let Some(counters) = counters
            && !self.is_slow(elapsed)
            && (!state_word.has(StateWord::BATCH_EXPIRES) || in_time().is_some())
        {
            if let Some(nanos) = elapsed.filter(|_| state_word.has(StateWord::LATENCY)) {
                counters.record_latency(Classification::Success, nanos);
            }
            return counters.successes.add(1);
        }
        self.settle_locked(state_word, Some(&Outcome::Success), elapsed);
    }

    /// Settles a call under the lock. With no outcome, the call was cancelled after it had become
    /// slow.
    #[inline(never)]
    fn settle_locked(
        &self,
        state_word: StateWord,
        outcome: Option<&Outcome>,
        elapsed: Option<u64>,
    ) {
        if state_word.is(State::Disabled) {
            return;
        }
        let generation = state_word.generation();
        if state_word.is(State::HalfOpen) {
            return self
                .update(|locked, now| locked.settle_probe(generation, outcome, elapsed, now));
        }
        // The clock is read before the lock is taken, so that the lock is held for less time.
        let now = if state_word.has(StateWord::EXACT_TIME) {
            self.clock.now()
        } else {
            self.clock.recent()
        };
        Locked::new(self).settle(generation, outcome, elapsed, now);
    }
}

/// Makes a breaker's timed transitions when its alarm goes off, so that their events come on time.
struct CatchUp(Weak<Shared>);

impl Wake for CatchUp {
    fn wake(self: Arc<Self>) {
        if let Some(shared) = self.0.upgrade() {
            shared.update(|_, _| ());
        }
    }
}
