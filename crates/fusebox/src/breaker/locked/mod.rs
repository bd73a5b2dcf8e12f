//! What happens under the breaker's lock: driving the machine, counting, reporting, and publishing
//! the result for the [lock-free paths](super::shared).

mod publish;
mod settle;

use std::sync::atomic::Ordering::Release;
use std::task::Waker;

use smol_str::SmolStr;

use super::abandoned::LastAbandoned;
use super::machine::{Change, Machine};
use super::raw_permit::RawPermit;
use super::refusal::RefusalState;
use super::shared::Shared;
use super::thread_counters::{AllCounters, ThreadCounters};
use super::{Criterion, Metrics, Refusal, Settings, State, Totals, Transition};
use crate::PatternKind;
use crate::clock::{Alarm, Time};
use crate::events::{EventKind, Journal};
use crate::sync::MutexGuard;

/// The state behind the breaker's lock. The fields that a failure writes come first, to share the
/// lock's cache line.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Core {
    /// The totals, less what each thread counts on its own.
    totals: Totals,
    pub(super) journal: Journal,
    pub(super) machine: Machine,
    all_counters: AllCounters,
    refusals_before_window: u64,
    /// The limits that have been reported since the breaker entered the metrics-only state.
    reported: Box<[&'static Criterion]>,
    refusal_state: Option<RefusalState>,
    alarm: Option<(Time, Alarm)>,
    on_alarm: Waker,
    pub(super) last_abandoned: Option<Box<LastAbandoned>>,
}

impl Core {
    pub(super) fn new(name: SmolStr, settings: Settings, now: Time, on_alarm: Waker) -> Self {
        Self {
            journal: Journal::new(PatternKind::Breaker, name, settings.events),
            machine: Machine::new(settings, now, fastrand::u64(..)),
            all_counters: AllCounters::default(),
            totals: Totals::default(),
            refusals_before_window: 0,
            reported: Box::default(),
            refusal_state: None,
            alarm: None,
            on_alarm,
            last_abandoned: None,
        }
    }
}

pub(super) struct Locked<'a> {
    shared: &'a Shared,
    pub(super) core: MutexGuard<'a, Core>,
}

impl<'a> Locked<'a> {
    /// Takes the lock, and hands the rule the successes batched since it was last held.
    #[inline]
    pub(super) fn new(shared: &'a Shared) -> Self {
        let mut guard = shared.core.lock();
        let core = &mut *guard;
        let batched = core.all_counters.collect(core.machine.generation);
        if batched > 0 {
            core.machine.record_successes(batched);
        }
        Self {
            shared,
            core: guard,
        }
    }

    /// Makes the transitions that have fallen due, each at its own time.
    pub(super) fn catch_up(&mut self, now: Time) {
        while let Some((change, at)) = self.core.machine.scheduled().filter(|(_, at)| *at <= now) {
            self.enter(change, at);
        }
    }

    pub(super) fn enter(&mut self, change: Change, at: Time) {
        let transition = self.core.machine.enter(change, at);
        self.entered(transition, at);
    }

    pub(super) fn entered(&mut self, transition: Transition, at: Time) {
        let core = &mut *self.core;
        core.reported = Box::default();
        if transition.to != State::Open {
            core.refusals_before_window = core.all_counters.refusals();
        }
        if transition.from != transition.to {
            // A subscriber may act on the event before the new state is published.
            if transition.from == State::Closed {
                self.shared.state_word.store(
                    self.shared.state_word().leaving_for(transition.to).0,
                    Release,
                );
            }
            core.journal.write(at, EventKind::Transition(transition));
        }
    }

    pub(super) fn admit(&mut self, now: Time) -> Result<RawPermit, RefusalState> {
        if let Some(change) = self.core.machine.on_arrival(now) {
            self.enter(change, now);
        }
        let generation = self.core.machine.admit(now)?;
        Ok(RawPermit::new(
            self.state_word_of(generation),
            &self.shared.clock,
        ))
    }

    pub(super) fn refuse(&mut self, refusal_state: RefusalState, now: Time) -> Refusal {
        self.counters().refusals.add(1);
        self.core.journal.write(now, EventKind::Refused);
        refusal_state.refusal(self.shared.name.clone(), now)
    }

    pub(super) fn successes(&self) -> u64 {
        self.core.totals.successes + self.core.all_counters.successes()
    }

    pub(super) fn metrics(&self, now: Time) -> Metrics {
        let Core {
            machine,
            all_counters,
            totals,
            refusals_before_window,
            ..
        } = &*self.core;
        let refusals = all_counters.refusals();
        Metrics {
            status: machine.status,
            opened_because: machine
                .status
                .state
                .may_refuse()
                .then_some(machine.opened_because),
            window: machine.window(now),
            probes_out: machine.probes.in_flight_at(now),
            window_refusals: refusals - refusals_before_window,
            totals: Totals {
                successes: self.successes(),
                refusals,
                ..*totals
            },
            latency: machine.settings.latency.then(|| all_counters.latency(now)),
        }
    }

    fn counters(&mut self) -> &'a ThreadCounters {
        self.core
            .all_counters
            .register(&self.shared.threads, &self.shared.name)
    }
}
