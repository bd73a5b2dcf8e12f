use std::sync::Arc;

use fusebox::component::{Component, Health, Metric, Snapshot};
use fusebox::{Breaker, Pattern, Pipeline};
use parking_lot::Mutex;

use crate::Settings;

/// A snapshot of a subscriber.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Messages that the handler has finished with.
    pub handled: u64,
    /// Attempts that failed.
    pub failures: u64,
    /// Messages whose dead letter the broker has confirmed.
    pub dead_lettered: u64,
    /// Messages that have failed, and wait for another attempt or for their dead letter.
    pub held: usize,
    /// Messages that the handler has now.
    pub running: usize,
    /// Whether it holds as much as it may, and so fetches nothing.
    pub is_full: bool,
    /// Whether its last fetch failed, and neither a message nor a quiet 15 s has followed.
    pub is_disconnected: bool,
}

/// Looks at a running subscriber, and changes its settings. To show it in metrics, in health and on
/// the dashboard, [publish](fusebox::Registry::publish) it under the kind `consumer`.
#[derive(Clone, Debug)]
pub struct Monitor {
    pub(super) exchange: Arc<Mutex<Exchange>>,
    pub(super) breaker: Breaker,
}

#[derive(Debug, Default)]
pub(super) struct Exchange {
    pub(super) metrics: Metrics,
    pub(super) change: Option<(Settings, Pipeline)>,
}

impl Monitor {
    /// Its counts.
    pub fn metrics(&self) -> Metrics {
        self.exchange.lock().metrics
    }

    /// Changes its settings and its pipeline within a second. It keeps the messages that it has.
    pub fn reconfigure(&self, settings: Settings, pipeline: Pipeline) {
        self.exchange.lock().change = Some((settings, pipeline));
    }
}

const HANDLED: Metric = Metric::counter("handled", "Messages that were handled.");
const FAILURES: Metric = Metric::counter("failures", "Attempts that failed.");
const DEAD_LETTERED: Metric = Metric::counter("dead_lettered", "Messages that were dead-lettered.");
const HELD: Metric = Metric::gauge("held", "Messages that have failed, and are being kept.");
const RUNNING: Metric = Metric::gauge("running", "Messages that are being handled.");

impl Component for Monitor {
    fn snapshot(&self) -> Snapshot {
        let metrics = self.metrics();
        let (health, summary) = if metrics.is_disconnected {
            (Health::Down, "cannot fetch from its broker")
        } else if metrics.is_full {
            (Health::Down, "holds as many failing messages as it may, and fetches no more")
        } else if self.breaker.state().may_refuse() {
            (Health::Degraded, "paused until its breaker closes")
        } else {
            (Health::Up, "consuming")
        };
        let (summary, breaker) = (summary.into(), Some(self.breaker.name().into()));
        Snapshot { health: Some(health), summary, breaker, figures: Vec::new() }
            .with(&HELD, metrics.held as u64)
            .with(&RUNNING, metrics.running as u64)
            .with(&HANDLED, metrics.handled)
            .with(&FAILURES, metrics.failures)
            .with(&DEAD_LETTERED, metrics.dead_lettered)
    }
}
