//! What follows from the end of a job.

use std::time::Duration;

use fusebox::breaker::Permit;
use fusebox::{Backoff, Breaker, Outcome, Pattern};

use super::Engine;
use crate::source::Done;
use crate::subscriber::gate::{self, Phase};
use crate::subscriber::jobs::{DeadLetter, Event};
use crate::subscriber::schedule::Turn;
use crate::{Failure, Handler, Source};

/// Between attempts to reach a broker.
const BACKOFF: Backoff =
    Backoff::exponential(Duration::from_millis(100), 2.0).max(Duration::from_secs(5));

impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    pub(super) fn act_on(&mut self, event: Event<'a>) {
        match event {
            Event::Attempted(turn, permit, Ok(())) => self.succeeded(turn, permit),
            Event::Attempted(turn, permit, Err(failure)) => self.failed(turn, permit, &failure),
            Event::NotAttempted(turn) => {
                self.busy.attempts -= 1;
                self.schedule.put_back(turn);
            }
            Event::Admitted(permit) => self.admitted(permit),
            Event::BreakerChanged(watch) => self.spawn(self.parts.watch(watch)),
            Event::Fetched(result) => self.fetched(result),
            Event::Acknowledged => self.busy.acks -= 1,
            Event::DeadLettered(letter, result) => self.dead_lettered(letter, result),
            Event::Renewed => self.busy.renewal = false,
        }
    }

    fn admitted(&mut self, permit: Permit<&'a Breaker>) {
        self.busy.admission = false;
        if let Phase::Probing { held_from } = self.gate.phase
            && !self.is_stopping()
            && let Some(turn) = self.schedule.next_probe(held_from <= self.now)
        {
            return self.start_attempt(turn, permit);
        }
        permit.release();
    }

    fn succeeded(&mut self, turn: Turn, permit: Permit<&Breaker>) {
        self.busy.attempts -= 1;
        self.metrics.handled += 1;
        if !permit.is_probe() {
            self.pace.succeeded(self.schedule.settings.concurrency.get());
        }
        permit.record(Outcome::Success);
        self.schedule.succeeded(turn);
        self.start_ack(turn.key);
    }

    fn failed(&mut self, turn: Turn, permit: Permit<&Breaker>, failure: &Failure) {
        self.busy.attempts -= 1;
        self.metrics.failures += 1;
        self.stock.hold(turn.key);
        let was_held = self.schedule.is_held(turn.key);
        let fate =
            self.schedule.failed(turn, failure.blames_message, self.now, self.gate.trip_timeout);
        let error = &failure.error_type;
        let is_exhausted =
            self.pipeline.may_retry() && self.pipeline.is_failure(&error.clone().into());
        let outcome = gate::outcome(&self.parts.breaker, error, is_exhausted);
        if let Some(outcome) = outcome.filter(|_| fate.counts_against_breaker) {
            self.pace.failed();
            permit.record(outcome);
        } else {
            if was_held && permit.is_probe() {
                self.gate.learnt_nothing(self.now);
            }
            permit.release();
        }
        if fate.is_dead_letter {
            let reason = failure.to_string();
            self.start_dead_letter(DeadLetter { key: turn.key, reason, failures: 0 });
        }
    }

    fn fetched(&mut self, result: Done) {
        self.busy.fetch = false;
        if let Err(error) = result {
            self.fetch_failures = self.fetch_failures.saturating_add(1);
            let wait = BACKOFF.wait(self.fetch_failures);
            tracing::warn!(error = error.to_string(), "cannot fetch; trying again in {wait:?}");
            self.fetch_at = self.parts.breaker.clock().now() + wait;
        }
    }

    fn dead_lettered(&mut self, mut letter: DeadLetter, result: Done) {
        self.busy.dead_letters -= 1;
        let id = self.stock.get(letter.key).map(|it| it.message.id.as_str()).unwrap_or_default();
        if let Err(error) = result {
            letter.failures = letter.failures.saturating_add(1);
            tracing::warn!(
                ?id,
                error = error.to_string(),
                "the dead letter failed; the message is kept"
            );
            self.dead_letters
                .insert((self.now + BACKOFF.wait(letter.failures), letter.key), letter);
        } else {
            tracing::warn!(?id, reason = letter.reason, "dead-lettered");
            self.metrics.dead_lettered += 1;
            self.start_ack(letter.key);
        }
    }
}
