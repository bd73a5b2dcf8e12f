//! Keeping the broker in step: renewals, void receipts, dead letters and acknowledgements.

use std::time::Duration;

use fusebox::clock::Time;

use super::Engine;
use crate::subscriber::gate::Phase;
use crate::subscriber::held::Key;
use crate::subscriber::jobs::{DeadLetter, Shared};
use crate::subscriber::unacked::State;
use crate::{Delivery, DeliveryLimit, Handler, History, Source};

pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A fetch that has gone on for this long has reached its broker, though the queue may be empty.
const QUIET_FETCH: Duration = Duration::from_secs(15);

impl<S: Source, H: Handler + Sync> Engine<'_, S, H> {
    pub(super) fn next_renewal(&self) -> Option<Time> {
        let lease = self.parts.source.lease()?;
        Some(self.renewed_at + (lease / 3).max(Duration::from_millis(1)))
    }

    pub(super) fn keep_up(&mut self) {
        if !self.to_ack.is_empty() {
            let deliveries = std::mem::take(&mut self.to_ack);
            self.spawn(self.parts.ack_all(deliveries));
        }
        if self.busy.fetch && self.fetch_at + QUIET_FETCH <= self.now {
            self.fetch_failures = 0;
        }
        if self.swept_at + SWEEP_INTERVAL <= self.now {
            self.swept_at = self.now;
            self.sweep_lost();
            self.sweep_last_deliveries();

            self.signs.obstacle = self.parts.intake.obstacle();
        }
        if !self.busy.renewal && self.next_renewal().is_some_and(|at| at <= self.now) {
            self.renewed_at = self.now;
            self.busy.renewal = true;
            let all = self.unacked.all().map(|(_, delivery)| delivery.clone());
            let live = all.filter(|delivery| !self.parts.source.is_lost(&delivery.receipt));
            self.spawn(self.parts.renew(live.collect()));
        }
        while !self.is_stopping()
            && let Some(due) = self
                .dead_letters
                .first_entry()
                .filter(|it| it.key().0 <= self.now)
        {
            let letter = due.remove();
            self.start_dead_letter(letter);
        }
    }

    fn sweep_lost(&mut self) {
        let lost = self.schedule.take_waiting(|key| {
            self.unacked
                .get(key)
                .is_some_and(|it| self.parts.source.is_lost(&it.receipt))
        });
        if !lost.is_empty() {
            tracing::warn!("the broker has taken back {} waiting messages", lost.len());
        }
        for key in lost {
            self.forget_lost(key);
        }
    }

    /// A crash would lose a message that waits on its last delivery. Where the first delivery is
    /// also the last, the message is held all the same, or an outage would drain the queue.
    fn sweep_last_deliveries(&mut self) {
        let is_paused = matches!(self.gate.phase, Phase::Paused { .. });
        let at_risk = self.schedule.take_waiting(|key| {
            let envelope = self.unacked.get(key).map(|delivery| &delivery.envelope);
            envelope.is_some_and(|it| it.limit != DeliveryLimit::Below && it.count > 1)
                && (is_paused || self.unacked.is_held(key))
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
            .exchange
            .lock()
            .held
            .get(&key)
            .map(|held| held.history.clone())
    }

    /// Gives a delivery what its dead letter says about it.
    pub(super) fn note_failures(&self, key: Key, delivery: &Delivery<S::Receipt>) {
        delivery
            .condemned
            .get_or_init(|| Box::new((self.parts.name.clone(), self.history(key))));
    }

    pub(super) fn start_dead_letter(&mut self, letter: DeadLetter) {
        match self.unacked.get(letter.key).cloned() {
            Some(delivery) if !self.parts.source.is_lost(&delivery.receipt) => {
                self.note_failures(letter.key, &delivery);
                self.busy.dead_letters += 1;
                self.spawn(self.parts.dead_letter(delivery, letter));
            }
            _ => self.forget_lost(letter.key),
        }
    }

    pub(super) fn start_ack(&mut self, key: Key) {
        let Some((delivery, next)) = self.remove(key) else {
            return;
        };
        self.busy.acks += 1;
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
            if !self.parts.source.is_lost(&delivery.receipt) {
                self.busy.acks += 1;
                self.spawn(self.parts.hand_back(delivery));
            }
            next = follower;
        }
    }

    fn remove(&mut self, key: Key) -> Option<(Shared<S>, Option<Key>)> {
        if self.unacked.amount(State::Held).count > 0 && self.unacked.is_held(key) {
            self.monitor.exchange.lock().held.remove(&key);
            self.signs.unstored.remove(&key);
        }
        self.unacked.remove(key)
    }
}
