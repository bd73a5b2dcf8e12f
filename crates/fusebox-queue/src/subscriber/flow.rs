//! Flow control: how many messages run at once, and how many more are prefetched.

use std::time::Duration;

use fusebox::clock::Time;

use crate::intake::MAX_WAITING_BYTES;

/// Messages are fetched ahead for about this much work, so that a slow handler hoards none.
const PERIOD: Duration = Duration::from_millis(100);
/// A ramp ends after this many attempts for each unit of concurrency. Otherwise a steady share of
/// bad messages would keep halving it.
const MAX_RAMP_ROUNDS: usize = 8;
const MAX_AHEAD: usize = 1024;
/// The most bytes to prefetch, by the size of recent messages. More was slower at 100 KB each.
const MAX_BYTES_AHEAD: usize = MAX_WAITING_BYTES / 2;

#[derive(Debug, Default)]
pub(super) struct FlowControl {
    /// During the ramp after a probe, the concurrency so far and the successes at that concurrency.
    ramp: Option<(usize, usize)>,
    ramp_attempts: usize,
    period_end: Time,
    /// The successes in this period, and in the one before.
    successes: [usize; 2],
    has_just_failed: bool,
    /// An estimate of a message's size, which follows a rise at once and a fall slowly.
    message_size: usize,
}

impl FlowControl {
    pub(super) fn start_ramp(&mut self) {
        self.ramp = Some((1, 0));
        self.ramp_attempts = 0;
        self.successes = [0; 2];
    }

    pub(super) fn attempted(&mut self, limit: usize) {
        self.ramp_attempts += 1;
        if self.ramp_attempts >= limit * MAX_RAMP_ROUNDS {
            self.ramp = None;
        }
    }

    pub(super) fn concurrency(&self, limit: usize) -> usize {
        self.ramp.map_or(limit, |(step, _)| step.min(limit))
    }

    pub(super) fn ahead(&self) -> usize {
        let recent = self.successes[0].max(self.successes[1]) / 2;
        recent
            .min(MAX_AHEAD)
            .min(MAX_BYTES_AHEAD / self.message_size.max(1))
    }

    pub(super) fn pass_time(&mut self, now: Time) {
        if now >= self.period_end {
            let is_next = now < self.period_end + PERIOD;
            self.successes = [0, if is_next { self.successes[0] } else { 0 }];
            self.period_end = now + PERIOD;
        }
    }

    pub(super) fn arrived(&mut self, size: usize) {
        self.message_size = size.max(self.message_size - self.message_size / 64);
    }

    pub(super) fn succeeded(&mut self, limit: usize) {
        self.successes[0] += 1;
        self.has_just_failed = false;
        self.ramp = match self.ramp {
            Some((step, good)) if good + 1 < step => Some((step, good + 1)),
            Some((step, _)) if step < limit => Some((step * 2, 0)),
            _ => None,
        };
    }

    pub(super) fn failed(&mut self) {
        // An outage may be starting. A lone failure says nothing of the pace.
        if std::mem::replace(&mut self.has_just_failed, true) {
            self.successes = [0; 2];
        }
        self.ramp = self.ramp.map(|(step, _)| (step.div_ceil(2), 0));
    }
}
