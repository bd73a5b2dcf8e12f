use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use fusebox::component::{Component, Health, Metric, Snapshot};
use fusebox::{Breaker, Pattern, Pipeline};
use parking_lot::Mutex;

use super::attempt::Key;
use crate::{Delivery, Failure, History, Settings};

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
    /// Whether the subscriber holds as much as it may, and so fetches nothing.
    pub is_full: bool,
    /// Whether the last fetch failed, and neither a message nor a quiet 15 s has followed.
    pub is_disconnected: bool,
}

/// A message that has failed, and is being kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeldMessage {
    /// The message's id.
    pub id: String,
    /// The message's subject, routing key or topic.
    pub subject: String,
    /// The length of the message's body.
    pub bytes: usize,
    /// The message's failures so far.
    pub history: History,
}

/// Looks at a running subscriber, and changes its settings. To show it in metrics, in health and on
/// the dashboard, [publish](fusebox::Registry::publish) it under the kind `consumer`.
#[derive(Clone, Debug)]
pub struct Monitor {
    pub(super) shared: Arc<Mutex<SharedState>>,
    pub(super) breaker: Breaker,
}

/// The state that the engine and its monitors share.
#[derive(Debug, Default)]
pub(super) struct SharedState {
    pub(super) metrics: Metrics,
    pub(super) held: BTreeMap<Key, HeldMessage>,
    /// What keeps work from being done, other than the breaker.
    pub(super) problem: Option<(Health, String)>,
    pub(super) change: Option<(Settings, Pipeline)>,
}

impl SharedState {
    pub(super) fn note_failure<R>(
        &mut self,
        key: Key,
        delivery: &Delivery<R>,
        failure: &Failure,
        new_failures: u32,
        now: SystemTime,
    ) {
        let held = self.held.entry(key).or_insert_with(|| HeldMessage {
            id: delivery.message.id.clone(),
            subject: String::from_utf8_lossy(&delivery.envelope.subject).into(),
            bytes: delivery.message.body.len(),
            history: History {
                failures: 0,
                first_failed: now,
                last_failed: now,
                reason: String::new(),
            },
        });
        held.history.failures = held.history.failures.saturating_add(new_failures);
        held.history.last_failed = now;
        held.history.reason = failure.to_string();
    }
}

impl Monitor {
    /// Returns the subscriber's counts.
    pub fn metrics(&self) -> Metrics {
        self.shared.lock().metrics
    }

    /// Returns the messages that the subscriber holds, oldest first.
    pub fn held(&self) -> Vec<HeldMessage> {
        self.shared.lock().held.values().cloned().collect()
    }

    /// Changes the subscriber's settings and pipeline within a second. It keeps its messages.
    pub fn reconfigure(&self, settings: Settings, pipeline: Pipeline) {
        self.shared.lock().change = Some((settings, pipeline));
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
        let problem = self.shared.lock().problem.clone();
        let (health, summary) = match problem {
            Some(problem) => problem,
            None if self.breaker.state().may_refuse() => {
                (Health::Degraded, "paused until its breaker closes".into())
            }
            None => (Health::Up, "consuming".into()),
        };
        let breaker = Some(self.breaker.name().into());
        Snapshot {
            health: Some(health),
            summary,
            breaker,
            figures: Vec::new(),
        }
        .with(&HELD, metrics.held as u64)
        .with(&RUNNING, metrics.running as u64)
        .with(&HANDLED, metrics.handled)
        .with(&FAILURES, metrics.failures)
        .with(&DEAD_LETTERED, metrics.dead_lettered)
    }
}
