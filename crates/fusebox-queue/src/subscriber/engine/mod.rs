//! The loop that starts jobs, and acts on their events.

mod finishing;
mod health;
mod room;
mod settling;
mod starting;

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use fusebox::clock::{Sleep, Time};
use fusebox::{Pattern, Pipeline};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;

use self::health::HealthSignals;
use super::attempt::Key;
use super::flow::FlowControl;
use super::gate::Gate;
use super::jobs::{DeadLetter, Event, Resources, SharedDelivery};
use super::monitor::{Metrics, Monitor};
use super::runner::TIME_LIMIT;
use super::schedule::Schedule;
use super::unacked::Unacked;
use crate::{DeliveryLimit, Handler, Source};

/// How long a stop waits for the messages that are on their way, beyond the source's own time.
const FETCH_GRACE: Duration = Duration::from_secs(2);

/// The engine yields to other tasks after this many events.
const EVENTS_PER_POLL: usize = 256;

/// The jobs that are under way.
#[derive(Default)]
struct InFlight {
    /// The attempts that are within their time limit.
    attempts: usize,
    /// The attempts that are past their time limit.
    overdue: usize,
    /// The overdue attempts that still count against the concurrency. A good probe clears them.
    overdue_slots: BTreeSet<Key>,
    acks: usize,
    dead_letters: usize,
    fetch: bool,
    admission: bool,
    renewal: bool,
}

impl InFlight {
    fn slots(&self) -> usize {
        self.attempts + self.overdue_slots.len()
    }
}

pub(super) struct Engine<'a, S: Source, H> {
    resources: &'a Resources<S, H>,
    pipeline: Pipeline,
    jobs: FuturesUnordered<BoxFuture<'a, Event<'a>>>,
    in_flight: InFlight,
    unacked: Unacked<S::Receipt>,
    /// The messages that were just handled or dead-lettered, which one job will acknowledge.
    to_ack: Vec<SharedDelivery<S>>,
    schedule: Schedule,
    gate: Gate,
    flow: FlowControl,
    /// The dead letters that the broker did not take, by when they are tried again.
    dead_letters: BTreeMap<(Time, Key), DeadLetter>,
    fetch_failures: u32,
    fetch_at: Time,
    renewed_at: Time,
    swept_at: Time,
    timer: Option<(Time, Sleep)>,
    stopping_since: Option<Time>,
    /// If a stop began with many suspects, the time until which it gives them their strikes.
    shedding_until: Option<Time>,
    now: Time,
    signals: HealthSignals,
    metrics: Metrics,
    monitor: Monitor,
}

impl<'a, S: Source, H: Handler + Sync> Engine<'a, S, H> {
    pub(super) fn new(
        resources: &'a Resources<S, H>,
        pipeline: Pipeline,
        schedule: Schedule,
        monitor: Monitor,
    ) -> Self {
        let now = resources.breaker.clock().now();
        Self {
            resources,
            pipeline,
            jobs: FuturesUnordered::new(),
            in_flight: InFlight::default(),
            unacked: Unacked::new(),
            to_ack: Vec::new(),
            schedule,
            gate: Gate::new(&resources.breaker),
            flow: FlowControl::default(),
            dead_letters: BTreeMap::new(),
            fetch_failures: 0,
            fetch_at: now,
            renewed_at: now,
            swept_at: now,
            timer: None,
            stopping_since: None,
            shedding_until: None,
            now,
            signals: HealthSignals::default(),
            metrics: Metrics::default(),
            monitor,
        }
    }

    pub(super) async fn run(mut self, stop: impl Future<Output = ()>) {
        self.spawn(self.resources.watch_breaker(self.resources.breaker.watch()));
        self.spawn(self.resources.watch_broker());
        let mut stop = pin!(stop);
        poll_fn(|cx| {
            if !self.is_stopping() && stop.as_mut().poll(cx).is_ready() {
                let now = self.resources.breaker.clock().now();
                self.stopping_since = Some(now);
                self.shedding_until = self
                    .has_many_suspects()
                    .then_some(now + room::SHEDDING_TIME);
            }
            let polled = self.poll(cx);
            self.report();
            polled
        })
        .await;
        self.take_arrived();
        self.jobs.clear();
        let left = self
            .unacked
            .all()
            .filter(|(_, delivery)| !self.resources.source.is_lost(&delivery.receipt));
        let left = left.map(|(key, delivery)| {
            let is_last = delivery.envelope.limit != DeliveryLimit::Below;
            let reason = is_last.then(|| self.last_delivery_reason(key));
            self.note_failures(key, delivery);
            (delivery.clone(), reason)
        });
        let left = left.collect();
        self.resources.close(left).await;
        self.monitor.shared.lock().held.clear();
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut events = 0;
        while events < EVENTS_PER_POLL {
            self.now = self.resources.breaker.clock().now();
            self.start_jobs();
            if self.has_stopped() {
                return Poll::Ready(());
            }
            let before = events;
            while let Poll::Ready(Some(event)) = self.jobs.poll_next_unpin(cx) {
                self.act_on(event);
                events += 1;
            }
            events += self.take_overdue() + self.take_arrived();
            if events == before {
                if self.poll_timer(cx).is_pending() {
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

    /// Returns the time until which a stop still waits for a fetch, overdue attempts or suspects.
    fn stop_deadline(&self) -> Option<Time> {
        let since = self.stopping_since?;
        let fetch = self
            .in_flight
            .fetch
            .then(|| FETCH_GRACE + self.resources.source.stop_time());
        let overdue = (self.in_flight.overdue > 0).then_some(TIME_LIMIT);
        let shedding = self.is_shedding().then_some(room::SHEDDING_TIME);
        Some(since + fetch.max(overdue).max(shedding).unwrap_or_default())
    }

    fn has_stopped(&self) -> bool {
        let InFlight {
            attempts,
            acks,
            dead_letters,
            ..
        } = self.in_flight;
        self.stop_deadline().is_some_and(|at| at <= self.now) && attempts + acks + dead_letters == 0
    }

    fn spawn(&mut self, job: impl Future<Output = Event<'a>> + Send + 'a) {
        self.jobs.push(Box::pin(job));
    }

    fn take_arrived(&mut self) -> usize {
        let arrived = self.resources.intake.take_arrived();
        let count = arrived.len();
        for delivery in arrived {
            self.fetch_failures = 0;
            self.flow.arrived(delivery.message.size());
            // Only a lease can run out unnoticed. Elsewhere, two messages may share an id.
            let may_be_here =
                delivery.envelope.count > 1 && self.resources.source.lease().is_some();
            let new = if may_be_here {
                self.unacked.replace(delivery)
            } else {
                Some(delivery)
            };
            let is_spent = new
                .as_ref()
                .is_some_and(|delivery| delivery.envelope.limit == DeliveryLimit::Passed);
            match new.and_then(|delivery| self.unacked.add(delivery)) {
                Some(key) if is_spent => self.dead_letter_at_limit(key),
                Some(key) => self.schedule.add(key),
                None => {}
            }
        }
        count
    }
}
