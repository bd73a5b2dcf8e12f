//! Follows the breaker's state, and classifies failures for it.

use std::time::Duration;

use fusebox::breaker::State;
use fusebox::clock::Time;
use fusebox::{Breaker, ErrorType, Outcome, Pattern};

/// How long a probe waits for a new message, before a held one goes.
const NEW_MESSAGE_WAIT: Duration = Duration::from_millis(100);

/// How long a probe waits for a new message after each redelivery that is fetched past. The next
/// fetch may take a few round trips.
const SEARCH_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The breaker admits every call.
    Flowing,
    /// The breaker is open, so nothing is fetched or started.
    Paused { until: Time },
    /// One message runs at a time. Before `held_from`, a probe waits for a new message.
    Probing { held_from: Time },
}

#[derive(Debug)]
pub(super) struct Gate {
    pub(super) phase: Phase,
    /// How long the breaker last stayed open, or will at first.
    trip_timeout: Duration,
}

impl Gate {
    pub(super) fn new(breaker: &Breaker) -> Self {
        Self {
            phase: Phase::Flowing,
            trip_timeout: breaker.open_waits().base,
        }
    }

    pub(super) fn update(&mut self, breaker: &Breaker, now: Time) {
        if breaker.state() == State::Closed {
            self.phase = Phase::Flowing;
            return;
        }
        let status = breaker.status();
        let until = status.probe_at.unwrap_or(Time::NEVER);
        self.phase = match status.state {
            State::ForcedOpen => Phase::Paused { until: Time::NEVER },
            State::Open if now < until => {
                self.trip_timeout = until - status.since;
                Phase::Paused { until }
            }
            State::Open | State::HalfOpen => match self.phase {
                probing @ Phase::Probing { .. } => probing,
                Phase::Flowing | Phase::Paused { .. } => Phase::Probing {
                    held_from: now + NEW_MESSAGE_WAIT.min(self.trip_timeout / 4),
                },
            },
            State::Closed | State::Disabled | State::MetricsOnly => Phase::Flowing,
        };
    }

    /// Returns the longest that a held message waits between attempts.
    pub(super) fn longest_wait(&self, breaker: &Breaker) -> Duration {
        self.trip_timeout
            .max(breaker.open_waits().max.unwrap_or_default())
    }

    /// Puts off probing with a held message, since a new one may be close behind a redelivery.
    pub(super) fn wait_for_new_message(&mut self, now: Time) {
        if let Phase::Probing { held_from } = &mut self.phase {
            *held_from = (now + SEARCH_WAIT).max(*held_from);
        }
    }

    /// Notes a failed probe that the breaker was not told of. The next probe must be a new message,
    /// or wait for an open period.
    pub(super) fn probe_was_inconclusive(&mut self, now: Time) {
        if let Phase::Probing { held_from } = &mut self.phase {
            *held_from = now + self.trip_timeout;
        }
    }
}

/// Returns the outcome to record for a failure, if it counts. If the breaker lists no errors, every
/// error counts: a wrong URL or an expired token stops the queue as surely as a 500. An error that
/// does not count is no success either.
pub(super) fn outcome(breaker: &Breaker, error: &ErrorType, is_exhausted: bool) -> Option<Outcome> {
    let filter = breaker.settings().errors;
    let outcome = Outcome::from(error.clone());
    if filter.is_failure(&outcome) {
        return Some(outcome);
    }
    let is_listed = filter.record.is_empty() && filter.judge.is_none()
        || is_exhausted && filter.record.contains(&ErrorType::RETRY_EXHAUSTED);
    let is_ignored = filter.ignore.iter().any(|ignored| ignored.covers(error));
    (is_listed && !is_ignored).then_some(Outcome::Failure)
}
