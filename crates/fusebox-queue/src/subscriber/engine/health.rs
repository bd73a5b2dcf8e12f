//! Reports to the monitor: the counts, and whatever keeps work from being done.

use std::collections::BTreeSet;
use std::time::Duration;

use fusebox::clock::Time;
use fusebox::component::Health;

use super::Engine;
use super::starting::MAX_ACKS;
use crate::subscriber::attempt::Key;
use crate::subscriber::gate::Phase;
use crate::subscriber::monitor::Metrics;
use crate::subscriber::unacked::State;
use crate::{Failure, Handler, Source};

/// A consumer whose every attempt has failed for this long is stalled.
const STALL: Duration = Duration::from_secs(30);

/// A consumer that has handled a message within this time is still working.
const RECENT: Duration = Duration::from_secs(5);

/// A consumer that drains many bad messages becomes full again and again.
const FULL_WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// What the engine has seen that bears on its health.
#[derive(Default)]
pub(super) struct HealthSignals {
    pub(super) fetch_error: String,
    pub(super) dead_letter_error: String,
    /// The messages whose dead letters the broker has not taken.
    pub(super) unstored: BTreeSet<Key>,
    pub(super) obstacle: Option<String>,
    latest_success: Option<Time>,
    quiet_until: Time,
    /// The time of the first failure since the latest success, and the latest failure.
    failing: Option<(Time, Failure)>,
}

impl HealthSignals {
    pub(super) fn succeeded(&mut self, now: Time) {
        self.latest_success = Some(now);
        self.failing = None;
    }

    pub(super) fn failed(&mut self, now: Time, failure: &Failure) {
        let since = self.failing.as_ref().map_or(now, |(since, _)| *since);
        self.failing = Some((since, failure.clone()));
    }
}

impl<S: Source, H: Handler + Sync> Engine<'_, S, H> {
    pub(super) fn report(&mut self) {
        let held = self.unacked.amount(State::Held).count;
        let is_full = held > 0 && self.room() == 0;
        if is_full && !self.metrics.is_full && self.signals.quiet_until <= self.now {
            self.signals.quiet_until = self.now + FULL_WARNING_INTERVAL;
            tracing::warn!("{held} messages keep failing, so no more are fetched");
        }
        if held == 0 {
            self.signals.failing = None;
        }
        self.metrics = Metrics {
            held,
            running: self.in_flight.attempts + self.in_flight.overdue,
            is_full,
            is_disconnected: self.fetch_failures > 0,
            ..self.metrics
        };
        let problem = self
            .stall_reason()
            .map(|why| (Health::Down, why))
            .or_else(|| self.unstored());
        let mut shared = self.monitor.shared.lock();
        shared.metrics = self.metrics;
        shared.problem = problem;
        if let Some(change) = shared.change.take() {
            (self.schedule.settings, self.pipeline) = change;
        }
    }

    /// Returns why no work can be done, unless the only cause is the breaker.
    fn stall_reason(&self) -> Option<String> {
        let Metrics {
            held,
            is_full,
            is_disconnected,
            ..
        } = self.metrics;
        if is_disconnected {
            return Some(format!(
                "cannot fetch from its broker: {}",
                self.signals.fetch_error
            ));
        }
        if is_full {
            let cause = self
                .unstored()
                .map_or(String::new(), |(_, why)| format!("; {why}"));
            return Some(format!(
                "holds as many failing messages as it may ({held}), and fetches no more{cause}"
            ));
        }
        if self.gate.phase != Phase::Flowing {
            return self.signals.obstacle.clone();
        }
        if self.in_flight.acks >= MAX_ACKS {
            return Some("its broker does not take its acknowledgements".into());
        }
        if self.in_flight.overdue_slots.len() >= self.concurrency() {
            return Some("every running attempt is past its time limit".into());
        }
        let stall = self
            .signals
            .failing
            .as_ref()
            .filter(|(since, _)| self.now - *since >= STALL);
        match stall {
            Some((_, failure)) if self.schedule.suggests_outage() => Some(format!(
                "every attempt has failed for over {STALL:?}: {failure}"
            )),
            Some((_, failure)) if self.unacked.has_groups() => Some(format!(
                "a failing message blocks its partition or group: {failure}"
            )),
            _ => self.signals.obstacle.clone(),
        }
    }

    fn unstored(&self) -> Option<(Health, String)> {
        let count = Some(self.signals.unstored.len()).filter(|count| *count > 0)?;
        let is_working = self
            .signals
            .latest_success
            .is_some_and(|at| self.now - at < RECENT);
        let health = if is_working {
            Health::Degraded
        } else {
            Health::Down
        };
        Some((
            health,
            format!(
                "{count} dead letters wait: {}",
                self.signals.dead_letter_error
            ),
        ))
    }
}
