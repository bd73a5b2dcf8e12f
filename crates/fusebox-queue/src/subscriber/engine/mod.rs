//! The loop that starts jobs, and acts on their events.

mod finishing;
mod starting;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use fusebox::clock::{Sleep, Time};
use fusebox::{Pattern, Pipeline};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;

use super::gate::Gate;
use super::jobs::{DeadLetter, Event, Parts};
use super::pace::Pace;
use super::schedule::{Key, Schedule};
use super::stock::Stock;
use super::{Metrics, Monitor};
use crate::{Handler, Source};

/// How long a stop waits for the messages that are on their way.
const FETCH_GRACE: Duration = Duration::from_secs(2);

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
        let mut exchange = self.monitor.exchange.lock();
        exchange.metrics = self.metrics;
        if let Some(change) = exchange.change.take() {
            (self.schedule.settings, self.pipeline) = change;
        }
    }
}
