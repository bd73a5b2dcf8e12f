//! What happens under the breaker's lock: driving the machine, counting, reporting, and publishing
//! the result for the [lock-free paths](super::shared).

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::task::Waker;
use std::time::Duration;

use smol_str::SmolStr;

use super::machine::{Change, Machine};
use super::raw_permit::RawPermit;
use super::refusal::Notice;
use super::shared::Shared;
use super::state_word::StateWord;
use super::tallies::{Roster, Tallies};
use super::{Call, Cause, Criterion, Metrics, Refusal, Settings, State, Totals, Transition, Trip};
use crate::clock::{Alarm, Time, nanos};
use crate::error_filter::Judged;
use crate::events::{CallReport, EventKind, Journal};
use crate::sync::MutexGuard;
use crate::{Outcome, PatternKind};

/// What a failure writes comes first, to share the lock's cache line.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Core {
    /// Without what the threads count on their own.
    totals: Totals,
    pub(super) journal: Journal,
    pub(super) machine: Machine,
    roster: Roster,
    refusals_before_window: u64,
    /// The limits reported in this stay in the metrics-only state.
    reported: Vec<&'static Criterion>,
    notice: Option<Notice>,
    alarm: Option<(Time, Alarm)>,
    on_alarm: Waker,
}

impl Core {
    pub(super) fn new(name: SmolStr, settings: Settings, now: Time, on_alarm: Waker) -> Self {
        Self {
            journal: Journal::new(PatternKind::Breaker, name, settings.events),
            machine: Machine::new(settings, now, fastrand::u64(..)),
            roster: Roster::default(),
            totals: Totals::default(),
            refusals_before_window: 0,
            reported: Vec::new(),
            notice: None,
            alarm: None,
            on_alarm,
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
        let batched = core.roster.collect(core.machine.generation);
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
        core.reported.clear();
        if transition.to != State::Open {
            core.refusals_before_window = core.roster.refusals();
        }
        if transition.from != transition.to {
            // A subscriber may act on the event before the new state is published.
            if transition.from == State::Closed {
                self.shared
                    .word
                    .store(self.shared.word().leaving_for(transition.to).0, Release);
            }
            core.journal.write(at, EventKind::Transition(transition));
        }
    }

    pub(super) fn admit(&mut self, now: Time) -> Result<RawPermit, Notice> {
        if let Some(change) = self.core.machine.on_arrival(now) {
            self.enter(change, now);
        }
        let generation = self.core.machine.admit(now)?;
        Ok(RawPermit::new(self.word_of(generation), &self.shared.clock))
    }

    pub(super) fn refuse(&mut self, notice: Notice, now: Time) -> Refusal {
        self.tallies().refusals.add(1);
        self.core.journal.write(now, EventKind::Refused);
        notice.refusal(self.shared.name.clone(), now)
    }

    /// Settles a call that was admitted while closed or metrics-only. This is the path of every
    /// failure in normal running, so it publishes only if something changed.
    #[inline]
    pub(super) fn settle(
        mut self,
        generation: u64,
        outcome: Option<&Outcome>,
        elapsed: Option<u64>,
        now: Time,
    ) {
        let Some(call) = self.count(generation, outcome, elapsed, now) else {
            return;
        };
        let batch_until = self.core.machine.batch_until;
        let trip = self.core.machine.record(call);
        if let Some(trip) = trip {
            self.trip(trip);
        }
        if !call.failed {
            self.renew_lease();
        }
        if trip.is_some() || batch_until != self.core.machine.batch_until {
            self.publish();
        }
    }

    pub(super) fn settle_probe(
        &mut self,
        generation: u64,
        outcome: Option<&Outcome>,
        elapsed: Option<u64>,
        now: Time,
    ) {
        let Some(call) = self.count(generation, outcome, elapsed, now) else {
            return self.core.machine.release(generation);
        };
        if let Some(change) = self.core.machine.record_probe(generation, call) {
            self.enter(change, now);
        }
    }

    /// Puts a result in the totals and the journal, and returns what the rule should see of it.
    #[inline]
    fn count(
        &mut self,
        generation: u64,
        outcome: Option<&Outcome>,
        elapsed: Option<u64>,
        at: Time,
    ) -> Option<Call> {
        let judged = outcome.map(|it| self.core.machine.settings.errors.judge(it));
        if judged == Some(Judged::Ignored) && outcome.is_some_and(Outcome::is_refusal) {
            return None;
        }
        if let Some((judged, nanos)) = judged.zip(elapsed)
            && self.core.machine.settings.latency
        {
            self.tallies().record_latency(judged, nanos);
        }
        let Core {
            machine,
            totals,
            journal,
            ..
        } = &mut *self.core;
        let error = outcome.and_then(Outcome::error_type).cloned();
        let report = CallReport {
            elapsed: elapsed.map(Duration::from_nanos),
            error,
        };
        match judged {
            Some(Judged::Success) => {
                totals.successes += 1;
                journal.write(at, EventKind::Success(report));
            }
            Some(Judged::Failure) => {
                totals.failures += 1;
                journal.write(at, EventKind::Failure(report));
            }
            Some(Judged::Ignored) => {
                totals.ignored += 1;
                journal.write(at, EventKind::Ignored(report));
                return None;
            }
            None => {}
        }
        let slow = self.shared.is_slow(elapsed);
        totals.slow += u64::from(slow);
        machine.is_current(generation).then_some(Call {
            at,
            failed: judged == Some(Judged::Failure),
            slow,
            nanos: elapsed.unwrap_or(0),
        })
    }

    #[cold]
    fn trip(&mut self, trip: Trip) {
        if self.core.reported.contains(&trip.criterion) {
            return;
        }
        let now = self.shared.clock.now();
        self.core.journal.write(now, EventKind::LimitReached(trip));
        if self.core.machine.status.state == State::MetricsOnly {
            self.core.reported.push(trip.criterion);
        } else {
            self.enter((State::Open, Cause::Tripped(trip)), now);
        }
    }

    fn renew_lease(&mut self) {
        let word = self.word();
        if word.has(StateWord::BATCHED) {
            self.tallies().grant_lease(word);
        }
    }

    pub(super) fn metrics(&self, now: Time) -> Metrics {
        let Core {
            machine,
            roster,
            totals,
            refusals_before_window,
            ..
        } = &*self.core;
        let refusals = roster.refusals();
        Metrics {
            status: machine.status,
            opened_because: machine
                .status
                .state
                .may_refuse()
                .then_some(machine.opened_because),
            window: machine.window(now),
            probes_out: machine.probes.out_at(now),
            window_refusals: refusals - refusals_before_window,
            totals: Totals {
                successes: totals.successes + roster.successes(),
                refusals,
                ..*totals
            },
            latency: machine.settings.latency.then(|| roster.latency(now)),
        }
    }

    /// Makes the machine's state visible to the lock-free paths, unlocks, and wakes any waiters.
    ///
    /// Nothing is stored unless it changed, since a store costs every other core a cache miss.
    pub(super) fn publish(mut self) {
        let shared = self.shared;
        let word = self.word();
        let core = &mut *self.core;
        let machine = &core.machine;

        let slow_after = machine.needs.slow_after.map_or(u64::MAX, nanos);
        let batch_until = machine.batch_until.as_nanos();
        for (cell, value) in [
            (&shared.slow_after, slow_after),
            (&shared.batch_until, batch_until),
        ] {
            if cell.load(Relaxed) != value {
                cell.store(value, Relaxed);
            }
        }
        let notice = machine.notice();
        let lock_free_notice = notice.filter(|_| !machine.settings.events.routine);
        if shared.notice.load() != lock_free_notice {
            shared.notice.store(lock_free_notice);
        }
        let previous = shared.word();
        if word.has(StateWord::TIMED) && !previous.has(StateWord::TIMED) {
            shared.clock.calibrate();
        }
        if previous != word {
            shared.word.store(word.0, Release);
        }

        let due = machine.scheduled().map(|(_, at)| at);
        if due != core.alarm.as_ref().map(|(at, _)| *at) {
            core.alarm = due.map(|at| (at, shared.clock.alarm(at, core.on_alarm.clone())));
        }
        let changed = core.machine.probes.take_all_back()
            || previous.generation() != word.generation()
            || core.notice != notice;
        core.notice = notice;
        drop(self);
        if changed {
            shared.changed.notify(usize::MAX);
        }
    }

    fn word(&self) -> StateWord {
        self.word_of(self.core.machine.generation)
    }

    fn word_of(&self, generation: u64) -> StateWord {
        let Machine {
            status,
            batch_until,
            needs,
            settings,
            ..
        } = &self.core.machine;
        let batched = *batch_until != Time::ZERO && !settings.events.routine;
        StateWord::new(generation, status.state)
            .with(StateWord::GUARDED, status.state.may_refuse())
            .with(
                StateWord::TIMED,
                needs.slow_after.is_some() || settings.latency,
            )
            .with(StateWord::LATENCY, settings.latency)
            .with(StateWord::BATCHED, batched)
            .with(
                StateWord::BATCH_EXPIRES,
                batched && *batch_until != Time::NEVER,
            )
            .with(StateWord::EXACT_TIME, needs.exact_time)
            .with(StateWord::HEEDS_REFUSALS, settings.errors.heeds_refusals())
    }

    fn tallies(&mut self) -> &'a Tallies {
        self.core
            .roster
            .enrol(&self.shared.threads, &self.shared.name)
    }
}
