//! Permits that come from outside, in place of a limiter's own.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::RateLimiter;
use crate::clock::Time;

/// Batches of permits, each valid for a span of time. They are in time order, and none has ended.
#[derive(Debug, Default)]
pub(super) struct ExternalPermits {
    batches: VecDeque<(Range<Time>, i64)>,
    now: Time,
}

impl ExternalPermits {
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

    /// When the number of available permits next changes by itself.
    pub(super) fn next_change(&self) -> Option<Time> {
        self.batches.front().map(|(span, _)| {
            if span.start > self.now {
                span.start
            } else {
                span.end
            }
        })
    }

    /// The start of the first batch that has at least `permits` left.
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

    /// Takes permits from the first batch that has enough. A negative number returns cached
    /// permits, which came from the first batch.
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

/// Hooks for `fusebox-fleet`, which shares one limit between several processes.
impl RateLimiter {
    /// Changes how many permits the limiter has left for `span`; a new span starts with none. From
    /// the first call on, the limiter grants only these permits, and a call waits only for permits
    /// that the limiter already has.
    ///
    /// Spans must not overlap. `change` is called under the limiter's lock.
    #[doc(hidden)]
    pub fn lease(&self, span: Range<Time>, change: impl FnOnce(u32) -> u32) {
        let mut locked = self.lock_up_to_date();
        let external = locked.state.bucket.external.get_or_insert_default();
        external.advance(self.0.core.clock.now());
        external.change(span, change);
        self.0.shortage.store(None);
    }

    /// Returns the limiter to its own limit.
    #[doc(hidden)]
    pub fn end_leases(&self) {
        let mut locked = self.lock_up_to_date();
        locked.state.bucket.external = None;
        self.0.shortage.store(None);
    }
}
