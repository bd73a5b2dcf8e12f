//! The sidecar and everything around it, and the steps of a run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::process::Signal;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::broker::Broker;
use crate::changes::Change;
use crate::config::config;
use crate::fates::Fates;
use crate::orders::{Order, Producer};
use crate::service::{Fault, Service};
use crate::sidecar::Sidecar;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
/// The longest that the consumers get to drain their backlogs, and to judge what they hold.
const MAX_DRAIN: Duration = Duration::from_secs(180);
/// Longer than the NATS consumer's `ack_wait`, for which a message may be in neither count.
const CALM: Duration = Duration::from_secs(10);
/// The backlog that a consumer may have while it keeps up with new orders.
const SMALL_BACKLOG: u64 = 20;

pub(crate) struct Rig {
    pub(crate) sidecar: Sidecar,
    /// For NATS and for RabbitMQ.
    pub(crate) producers: [Arc<Producer>; 2],
    service: Service,
    /// Brokers restart in the background, so that other changes happen while one is away.
    broker_restarts: JoinSet<()>,
}

/// The sidecar's highest use of memory and descriptors.
#[derive(Default)]
pub(crate) struct Peaks {
    pub(crate) memory_mb: f64,
    pub(crate) descriptors: usize,
}

impl Rig {
    pub(crate) async fn start() -> Self {
        let producers = [Broker::nats().await, Broker::rabbitmq().await].map(Producer::new);
        let service = Service::start().await;
        let sidecar = Sidecar::start(&config(service.address, &producers, 16));
        // The RabbitMQ client starts a runtime for good when it first loses a connection.
        sleep(Duration::from_secs(1)).await;
        producers[1].broker.restart().await;
        for producer in &producers {
            producer.publish(Order::WARM_UP).await;
        }
        sleep(Duration::from_secs(10)).await;
        Self {
            sidecar,
            producers,
            service,
            broker_restarts: JoinSet::new(),
        }
    }

    pub(crate) async fn undergo(&mut self, changes: Vec<(Change, Duration)>) -> Peaks {
        let mut peaks = Peaks::default();
        for (change, pause) in changes {
            self.apply(change).await;
            let end = Instant::now() + pause;
            while Instant::now() < end {
                sleep(SAMPLE_INTERVAL.min(end - Instant::now())).await;
                peaks.memory_mb = peaks.memory_mb.max(self.sidecar.server.resident_mb());
                peaks.descriptors = peaks.descriptors.max(self.sidecar.server.descriptors());
            }
        }
        peaks
    }

    async fn apply(&mut self, change: Change) {
        self.sidecar.log(&format!("{change:?}"));
        let [nats, rabbitmq] = self.producers.clone();
        match change {
            Change::Service(fault) => self.service.suffer(fault).await,
            Change::BadPercent(percent) => {
                nats.bad_percent.store(percent, Relaxed);
                rabbitmq.bad_percent.store(percent, Relaxed);
            }
            Change::Reload { concurrency } => {
                self.sidecar
                    .reload(&config(self.service.address, &self.producers, concurrency));
            }
            Change::RestartNats => self.restart_broker(nats),
            Change::RestartRabbitMq => self.restart_broker(rabbitmq),
            Change::TerminateSidecar => self.sidecar.restart(Signal::TERM),
            Change::KillSidecar => self.sidecar.restart(Signal::KILL),
        }
    }

    fn restart_broker(&mut self, producer: Arc<Producer>) {
        self.broker_restarts
            .spawn(async move { producer.broker.restart().await });
    }

    /// Ends the faults, and waits until nothing is held or queued. Good orders go on arriving, since
    /// without them a bad order cannot be told from an outage. Returns how long that took.
    pub(crate) async fn drain(&mut self) -> Option<Duration> {
        self.apply(Change::Service(Fault::None)).await;
        self.apply(Change::BadPercent(0)).await;
        let start = Instant::now();
        std::mem::take(&mut self.broker_restarts).join_all().await;
        let mut busy_at = Instant::now();
        while start.elapsed() < MAX_DRAIN {
            sleep(Duration::from_secs(1)).await;
            if !self.is_drained().await {
                busy_at = Instant::now();
            } else if busy_at.elapsed() > CALM {
                return Some(busy_at - start);
            }
        }
        None
    }

    async fn is_drained(&self) -> bool {
        for producer in &self.producers {
            let held = self.sidecar.held_ids(producer.broker.name).await.unwrap();
            let keeps_up = producer
                .broker
                .backlog()
                .await
                .is_ok_and(|count| count < SMALL_BACKLOG);
            if !held.is_empty() || !keeps_up {
                return false;
            }
        }
        true
    }

    /// Stops the sidecar, and returns each broker's name and what became of its orders.
    pub(crate) async fn finish(&mut self) -> Vec<(&'static str, Fates)> {
        let mut held_ids = Vec::new();
        for producer in &self.producers {
            held_ids.push(self.sidecar.held_ids(producer.broker.name).await.unwrap());
        }
        // The stop hands back what was fetched and not tried, which would otherwise seem lost.
        self.sidecar.stop(Signal::TERM);
        sleep(Duration::from_secs(1)).await;
        let mut fates = Vec::new();
        for (producer, held) in self.producers.iter().zip(&held_ids) {
            let broker = &producer.broker;
            let held = held.iter().map(|id| broker.published_id(id)).collect();
            let letters = broker.dead_letters().await.unwrap();
            let queued = broker.queued_ids().await.unwrap();
            let handled = self.service.handled(broker.name);
            let confirmed = producer.confirmed.lock().clone();
            fates.push((
                broker.name,
                Fates::new(confirmed, &handled, &letters, &held, &queued),
            ));
        }
        fates
    }
}
