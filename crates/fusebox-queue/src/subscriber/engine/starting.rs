//! Decides which jobs start now, and when to wake up again.

use std::pin::Pin;
use std::task::{Context, Poll};

use fusebox::breaker::Permit;
use fusebox::{Breaker, Pattern};

use super::Engine;
use super::settling::SWEEP_INTERVAL;
use crate::intake::MAX_WAITING_BYTES;
use crate::subscriber::attempt::Attempt;
use crate::subscriber::gate::Phase;
use crate::subscriber::unacked::State;
use crate::{Demand, Handler, Source};

/// With this many acknowledgements outstanding, no more work starts.
pub(super) const MAX_ACKS: usize = 1024;

impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    pub(super) fn start_jobs(&mut self) {
        self.gate.update(&self.resources.breaker, self.now);
        self.flow.pass_time(self.now);
        self.settle();
        self.make_room();
        match self.gate.phase {
            _ if self.is_stopping() => self.start_last_strikes(),
            Phase::Flowing => self.start_attempts(),
            Phase::Paused { .. } => self.flow.start_ramp(),
            Phase::Probing { .. } => {
                self.flow.start_ramp();
                self.set_redeliveries_aside();
                self.start_probe();
            }
        }
        self.ask_for_messages();
    }

    fn start_probe(&mut self) {
        if let Phase::Probing { held_from } = self.gate.phase
            && self.in_flight.attempts == 0
            && !self.in_flight.admission
            && self
                .schedule
                .has_probe(self.situation(), held_from <= self.now)
        {
            self.in_flight.admission = true;
            self.spawn(self.resources.admit_probe());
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
        self.flow
            .concurrency(self.schedule.settings.concurrency.get())
    }

    fn start_attempts(&mut self) {
        while self.in_flight.slots() < self.concurrency()
            && self.in_flight.acks < MAX_ACKS
            && self.schedule.has_work(self.now)
            && let Ok(permit) = self.resources.breaker.try_acquire()
            && let Some(attempt) = self.schedule.next(self.now)
        {
            self.start_attempt(attempt, permit);
        }
    }

    fn start_last_strikes(&mut self) {
        while self.is_shedding()
            && self.in_flight.slots() < self.concurrency()
            && let Ok(permit) = self.resources.breaker.try_acquire()
            && let Some(attempt) = self.schedule.next_strike(self.situation())
        {
            self.start_attempt(attempt, permit);
        }
    }

    pub(super) fn start_attempt(&mut self, attempt: Attempt, permit: Permit<&'a Breaker>) {
        if let Some(delivery) = self.unacked.set(attempt.key, State::Started).cloned()
            && !self.resources.source.is_lost(&delivery.receipt)
        {
            self.in_flight.attempts += 1;
            return self.spawn(self.resources.attempt(
                self.pipeline.clone(),
                delivery,
                attempt,
                permit,
            ));
        }
        permit.release();
        self.schedule.forget(attempt.key);
        self.forget_lost(attempt.key);
    }

    fn ask_for_messages(&mut self) {
        let room = self.room();
        let ahead = self.flow.ahead().min(room);
        let is_paused = matches!(self.gate.phase, Phase::Paused { .. });
        let running = match self.gate.phase {
            Phase::Flowing => self.in_flight.slots(),
            Phase::Probing { .. } | Phase::Paused { .. } => self.in_flight.attempts,
        };
        let searching = match self.gate.phase {
            // The longer a run of redeliveries is, the faster it is fetched past.
            Phase::Probing { .. } => self.schedule.deferred() / 8,
            Phase::Flowing | Phase::Paused { .. } => 0,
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
        self.resources
            .intake
            .set_demand(demand, (ahead / 4).max(1), waiting_bytes);
        if demand.is_some_and(|demand| demand.wanted > 0)
            && !self.in_flight.fetch
            && self.fetch_at <= self.now
        {
            self.in_flight.fetch = true;
            self.spawn(self.resources.fetch());
        }
    }

    /// Becomes ready at the next time at which a job may start, though nothing else has happened.
    pub(super) fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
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
        // A timer that fires too early does no harm, and is cheaper than a new one each time.
        self.timer.take_if(|(set, _)| *set > at);
        let clock = self.resources.breaker.clock();
        let (_, sleep) = self
            .timer
            .get_or_insert_with(|| (at, clock.sleep_until(at)));
        Pin::new(sleep).poll(cx).map(|()| self.timer = None)
    }
}
