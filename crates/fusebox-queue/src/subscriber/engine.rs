//! The loop that starts jobs, and acts on their events.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use fusebox::breaker::Permit;
use fusebox::clock::{Sleep, Time};
use fusebox::{Backoff, Breaker, Outcome, Pattern, Pipeline};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;

use super::gate::{self, Gate, Phase};
use super::jobs::{DeadLetter, Event, Parts};
use super::pace::Pace;
use super::schedule::{Fate, Key, Schedule, Turn};
use super::stock::Stock;
use super::{Metrics, Monitor};
use crate::source::Done;
use crate::{Demand, Failure, Handler, Source};

/// Between attempts to reach a broker.
const BACKOFF: Backoff =
    Backoff::exponential(Duration::from_millis(100), 2.0).max(Duration::from_secs(5));
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A fetch that has gone on for this long has reached its broker, though the queue may be empty.
const QUIET_FETCH: Duration = Duration::from_secs(15);

/// How long a stop waits for the messages that are on their way.
const FETCH_GRACE: Duration = Duration::from_secs(2);

/// With this many acknowledgements unanswered, no more work starts.
const MAX_ACKS: usize = 1024;

/// Other tasks get a turn after this many events.
const EVENTS_PER_POLL: usize = 256;

/// The jobs that are under way.
#[derive(Default)]
struct Busy {
    attempts: usize,
    acks: usize,
    dead_letters: usize,
    fetch: bool,
    admission: bool,
    renewal: bool,
}

pub(super) struct Engine<'a, S: Source, H> {
    parts: &'a Parts<S, H>,
    pipeline: Pipeline,
    jobs: FuturesUnordered<BoxFuture<'a, Event<'a>>>,
    busy: Busy,
    stock: Stock<S::Receipt>,
    schedule: Schedule,
    gate: Gate,
    pace: Pace,
    /// Those that the broker did not take, by when they are tried again.
    dead_letters: BTreeMap<(Time, Key), DeadLetter>,
    fetch_failures: u32,
    fetch_at: Time,
    renewed_at: Time,
    alarm: Option<(Time, Sleep)>,
    stopping_since: Option<Time>,
    now: Time,
    metrics: Metrics,
    monitor: Monitor,
}

impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    pub(super) fn new(
        parts: &'a Parts<S, H>,
        pipeline: Pipeline,
        schedule: Schedule,
        monitor: Monitor,
    ) -> Self {
        let now = parts.breaker.clock().now();
        Self {
            parts,
            pipeline,
            jobs: FuturesUnordered::new(),
            busy: Busy::default(),
            stock: Stock::new(),
            schedule,
            gate: Gate::new(&parts.breaker),
            pace: Pace::default(),
            dead_letters: BTreeMap::new(),
            fetch_failures: 0,
            fetch_at: now,
            renewed_at: now,
            alarm: None,
            stopping_since: None,
            now,
            metrics: Metrics::default(),
            monitor,
        }
    }

    pub(super) async fn run(mut self, stop: impl Future<Output = ()>) {
        self.spawn(self.parts.watch(self.parts.breaker.watch()));
        let mut stop = pin!(stop);
        poll_fn(|cx| {
            if !self.is_stopping() && stop.as_mut().poll(cx).is_ready() {
                self.stopping_since = Some(self.parts.breaker.clock().now());
            }
            let polled = self.poll(cx);
            self.report();
            polled
        })
        .await;
        self.jobs.clear();
        self.take_arrived();
        self.parts.hand_back_and_close(self.stock.all()).await;
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut events = 0;
        while events < EVENTS_PER_POLL {
            self.now = self.parts.breaker.clock().now();
            self.start_jobs();
            if self.has_stopped() {
                return Poll::Ready(());
            }
            let before = events;
            while let Poll::Ready(Some(event)) = self.jobs.poll_next_unpin(cx) {
                self.act_on(event);
                events += 1;
            }
            events += self.take_arrived();
            if events == before {
                if self.poll_alarm(cx).is_pending() {
                    return Poll::Pending;
                }
                events += 1;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn is_stopping(&self) -> bool {
        self.stopping_since.is_some()
    }

    fn has_stopped(&self) -> bool {
        let Busy { attempts, acks, dead_letters, fetch, .. } = self.busy;
        let is_fetch_over = |since| !fetch || since + FETCH_GRACE <= self.now;
        attempts + acks + dead_letters == 0 && self.stopping_since.is_some_and(is_fetch_over)
    }

    fn spawn(&mut self, job: impl Future<Output = Event<'a>> + Send + 'a) {
        self.jobs.push(Box::pin(job));
    }

    fn take_arrived(&mut self) -> usize {
        let arrived = self.parts.intake.take_arrived();
        let count = arrived.len();
        for delivery in arrived {
            self.fetch_failures = 0;
            self.pace.arrived(delivery.message.size());
            self.schedule.add(self.stock.add(delivery));
        }
        count
    }

    fn report(&mut self) {
        let is_full = self.stock.room(&self.schedule.settings) == 0;
        if is_full && !self.metrics.is_full {
            tracing::warn!("{} messages keep failing, so no more are fetched", self.stock.held);
        }
        self.metrics = Metrics {
            held: self.stock.held,
            running: self.busy.attempts,
            is_full,
            is_disconnected: self.fetch_failures > 0,
            ..self.metrics
        };
        let mut exchange = self.monitor.0.lock();
        exchange.metrics = self.metrics;
        if let Some(change) = exchange.change.take() {
            (self.schedule.settings, self.pipeline) = change;
        }
    }
}

/// Starting jobs.
impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    fn start_jobs(&mut self) {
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

    fn start_attempt(&mut self, turn: Turn, permit: Permit<&'a Breaker>) {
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
        let is_open = !matches!(self.gate.phase, Phase::Paused { .. });
        let demand = (is_open && !self.is_stopping() && room > 0).then(|| Demand {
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

    fn start_dead_letter(&mut self, letter: DeadLetter) {
        match self.stock.get(letter.key).cloned() {
            Some(delivery) if !self.parts.source.is_lost(&delivery.receipt) => {
                self.busy.dead_letters += 1;
                self.spawn(self.parts.dead_letter(delivery, letter));
            }
            _ => drop(self.stock.remove(letter.key)),
        }
    }

    fn start_ack(&mut self, key: Key) {
        if let Some(delivery) = self.stock.remove(key) {
            self.busy.acks += 1;
            self.spawn(self.parts.ack(delivery));
        }
    }

    /// Ready at the next time at which a job may start, though nothing else has happened.
    fn poll_alarm(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let work = match self.gate.phase {
            Phase::Flowing => self.schedule.next_retry(),
            Phase::Paused { until: at } | Phase::Probing { held_from: at } => Some(at),
        };
        let dead_letter = self.dead_letters.first_key_value().map(|((at, _), _)| *at);
        let times = [work, dead_letter, Some(self.fetch_at), Some(self.upkeep_at())];
        let ahead = times.into_iter().flatten().filter(|at| *at > self.now);
        let at = ahead.fold(self.now + UPKEEP_INTERVAL, Time::min);
        // One that rings too early does no harm, and is cheaper than a new one each time.
        self.alarm.take_if(|(set, _)| *set > at);
        let clock = self.parts.breaker.clock();
        let (_, sleep) = self.alarm.get_or_insert_with(|| (at, clock.sleep_until(at)));
        Pin::new(sleep).poll(cx).map(|()| self.alarm = None)
    }
}

/// Acting on events.
impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    fn act_on(&mut self, event: Event<'a>) {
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
        let (Fate::Held { counts_against_breaker } | Fate::DeadLetter { counts_against_breaker }) =
            fate;
        let error = &failure.error_type;
        let is_exhausted =
            self.pipeline.may_retry() && self.pipeline.is_failure(&error.clone().into());
        let outcome = gate::outcome(&self.parts.breaker, error, is_exhausted);
        if let Some(outcome) = outcome.filter(|_| counts_against_breaker) {
            self.pace.failed();
            permit.record(outcome);
        } else {
            if was_held && permit.is_probe() {
                self.gate.learnt_nothing(self.now);
            }
            permit.release();
        }
        if let Fate::DeadLetter { .. } = fate {
            let reason = failure.to_string();
            self.start_dead_letter(DeadLetter { key: turn.key, reason, failures: 0 });
        }
    }

    fn fetched(&mut self, result: Done) {
        self.busy.fetch = false;
        if let Err(error) = result {
            self.fetch_failures = self.fetch_failures.saturating_add(1);
            let wait = BACKOFF.wait(self.fetch_failures);
            tracing::warn!("{error}; trying again in {wait:?}");
            self.fetch_at = self.parts.breaker.clock().now() + wait;
        }
    }

    fn dead_lettered(&mut self, mut letter: DeadLetter, result: Done) {
        self.busy.dead_letters -= 1;
        let id = self.stock.get(letter.key).map(|it| it.message.id.as_str()).unwrap_or_default();
        if let Err(error) = result {
            letter.failures = letter.failures.saturating_add(1);
            tracing::warn!(?id, "{error}; the message is kept");
            self.dead_letters
                .insert((self.now + BACKOFF.wait(letter.failures), letter.key), letter);
        } else {
            tracing::warn!(?id, "dead-lettered: {}", letter.reason);
            self.metrics.dead_lettered += 1;
            self.start_ack(letter.key);
        }
    }
}
