//! Which jobs start now, and when to look again.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use fusebox::breaker::Permit;
use fusebox::clock::Time;
use fusebox::{Breaker, Pattern};

use super::{Engine, FETCH_GRACE};
use crate::subscriber::gate::Phase;
use crate::subscriber::jobs::DeadLetter;
use crate::subscriber::schedule::{Key, Turn};
use crate::{Demand, Handler, Source};

const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A fetch that has gone on for this long has reached its broker, though the queue may be empty.
const QUIET_FETCH: Duration = Duration::from_secs(15);

/// With this many acknowledgements unanswered, no more work starts.
const MAX_ACKS: usize = 1024;

impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    pub(super) fn start_jobs(&mut self) {
        self.gate.look(&self.parts.breaker, self.now);
        self.pace.pass_time(self.now);
        self.keep_up();
        match self.gate.phase {
            _ if self.is_stopping() => {}
            Phase::Flowing => self.start_attempts(),
            Phase::Paused { .. } => self.pace.start_ramp(),
            Phase::Probing { held_from } => {
                self.pace.start_ramp();
                let has_held = held_from <= self.now && self.schedule.next_retry().is_some();
                let has_probe = has_held || self.schedule.fresh() > 0;
                if has_probe && self.busy.attempts == 0 && !self.busy.admission {
                    self.busy.admission = true;
                    self.spawn(self.parts.admit_probe());
                }
            }
        }
        self.ask_for_messages();
    }

    fn has_free_slot(&self) -> bool {
        self.busy.attempts < self.concurrency() && self.busy.acks < MAX_ACKS
    }

    fn concurrency(&self) -> usize {
        self.pace.concurrency(self.schedule.settings.concurrency.get())
    }

    fn start_attempts(&mut self) {
        while self.has_free_slot()
            && self.schedule.has_work(self.now)
            && let Ok(permit) = self.parts.breaker.try_acquire()
            && let Some(turn) = self.schedule.next(self.now)
        {
            self.start_attempt(turn, permit);
        }
    }

    pub(super) fn start_attempt(&mut self, turn: Turn, permit: Permit<&'a Breaker>) {
        if let Some(delivery) = self.stock.get(turn.key).cloned()
            && !self.parts.source.is_lost(&delivery.receipt)
        {
            self.busy.attempts += 1;
            return self.spawn(self.parts.attempt(self.pipeline.clone(), delivery, turn, permit));
        }
        permit.release();
        self.stock.remove(turn.key);
        self.schedule.forget(turn);
    }

    fn ask_for_messages(&mut self) {
        let (ahead, room) = (self.pace.ahead(), self.stock.room(&self.schedule.settings));
        let capacity = (self.concurrency() + ahead).min(room);
        let is_paused = matches!(self.gate.phase, Phase::Paused { .. });
        let demand = (!is_paused && !self.is_stopping() && room > 0).then(|| Demand {
            wanted: capacity.saturating_sub(self.schedule.fresh() + self.busy.attempts),
            capacity,
            ever_held: self.stock.ever_held,
        });
        self.parts.intake.set_demand(demand, (ahead.min(room) / 2).max(1));
        if demand.is_some_and(|it| it.wanted > 0) && !self.busy.fetch && self.fetch_at <= self.now {
            self.busy.fetch = true;
            self.spawn(self.parts.fetch());
        }
    }

    fn upkeep_at(&self) -> Time {
        let lease = self.parts.source.lease();
        let interval = lease.map_or(UPKEEP_INTERVAL, |lease| lease / 3);
        self.renewed_at + interval.max(Duration::from_millis(1))
    }

    /// Renews leases, forgets what the broker has taken back, and repeats dead letters.
    fn keep_up(&mut self) {
        if self.busy.fetch && self.fetch_at + QUIET_FETCH <= self.now {
            self.fetch_failures = 0;
        }
        if self.upkeep_at() <= self.now && !self.busy.renewal {
            self.renewed_at = self.now;
            let (stock, source) = (&mut self.stock, &self.parts.source);
            self.schedule.remove_waiting(|key| {
                stock.get(key).is_some_and(|it| source.is_lost(&it.receipt))
                    && stock.remove(key).is_some()
            });
            if source.lease().is_some() {
                self.busy.renewal = true;
                self.spawn(self.parts.renew(self.stock.all()));
            }
        }
        while !self.is_stopping()
            && let Some(due) = self.dead_letters.first_entry().filter(|it| it.key().0 <= self.now)
        {
            let letter = due.remove();
            self.start_dead_letter(letter);
        }
    }

    pub(super) fn start_dead_letter(&mut self, letter: DeadLetter) {
        match self.stock.get(letter.key).cloned() {
            Some(delivery) if !self.parts.source.is_lost(&delivery.receipt) => {
                self.busy.dead_letters += 1;
                self.spawn(self.parts.dead_letter(delivery, letter));
            }
            _ => drop(self.stock.remove(letter.key)),
        }
    }

    pub(super) fn start_ack(&mut self, key: Key) {
        if let Some(delivery) = self.stock.remove(key) {
            self.busy.acks += 1;
            self.spawn(self.parts.ack(delivery));
        }
    }

    /// Ready at the next time at which a job may start, though nothing else has happened.
    pub(super) fn poll_alarm(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let work = match self.gate.phase {
            Phase::Flowing => self.schedule.next_retry(),
            Phase::Paused { until: at } | Phase::Probing { held_from: at } => Some(at),
        };
        let dead_letter = self.dead_letters.first_key_value().map(|((at, _), _)| *at);
        let grace = self.stopping_since.map(|since| since + FETCH_GRACE);
        let times = [work, dead_letter, grace, Some(self.fetch_at), Some(self.upkeep_at())];
        let ahead = times.into_iter().flatten().filter(|at| *at > self.now);
        let at = ahead.fold(self.now + UPKEEP_INTERVAL, Time::min);
        // One that rings too early does no harm, and is cheaper than a new one each time.
        self.alarm.take_if(|(set, _)| *set > at);
        let clock = self.parts.breaker.clock();
        let (_, sleep) = self.alarm.get_or_insert_with(|| (at, clock.sleep_until(at)));
        Pin::new(sleep).poll(cx).map(|()| self.alarm = None)
    }
}
