//! Recording a call's result under the lock.

use std::time::Duration;

use super::{Core, Locked};
use crate::Outcome;
use crate::breaker::state_word::StateWord;
use crate::breaker::{Call, Cause, State, Trip};
use crate::clock::Time;
use crate::error_filter::Classification;
use crate::events::{CallReport, EventKind};

impl Locked<'_> {
    /// Settles a call that was admitted while closed or metrics-only. This is the path of every
    /// failure in normal running, so it publishes only if something changed.
    #[inline]
    pub(in crate::breaker) fn settle(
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
            self.renew_batching();
        }
        if trip.is_some() || batch_until != self.core.machine.batch_until {
            self.publish();
        }
    }

    pub(in crate::breaker) fn settle_probe(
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

    /// Adds a result to the totals and the journal, and returns the call if the rule should see it.
    #[inline]
    fn count(
        &mut self,
        generation: u64,
        outcome: Option<&Outcome>,
        elapsed: Option<u64>,
        at: Time,
    ) -> Option<Call> {
        let classification =
            outcome.map(|outcome| self.core.machine.settings.errors.classify(outcome));
        if classification == Some(Classification::Ignored)
            && outcome.is_some_and(Outcome::is_refusal)
        {
            return None;
        }
        if let Some((classification, nanos)) = classification.zip(elapsed)
            && self.core.machine.settings.latency
        {
            self.counters().record_latency(classification, nanos);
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
        match classification {
            Some(Classification::Success) => {
                totals.successes += 1;
                journal.write(at, EventKind::Success(report));
            }
            Some(Classification::Failure) => {
                totals.failures += 1;
                journal.write(at, EventKind::Failure(report));
            }
            Some(Classification::Ignored) => {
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
            failed: classification == Some(Classification::Failure),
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
            self.core.reported = [&*self.core.reported, &[trip.criterion]].concat().into();
        } else {
            self.enter((State::Open, Cause::Tripped(trip)), now);
        }
    }

    fn renew_batching(&mut self) {
        let state_word = self.state_word();
        if state_word.has(StateWord::BATCHED) {
            self.counters().allow_batching(state_word);
        }
    }
}
