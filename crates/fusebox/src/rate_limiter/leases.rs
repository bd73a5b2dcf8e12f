//! Permits that come from outside, in place of a limiter's own.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::RateLimiter;
use crate::clock::Time;

/// Plain data, as the meter is. The batches are in the order of their times, and none has ended.
#[derive(Debug, Default)]
pub(super) struct Leases {
    batches: VecDeque<(Range<Time>, i64)>,
    now: Time,
}

impl Leases {
    pub(super) fn advance(&mut self, now: Time) {
        self.now = now;
        while self
            .batches
            .pop_front_if(|(span, _)| span.end <= now)
            .is_some()
        {}
    }

    pub(super) fn available(&self) -> i64 {
        self.batches
            .front()
            .filter(|(span, _)| span.start <= self.now)
            .map_or(0, |(_, left)| *left)
    }

    /// When what is available next changes by itself.
    pub(super) fn next_change(&self) -> Option<Time> {
        self.batches.front().map(|(span, _)| {
            if span.start > self.now {
                span.start
            } else {
                span.end
            }
        })
    }

    /// When the first batch that has enough begins.
    pub(super) fn first_with(&self, permits: u32) -> Option<Time> {
        self.batches
            .iter()
            .find(|(_, left)| *left >= permits.into())
            .map(|(span, _)| span.start)
    }

    pub(super) fn wait_for(&self, permits: u32, now: Time) -> Duration {
        let at = self.first_with(permits).or_else(|| self.next_change());
        if permits == 0 {
            Duration::ZERO
        } else {
            at.unwrap_or(now) - now
        }
    }

    /// What is given back was lent from the first batch.
    pub(super) fn take(&mut self, permits: i64) {
        if let Some((_, left)) = self.batches.iter_mut().find(|(_, left)| *left >= permits) {
            *left -= permits;
        }
    }

    fn change(&mut self, span: Range<Time>, change: impl FnOnce(u32) -> u32) {
        let index = self
            .batches
            .partition_point(|(other, _)| other.start < span.start);
        if self
            .batches
            .get(index)
            .is_none_or(|(other, _)| other.start != span.start)
        {
            self.batches.insert(index, (span, 0));
        }
        let left = &mut self.batches[index].1;
        *left = change(u32::try_from(*left).unwrap_or_default()).into();
        self.advance(self.now);
    }
}

/// For a limit that several processes share.
impl RateLimiter {
    /// Changes how many permits it has left for `span`, which starts with none. From the first call
    /// on, it grants these permits alone, and a call waits only for those that it has been given.
    ///
    /// Spans must not overlap. `change` is called under the limiter's lock.
    pub fn lease(&self, span: Range<Time>, change: impl FnOnce(u32) -> u32) {
        let mut locked = self.settled();
        let leases = locked.state.meter.leases.get_or_insert_default();
        leases.advance(self.0.core.clock.now());
        leases.change(span, change);
        self.0.shortage.store(None);
    }

    /// Goes back to its own limit.
    pub fn end_leases(&self) {
        let mut locked = self.settled();
        locked.state.meter.leases = None;
        self.0.shortage.store(None);
    }
}
