//! What follows from the end of a job.

use std::borrow::Borrow;
use std::time::Duration;

use fusebox::breaker::Permit;
use fusebox::{Backoff, Breaker, Outcome, Pattern};

use super::Engine;
use crate::source::Done;
use crate::subscriber::attempt::{Attempted, MAX_ATTEMPT_TIME, TIME_LIMIT, timed_out};
use crate::subscriber::gate::{self, Phase};
use crate::subscriber::held::{Failed, Key, Turn};
use crate::subscriber::jobs::{DeadLetter, Event};
use crate::subscriber::unacked::State;
use crate::{Failure, Handler, Source};

/// The wait between attempts to reach a broker.
const BACKOFF: Backoff =
    Backoff::exponential(Duration::from_millis(100), 2.0).max(Duration::from_secs(5));

impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    pub(super) fn act_on(&mut self, event: Event<'a>) {
        match event {
            Event::Attempted(turn, Attempted::Finished(permit, result)) => {
                self.finished(turn, permit, result)
            }
            Event::Attempted(turn, Attempted::Refused) => {
                self.busy.attempts -= 1;
                self.schedule.put_back(turn);
            }
            Event::Admitted(permit) => self.admitted(permit),
            Event::BreakerChanged(watch) => self.spawn(self.parts.watch_breaker(watch)),
            Event::Fetched(result) => self.fetched(result),
            Event::Settled(count) => self.busy.acks -= count,
            Event::DeadLettered(letter, result) => self.dead_lettered(letter, result),
            Event::Renewed => self.busy.renewal = false,
            Event::WatchEnded => {}
        }
    }

    fn admitted(&mut self, permit: Permit<&'a Breaker>) {
        self.busy.admission = false;
        if let Phase::Probing { held_from } = self.gate.phase
            && !self.is_stopping()
            && let Some(turn) = self
                .schedule
                .next_probe(self.situation(), held_from <= self.now)
        {
            return self.start_attempt(turn, permit);
        }
        permit.release();
    }

    /// Counts each attempt that has just passed its time limit as a failure. It goes on running.
    pub(super) fn take_overdue(&mut self) -> usize {
        let overdue = std::mem::take(&mut *self.parts.attempts.overdue.lock());
        let count = overdue.len();
        for (turn, permit) in overdue {
            let id = self.id(turn.key);
            tracing::warn!(
                ?id,
                "not handled within {TIME_LIMIT:?}, which is a failure; waiting up to \
                 {MAX_ATTEMPT_TIME:?} in all. Declare a `timeLimiter` if jobs take this long"
            );
            self.busy.attempts -= 1;
            self.busy.overdue += 1;
            let counts = self
                .schedule
                .counts_against_breaker(turn, permit.is_probe());
            // A message that hangs while others succeed must not crowd them out at each trial.
            self.busy.overdue_slots.extend(counts.then_some(turn.key));
            self.record_failure(turn.key, permit, &timed_out(TIME_LIMIT), counts);
        }
        count
    }

    fn finished(
        &mut self,
        turn: Turn,
        permit: Option<Permit<&Breaker>>,
        result: Result<(), Failure>,
    ) {
        if permit.is_some() {
            self.busy.attempts -= 1;
        } else {
            self.take_overdue();
            self.busy.overdue -= 1;
            self.busy.overdue_slots.remove(&turn.key);
        }
        self.pace
            .attempted(self.schedule.settings.concurrency.get());
        match result {
            Ok(()) => self.succeeded(turn, permit),
            Err(failure) => self.failed(turn, permit, &failure),
        }
    }

    fn succeeded(&mut self, turn: Turn, permit: Option<Permit<&Breaker>>) {
        self.metrics.handled += 1;
        self.signs.succeeded(self.now);
        if let Some(permit) = permit {
            if permit.is_probe() {
                self.busy.overdue_slots.clear();
            } else {
                self.pace
                    .succeeded(self.schedule.settings.concurrency.get());
            }
            permit.record(Outcome::Success);
        }
        self.schedule.succeeded(turn);
        self.start_ack(turn.key);
    }

    fn failed(&mut self, turn: Turn, permit: Option<Permit<&Breaker>>, failure: &Failure) {
        let key = turn.key;
        let envelope = self.unacked.get(key).map(|delivery| &delivery.envelope);
        let failed = Failed {
            turn,
            failure,
            is_probe: permit.as_ref().is_some_and(Permit::is_probe),
            is_ordered: envelope.is_some_and(|envelope| envelope.group.is_some()),
            is_redelivery: envelope.is_some_and(|envelope| envelope.count > 1),
            longest_wait: self.gate.longest_wait(&self.parts.breaker),
        };
        let fate = self.schedule.failed(failed, self.situation());
        match permit {
            Some(permit) => self.record_failure(key, permit, failure, fate.counts_against_breaker),
            None => self.hold(key, failure, 0),
        }
        if fate.is_dead_letter {
            self.start_dead_letter(DeadLetter {
                key,
                reason: failure.to_string(),
                failures: 0,
            });
        }
    }

    /// Holds the message, and tells the breaker if the failure `counts`.
    fn record_failure(
        &mut self,
        key: Key,
        permit: Permit<impl Borrow<Breaker>>,
        failure: &Failure,
        counts: bool,
    ) {
        let was_held = self.unacked.is_held(key);
        self.metrics.failures += 1;
        self.hold(key, failure, 1);
        let error = &failure.error_type;
        let is_exhausted =
            self.pipeline.may_retry() && self.pipeline.is_failure(&error.clone().into());
        let outcome = gate::outcome(&self.parts.breaker, error, is_exhausted);
        if let Some(outcome) = outcome.filter(|_| counts) {
            self.pace.failed();
            permit.record(outcome);
        } else {
            if was_held && permit.is_probe() {
                self.gate.learnt_nothing(self.now);
            }
            permit.release();
        }
    }

    fn hold(&mut self, key: Key, failure: &Failure, new_failures: u32) {
        self.signs.failed(self.now, failure);
        let now = self.parts.breaker.clock().wall_time(self.now);
        if let Some(delivery) = self.unacked.set(key, State::Held) {
            self.monitor
                .exchange
                .lock()
                .note_failure(key, delivery, failure, new_failures, now);
        }
    }

    fn fetched(&mut self, result: Done) {
        self.busy.fetch = false;
        if let Err(error) = result {
            self.fetch_failures = self.fetch_failures.saturating_add(1);
            let wait = BACKOFF.wait(self.fetch_failures);
            self.signs.fetch_error = error.to_string();
            tracing::warn!(
                error = self.signs.fetch_error,
                "cannot fetch; trying again in {wait:?}"
            );
            self.fetch_at = self.parts.breaker.clock().now() + wait;
        }
    }

    fn dead_lettered(&mut self, mut letter: DeadLetter, result: Done) {
        self.busy.dead_letters -= 1;
        let id = self.id(letter.key);
        let Err(error) = result else {
            tracing::warn!(?id, reason = letter.reason, "dead-lettered");
            self.metrics.dead_lettered += 1;
            return self.start_ack(letter.key);
        };
        let error = error.to_string();
        if letter.failures == 0 {
            tracing::warn!(
                ?id,
                error,
                "the dead letter failed; it is kept, and sent again"
            );
        }
        self.signs.unstored.insert(letter.key);
        self.signs.dead_letter_error = error;
        letter.failures = letter.failures.saturating_add(1);
        self.dead_letters.insert(
            (self.now + BACKOFF.wait(letter.failures), letter.key),
            letter,
        );
    }

    fn id(&self, key: Key) -> &str {
        self.unacked
            .get(key)
            .map_or("", |delivery| &delivery.message.id)
    }
}
