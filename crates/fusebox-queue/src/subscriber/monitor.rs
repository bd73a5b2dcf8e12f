use std::sync::Arc;

use fusebox::Pipeline;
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

/// Looks at a running subscriber, and changes its settings.
#[derive(Clone, Debug, Default)]
pub struct Monitor(pub(super) Arc<Mutex<Exchange>>);

#[derive(Debug, Default)]
pub(super) struct Exchange {
    pub(super) metrics: Metrics,
    pub(super) change: Option<(Settings, Pipeline)>,
}

impl Monitor {
    /// Its counts.
    pub fn metrics(&self) -> Metrics {
        self.0.lock().metrics
    }

    /// Changes its settings and its pipeline within a second. It keeps the messages that it has.
    pub fn reconfigure(&self, settings: Settings, pipeline: Pipeline) {
        self.0.lock().change = Some((settings, pipeline));
    }
}
