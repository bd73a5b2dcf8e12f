//! What the breaker allows, and what it is told.

use std::time::Duration;

use fusebox::breaker::State;
use fusebox::clock::Time;
use fusebox::{Breaker, ErrorType, Outcome, Pattern};

/// How long a probe waits for a new message, before a held one goes.
const NEW_MESSAGE_WAIT: Duration = Duration::from_millis(100);

/// The same after each redelivery that is fetched past, which may take a few round trips.
const SEARCH_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Flowing,
    Paused { until: Time },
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

    pub(super) fn look(&mut self, breaker: &Breaker, now: Time) {
        let status = (breaker.state() != State::Closed).then(|| breaker.status());
        self.phase = match status.map(|it| (it.state, it.since, it.probe_at.unwrap_or(Time::NEVER)))
        {
            Some((State::ForcedOpen, ..)) => Phase::Paused { until: Time::NEVER },
            Some((State::Open, since, until)) if now < until => {
                self.trip_timeout = until - since;
                Phase::Paused { until }
            }
            Some((State::Open | State::HalfOpen, ..)) => match self.phase {
                probing @ Phase::Probing { .. } => probing,
                _ => Phase::Probing {
                    held_from: now + NEW_MESSAGE_WAIT.min(self.trip_timeout / 4),
                },
            },
            _ => Phase::Flowing,
        };
    }

    /// The longest that a held message waits between attempts.
    pub(super) fn longest_wait(&self, breaker: &Breaker) -> Duration {
        self.trip_timeout
            .max(breaker.open_waits().max.unwrap_or_default())
    }

    /// A redelivery has been set aside, so a new message may be close behind.
    pub(super) fn wait_for_new_message(&mut self, now: Time) {
        if let Phase::Probing { held_from } = &mut self.phase {
            *held_from = (now + SEARCH_WAIT).max(*held_from);
        }
    }

    /// A probe failed, and the breaker was not told. The next must be a new message, or wait.
    pub(super) fn learnt_nothing(&mut self, now: Time) {
        if let Phase::Probing { held_from } = &mut self.phase {
            *held_from = now + self.trip_timeout;
        }
    }
}

/// What to record for a failure, if it counts. With no list, every error does: a wrong URL or an
/// expired token stops the queue as surely as a 500. One that does not count is no success either.
pub(super) fn outcome(breaker: &Breaker, error: &ErrorType, is_exhausted: bool) -> Option<Outcome> {
    let filter = breaker.settings().errors;
    let outcome = Outcome::from(error.clone());
    if filter.is_failure(&outcome) {
        return Some(outcome);
    }
    let is_listed = filter.record.is_empty() && filter.judge.is_none()
        || is_exhausted && filter.record.contains(&ErrorType::RETRY_EXHAUSTED);
    let is_ignored = filter.ignore.iter().any(|it| it.covers(error));
    (is_listed && !is_ignored).then_some(Outcome::Failure)
}
