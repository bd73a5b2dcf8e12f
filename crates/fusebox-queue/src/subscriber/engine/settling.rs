//! Settles messages with the broker: acknowledgements, dead letters, renewals and void receipts.

use std::time::Duration;

use fusebox::clock::Time;

use super::Engine;
use crate::delivery::DeadLetterInfo;
use crate::subscriber::attempt::Key;
use crate::subscriber::gate::Phase;
use crate::subscriber::jobs::{DeadLetter, SharedDelivery};
use crate::subscriber::unacked::State;
use crate::{Delivery, DeliveryLimit, Handler, History, Source};

pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A fetch that has gone on for this long has reached its broker, though the queue may be empty.
const QUIET_FETCH: Duration = Duration::from_secs(15);

impl<S: Source, H: Handler + Sync> Engine<'_, S, H> {
    pub(super) fn next_renewal(&self) -> Option<Time> {
        let lease = self.resources.source.lease()?;
        Some(self.renewed_at + (lease / 3).max(Duration::from_millis(1)))
    }

    pub(super) fn settle(&mut self) {
        if !self.to_ack.is_empty() {
            let deliveries = std::mem::take(&mut self.to_ack);
            self.spawn(self.resources.ack_all(deliveries));
        }
        if self.in_flight.fetch && self.fetch_at + QUIET_FETCH <= self.now {
            self.fetch_failures = 0;
        }
        if self.swept_at + SWEEP_INTERVAL <= self.now {
            self.swept_at = self.now;
            self.sweep_lost();
            self.sweep_last_deliveries();

            self.signals.obstacle = self.resources.intake.obstacle();
        }
        if !self.in_flight.renewal && self.next_renewal().is_some_and(|at| at <= self.now) {
            self.renewed_at = self.now;
            self.in_flight.renewal = true;
            let all = self.unacked.all().map(|(_, delivery)| delivery.clone());
            let live = all.filter(|delivery| !self.resources.source.is_lost(&delivery.receipt));
            self.spawn(self.resources.renew(live.collect()));
        }
        while !self.is_stopping()
            && let Some(due) = self
                .dead_letters
                .first_entry()
                .filter(|entry| entry.key().0 <= self.now)
        {
            let letter = due.remove();
            self.start_dead_letter(letter);
        }
    }

    fn sweep_lost(&mut self) {
        let lost = self.schedule.take_waiting(|key| {
            self.unacked
                .get(key)
                .is_some_and(|delivery| self.resources.source.is_lost(&delivery.receipt))
        });
        if !lost.is_empty() {
            tracing::warn!("the broker has taken back {} waiting messages", lost.len());
        }
        for key in lost {
            self.forget_lost(key);
        }
    }

    /// Dead-letters the messages that wait on their last delivery, since a crash would lose them.
    /// Where the first delivery is also the last, the message stays held, or an outage would drain
    /// the queue.
    fn sweep_last_deliveries(&mut self) {
        let is_paused = matches!(self.gate.phase, Phase::Paused { .. });
        let at_risk = self.schedule.take_waiting(|key| {
            let envelope = self.unacked.get(key).map(|delivery| &delivery.envelope);
            envelope.is_some_and(|envelope| {
                envelope.limit != DeliveryLimit::Below && envelope.count > 1
            }) && (is_paused || self.unacked.is_held(key))
        });
        for key in at_risk {
            self.dead_letter_at_limit(key);
        }
    }

    pub(super) fn dead_letter_at_limit(&mut self, key: Key) {
        let reason = self.last_delivery_reason(key);
        self.unacked.set(key, State::Held);
        self.start_dead_letter(DeadLetter {
            key,
            reason,
            failures: 0,
        });
    }

    pub(super) fn last_delivery_reason(&self, key: Key) -> String {
        let latest = self
            .history(key)
            .map(|history| format!(", after {}", history.reason));
        let latest = latest.unwrap_or_default();
        format!("FUSEBOX:DELIVERY_LIMIT the broker would not deliver it again{latest}")
    }

    pub(super) fn history(&self, key: Key) -> Option<History> {
        self.monitor
            .shared
            .lock()
            .held
            .get(&key)
            .map(|held| held.history.clone())
    }

    /// Attaches the consumer's name and the message's failures to a delivery, for its dead letter.
    pub(super) fn note_failures(&self, key: Key, delivery: &Delivery<S::Receipt>) {
        delivery.dead_letter_info.get_or_init(|| {
            Box::new(DeadLetterInfo {
                consumer: self.resources.name.clone(),
                history: self.history(key),
            })
        });
    }

    pub(super) fn start_dead_letter(&mut self, letter: DeadLetter) {
        match self.unacked.get(letter.key).cloned() {
            Some(delivery) if !self.resources.source.is_lost(&delivery.receipt) => {
                self.note_failures(letter.key, &delivery);
                self.in_flight.dead_letters += 1;
                self.spawn(self.resources.dead_letter(delivery, letter));
            }
            _ => self.forget_lost(letter.key),
        }
    }

    pub(super) fn start_ack(&mut self, key: Key) {
        let Some((delivery, next)) = self.remove(key) else {
            return;
        };
        self.in_flight.acks += 1;
        self.to_ack.push(delivery);
        if let Some(next) = next {
            self.schedule.add(next);
        }
    }

    /// Forgets a message whose receipt is void. The rest of its group is handed back, so that the
    /// broker delivers them again in order.
    pub(super) fn forget_lost(&mut self, key: Key) {
        let mut next = Some(key);
        while let Some((delivery, follower)) = next.and_then(|key| self.remove(key)) {
            if !self.resources.source.is_lost(&delivery.receipt) {
                self.in_flight.acks += 1;
                self.spawn(self.resources.hand_back(delivery));
            }
            next = follower;
        }
    }

    fn remove(&mut self, key: Key) -> Option<(SharedDelivery<S>, Option<Key>)> {
        if self.unacked.amount(State::Held).count > 0 && self.unacked.is_held(key) {
            self.monitor.shared.lock().held.remove(&key);
            self.signals.unstored.remove(&key);
        }
        self.unacked.remove(key)
    }
}
