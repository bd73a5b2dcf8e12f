//! Publishing the locked state for the lock-free paths.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::Locked;
use crate::breaker::machine::Machine;
use crate::breaker::state_word::StateWord;
use crate::clock::{Time, nanos};

impl Locked<'_> {
    /// Makes the machine's state visible to the lock-free paths, unlocks, and wakes any waiters.
    ///
    /// Nothing is stored unless it changed, since a store costs every other core a cache miss.
    pub(in crate::breaker) fn publish(mut self) {
        let shared = self.shared;
        let state_word = self.state_word();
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
        let refusal_state = machine.refusal_state();
        let lock_free_refusal = refusal_state.filter(|_| !machine.settings.events.routine);
        if shared.refusal_state.load() != lock_free_refusal {
            shared.refusal_state.store(lock_free_refusal);
        }
        let previous = shared.state_word();
        if state_word.has(StateWord::TIMED) && !previous.has(StateWord::TIMED) {
            shared.clock.calibrate();
        }
        if previous != state_word {
            shared.state_word.store(state_word.0, Release);
        }

        let due = machine.scheduled().map(|(_, at)| at);
        if due != core.alarm.as_ref().map(|(at, _)| *at) {
            core.alarm = due.map(|at| (at, shared.clock.alarm(at, core.on_alarm.clone())));
        }
        let changed = core.machine.probes.take_all_finished()
            || previous.generation() != state_word.generation()
            || core.refusal_state != refusal_state;
        core.refusal_state = refusal_state;
        drop(self);
        if changed {
            shared.changed.notify(usize::MAX);
        }
    }

    pub(super) fn state_word(&self) -> StateWord {
        self.state_word_of(self.core.machine.generation)
    }

    pub(super) fn state_word_of(&self, generation: u64) -> StateWord {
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
            .with(
                StateWord::MAY_COUNT_REFUSALS,
                settings.errors.may_count_refusals(),
            )
    }
}
