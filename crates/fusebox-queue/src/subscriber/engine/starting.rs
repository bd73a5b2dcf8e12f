//! Which jobs start now, and when to look again.

use std::pin::Pin;
use std::task::{Context, Poll};

use fusebox::breaker::Permit;
use fusebox::{Breaker, Pattern};

use super::Engine;
use super::upkeep::SWEEP_INTERVAL;
use crate::intake::MAX_WAITING_BYTES;
use crate::subscriber::gate::Phase;
use crate::subscriber::held::Turn;
use crate::subscriber::unacked::State;
use crate::{Demand, Handler, Source};

/// With this many acknowledgements unanswered, no more work starts.
pub(super) const MAX_ACKS: usize = 1024;

impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    pub(super) fn start_jobs(&mut self) {
        self.gate.look(&self.parts.breaker, self.now);
        self.pace.pass_time(self.now);
        self.keep_up();
        self.make_room();
        match self.gate.phase {
            _ if self.is_stopping() => self.start_last_strikes(),
            Phase::Flowing => self.start_attempts(),
            Phase::Paused { .. } => self.pace.start_ramp(),
            Phase::Probing { .. } => {
                self.pace.start_ramp();
                self.set_redeliveries_aside();
                self.start_probe();
            }
        }
        self.ask_for_messages();
    }

    fn start_probe(&mut self) {
        if let Phase::Probing { held_from } = self.gate.phase
            && self.busy.attempts == 0
            && !self.busy.admission
            && self
                .schedule
                .has_probe(self.situation(), held_from <= self.now)
        {
            self.busy.admission = true;
            self.spawn(self.parts.admit_probe());
        }
    }

    fn set_redeliveries_aside(&mut self) {
        while let Some(key) = self.schedule.set_aside(|key| {
            self.unacked
                .get(key)
                .is_some_and(|delivery| delivery.envelope.count > 1)
        }) {
            self.unacked.set(key, State::Blocked);
            self.gate.wait_for_new_message(self.now);
        }
    }

    pub(super) fn concurrency(&self) -> usize {
        self.pace
            .concurrency(self.schedule.settings.concurrency.get())
    }

    fn start_attempts(&mut self) {
        while self.busy.slots() < self.concurrency()
            && self.busy.acks < MAX_ACKS
            && self.schedule.has_work(self.now)
            && let Ok(permit) = self.parts.breaker.try_acquire()
            && let Some(turn) = self.schedule.next(self.now)
        {
            self.start_attempt(turn, permit);
        }
    }

    fn start_last_strikes(&mut self) {
        while self.is_shedding()
            && self.busy.slots() < self.concurrency()
            && let Ok(permit) = self.parts.breaker.try_acquire()
            && let Some(turn) = self.schedule.next_strike(self.situation())
        {
            self.start_attempt(turn, permit);
        }
    }

    pub(super) fn start_attempt(&mut self, turn: Turn, permit: Permit<&'a Breaker>) {
        if let Some(delivery) = self.unacked.set(turn.key, State::Started).cloned()
            && !self.parts.source.is_lost(&delivery.receipt)
        {
            self.busy.attempts += 1;
            return self.spawn(
                self.parts
                    .attempt(self.pipeline.clone(), delivery, turn, permit),
            );
        }
        permit.release();
        self.schedule.forget(turn.key);
        self.forget_lost(turn.key);
    }

    fn ask_for_messages(&mut self) {
        let room = self.room();
        let ahead = self.pace.ahead().min(room);
        let (is_paused, running, searching) = match self.gate.phase {
            Phase::Flowing => (false, self.busy.slots(), 0),
            // The longer a run of redeliveries is, the faster it is fetched past.
            Phase::Probing { .. } => (false, self.busy.attempts, self.schedule.deferred() / 8),
            Phase::Paused { .. } => (true, 0, 0),
        };
        let capacity = (self.concurrency() + searching + ahead).min(room);
        let waiting_bytes = self.unacked.amount(State::Waiting).bytes;
        let wanted = capacity.saturating_sub(self.schedule.fresh() + running);
        let demand = (!is_paused && !self.is_stopping() && room > 0).then(|| Demand {
            wanted: if waiting_bytes < MAX_WAITING_BYTES {
                wanted
            } else {
                0
            },
            capacity,
            ahead: capacity.saturating_sub(self.concurrency() + searching),
            ever_held: self.unacked.ever_held,
        });
        self.parts
            .intake
            .set_demand(demand, (ahead / 4).max(1), waiting_bytes);
        if demand.is_some_and(|it| it.wanted > 0) && !self.busy.fetch && self.fetch_at <= self.now {
            self.busy.fetch = true;
            self.spawn(self.parts.fetch());
        }
    }

    /// Ready at the next time at which a job may start, though nothing else has happened.
    pub(super) fn poll_alarm(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let work = match self.gate.phase {
            Phase::Flowing => self.schedule.next_retry(),
            Phase::Paused { until: at } | Phase::Probing { held_from: at } => Some(at),
        };
        let dead_letter = self.dead_letters.first_key_value().map(|((at, _), _)| *at);
        let times = [
            work,
            dead_letter,
            self.stop_deadline(),
            Some(self.fetch_at),
            self.next_renewal(),
        ];
        let ahead = times.into_iter().flatten().filter(|at| *at > self.now);
        let at = ahead.fold(self.swept_at + SWEEP_INTERVAL, Ord::min);
        // An alarm that rings too early does no harm, and is cheaper than a new one each time.
        self.alarm.take_if(|(set, _)| *set > at);
        let clock = self.parts.breaker.clock();
        let (_, sleep) = self
            .alarm
            .get_or_insert_with(|| (at, clock.sleep_until(at)));
        Pin::new(sleep).poll(cx).map(|()| self.alarm = None)
    }
}
