//! Acts on the event with which each job ends.

use std::borrow::Borrow;
use std::time::Duration;

use fusebox::breaker::Permit;
use fusebox::{Backoff, Breaker, Outcome, Pattern};

use super::Engine;
use crate::source::Done;
use crate::subscriber::attempt::{Attempt, FailedAttempt, Key};
use crate::subscriber::gate::{self, Phase};
use crate::subscriber::jobs::{DeadLetter, Event};
use crate::subscriber::runner::{AttemptResult, MAX_ATTEMPT_TIME, TIME_LIMIT, timed_out};
use crate::subscriber::unacked::State;
use crate::{Failure, Handler, Source};

/// The wait between attempts to reach a broker.
const BACKOFF: Backoff =
    Backoff::exponential(Duration::from_millis(100), 2.0).max(Duration::from_secs(5));

impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    pub(super) fn act_on(&mut self, event: Event<'a>) {
        match event {
            Event::AttemptEnded(attempt, AttemptResult::Finished(permit, result)) => {
                self.finished(attempt, permit, result)
            }
            Event::AttemptEnded(attempt, AttemptResult::Refused) => {
                self.in_flight.attempts -= 1;
                self.schedule.put_back(attempt);
            }
            Event::Admitted(permit) => self.admitted(permit),
            Event::BreakerChanged(watch) => self.spawn(self.resources.watch_breaker(watch)),
            Event::Fetched(result) => self.fetched(result),
            Event::Settled(count) => self.in_flight.acks -= count,
            Event::DeadLettered(letter, result) => self.dead_lettered(letter, result),
            Event::Renewed => self.in_flight.renewal = false,
            Event::WatchEnded => {}
        }
    }

    fn admitted(&mut self, permit: Permit<&'a Breaker>) {
        self.in_flight.admission = false;
        if let Phase::Probing { held_from } = self.gate.phase
            && !self.is_stopping()
            && let Some(attempt) = self
                .schedule
                .next_probe(self.situation(), held_from <= self.now)
        {
            return self.start_attempt(attempt, permit);
        }
        permit.release();
    }

    /// Counts each attempt that has just passed its time limit as a failure. It goes on running.
    pub(super) fn take_overdue(&mut self) -> usize {
        let overdue = std::mem::take(&mut *self.resources.runner.overdue.lock());
        let count = overdue.len();
        for (attempt, permit) in overdue {
            let id = self.id(attempt.key);
            tracing::warn!(
                ?id,
                "not handled within {TIME_LIMIT:?}, which is a failure; waiting up to \
                 {MAX_ATTEMPT_TIME:?} in all. Declare a `timeLimiter` if jobs take this long"
            );
            self.in_flight.attempts -= 1;
            self.in_flight.overdue += 1;
            let counts = self
                .schedule
                .counts_against_breaker(attempt, permit.is_probe());
            // A message that hangs while others succeed must not crowd them out at each trial.
            self.in_flight
                .overdue_slots
                .extend(counts.then_some(attempt.key));
            self.record_failure(attempt.key, permit, &timed_out(TIME_LIMIT), counts);
        }
        count
    }

    fn finished(
        &mut self,
        attempt: Attempt,
        permit: Option<Permit<&Breaker>>,
        result: Result<(), Failure>,
    ) {
        if permit.is_some() {
            self.in_flight.attempts -= 1;
        } else {
            self.take_overdue();
            self.in_flight.overdue -= 1;
            self.in_flight.overdue_slots.remove(&attempt.key);
        }
        self.flow
            .attempted(self.schedule.settings.concurrency.get());
        match result {
            Ok(()) => self.succeeded(attempt, permit),
            Err(failure) => self.failed(attempt, permit, &failure),
        }
    }

    fn succeeded(&mut self, attempt: Attempt, permit: Option<Permit<&Breaker>>) {
        self.metrics.handled += 1;
        self.signals.succeeded(self.now);
        if let Some(permit) = permit {
            if permit.is_probe() {
                self.in_flight.overdue_slots.clear();
            } else {
                self.flow
                    .succeeded(self.schedule.settings.concurrency.get());
            }
            permit.record(Outcome::Success);
        }
        self.schedule.succeeded(attempt);
        self.start_ack(attempt.key);
    }

    fn failed(&mut self, attempt: Attempt, permit: Option<Permit<&Breaker>>, failure: &Failure) {
        let key = attempt.key;
        let envelope = self.unacked.get(key).map(|delivery| &delivery.envelope);
        let failed = FailedAttempt {
            attempt,
            failure,
            is_probe: permit.as_ref().is_some_and(Permit::is_probe),
            is_ordered: envelope.is_some_and(|envelope| envelope.group.is_some()),
            is_redelivery: envelope.is_some_and(|envelope| envelope.count > 1),
            longest_wait: self.gate.longest_wait(&self.resources.breaker),
        };
        let disposition = self.schedule.failed(failed, self.situation());
        match permit {
            Some(permit) => {
                self.record_failure(key, permit, failure, disposition.counts_against_breaker)
            }
            None => self.hold(key, failure, 0),
        }
        if disposition.is_dead_letter {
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
        let outcome = gate::outcome(&self.resources.breaker, error, is_exhausted);
        if let Some(outcome) = outcome.filter(|_| counts) {
            self.flow.failed();
            permit.record(outcome);
        } else {
            if was_held && permit.is_probe() {
                self.gate.probe_was_inconclusive(self.now);
            }
            permit.release();
        }
    }

    fn hold(&mut self, key: Key, failure: &Failure, new_failures: u32) {
        self.signals.failed(self.now, failure);
        let now = self.resources.breaker.clock().wall_time(self.now);
        if let Some(delivery) = self.unacked.set(key, State::Held) {
            self.monitor
                .shared
                .lock()
                .note_failure(key, delivery, failure, new_failures, now);
        }
    }

    fn fetched(&mut self, result: Done) {
        self.in_flight.fetch = false;
        if let Err(error) = result {
            self.fetch_failures = self.fetch_failures.saturating_add(1);
            let wait = BACKOFF.wait(self.fetch_failures);
            self.signals.fetch_error = error.to_string();
            tracing::warn!(
                error = self.signals.fetch_error,
                "cannot fetch; trying again in {wait:?}"
            );
            self.fetch_at = self.resources.breaker.clock().now() + wait;
        }
    }

    fn dead_lettered(&mut self, mut letter: DeadLetter, result: Done) {
        self.in_flight.dead_letters -= 1;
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
        self.signals.unstored.insert(letter.key);
        self.signals.dead_letter_error = error;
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
