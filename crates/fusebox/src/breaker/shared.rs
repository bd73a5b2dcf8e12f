//! The paths that take no lock: admitting while closed, counting a quick success, and refusing.
//!
//! They read what the lock's holder last [published](super::locked). A reader may act on a word
//! that has just been replaced. That is harmless: its call was then concurrent with the change, and
//! its ticket and its thread's lease carry the old generation.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;
use smol_str::SmolStr;

use super::locked::{Core, Locked};
use super::raw_permit::RawPermit;
use super::refusal::Notice;
use super::state_word::StateWord;
use super::tallies::Tallies;
use super::{Refusal, Settings, State};
use crate::clock::Time;
use crate::error_filter::Judged;
use crate::per_thread::PerThread;
use crate::sync::{AtomicU64, Mutex};
use crate::{Clock, Outcome};

#[derive(Debug)]
pub(crate) struct Shared {
    pub(super) word: AtomicU64,
    /// Meaningful with [`StateWord::BATCH_EXPIRES`].
    pub(super) batch_until: AtomicU64,
    /// In nanoseconds.
    pub(super) slow_after: AtomicU64,
    /// Set while calls can be refused without the lock.
    pub(super) notice: AtomicCell<Option<Notice>>,
    pub(super) threads: PerThread<Tallies>,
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
                word: AtomicU64::new(StateWord::NONE.0),
                batch_until: AtomicU64::new(0),
                slow_after: AtomicU64::new(u64::MAX),
                notice: AtomicCell::new(None),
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
    pub(super) fn word(&self) -> StateWord {
        StateWord(self.word.load(Acquire))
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
        let word = self.word();
        (!word.has(StateWord::GUARDED)).then(|| RawPermit::new(word, &self.clock))
    }

    #[inline(never)]
    fn admit_guarded(&self) -> Result<RawPermit, Refusal> {
        if let Some(notice) = self.notice.load()
            && let Some(now) = self.clock.before(notice.until)
            && let Some(tallies) = self.threads.get()
        {
            tallies.refusals.add(1);
            return Err(notice.refusal(tallies.name.clone(), now));
        }
        self.admit_locked()
    }

    #[cold]
    fn admit_locked(&self) -> Result<RawPermit, Refusal> {
        self.update(|locked, now| {
            locked
                .admit(now)
                .map_err(|notice| locked.refuse(notice, now))
        })
    }

    pub(super) fn would_admit(&self) -> bool {
        if !self.word().has(StateWord::GUARDED) {
            return true;
        }
        self.notice
            .load()
            .is_none_or(|notice| self.clock.before(notice.until).is_none())
            && self.update(|locked, now| {
                let machine = &mut locked.core.machine;
                machine.probes.expire(now);
                let may_probe =
                    machine.probe_gate_is_open || machine.after_wait().0 == State::Closed;
                machine
                    .notice()
                    .is_none_or(|notice| notice.until <= now && may_probe)
            })
    }

    #[inline]
    pub(super) fn is_slow(&self, elapsed: Option<u64>) -> bool {
        elapsed.is_some_and(|nanos| nanos > self.slow_after.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn settle(&self, ticket: RawPermit, outcome: Outcome) {
        match outcome {
            Outcome::Success => self.succeed(ticket),
            other => self.settle_other(ticket, &other),
        }
    }

    #[inline(never)]
    fn settle_other(&self, ticket: RawPermit, outcome: &Outcome) {
        self.settle_locked(ticket.word(), Some(outcome), ticket.elapsed(&self.clock));
    }

    /// Settles a call that was dropped before it had a result.
    #[cold]
    pub(crate) fn cancel(&self, ticket: RawPermit) {
        let elapsed = ticket.elapsed(&self.clock);
        if self.is_slow(elapsed) {
            self.settle_locked(ticket.word(), None, elapsed);
        } else {
            self.release(ticket);
        }
    }

    /// Settles a call that was never made.
    #[inline]
    pub(crate) fn release(&self, ticket: RawPermit) {
        if ticket.is_probe() {
            self.update(|locked, _| locked.core.machine.release(ticket.word().generation()));
        }
    }

    #[inline(always)]
    fn succeed(&self, ticket: RawPermit) {
        let word = ticket.word();
        match self.leased_tallies(word) {
            Some(tallies) if !word.has(StateWord::TIMED | StateWord::BATCH_EXPIRES) => {
                tallies.successes.add(1);
            }
            tallies => self.succeed_by_the_clock(ticket, tallies),
        }
    }

    /// This thread's tallies, if it may batch a success that was admitted under `word`.
    #[inline]
    fn leased_tallies(&self, word: StateWord) -> Option<&Tallies> {
        self.threads
            .get()
            .filter(|tallies| tallies.lease() == word && self.word() == word)
    }

    /// Batches a success only if it is quick, and the rule's promise has not run out.
    #[inline(never)]
    fn succeed_by_the_clock(&self, ticket: RawPermit, tallies: Option<&Tallies>) {
        let word = ticket.word();
        let elapsed = ticket.elapsed(&self.clock);
        let in_time = || {
            self.clock
                .before(Time::from_nanos(self.batch_until.load(Relaxed)))
        };
        if let Some(tallies) = tallies
            && !self.is_slow(elapsed)
            && (!word.has(StateWord::BATCH_EXPIRES) || in_time().is_some())
        {
            if let Some(nanos) = elapsed.filter(|_| word.has(StateWord::LATENCY)) {
                tallies.record_latency(Judged::Success, nanos);
            }
            return tallies.successes.add(1);
        }
        self.settle_locked(word, Some(&Outcome::Success), elapsed);
    }

    /// With no outcome, the call was cancelled after it had become slow.
    #[inline(never)]
    fn settle_locked(&self, word: StateWord, outcome: Option<&Outcome>, elapsed: Option<u64>) {
        if word.is(State::Disabled) {
            return;
        }
        let generation = word.generation();
        if word.is(State::HalfOpen) {
            return self
                .update(|locked, now| locked.settle_probe(generation, outcome, elapsed, now));
        }
        // Read before the lock is taken, to hold it for less.
        let now = if word.has(StateWord::EXACT_TIME) {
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
