use std::collections::VecDeque;
use std::time::Duration;

use super::{Call, Counts};
use crate::clock::{Time, nanos};

/// The calls of the latest few buckets of time. Only buckets that saw a call take memory.
#[derive(Clone, Debug)]
pub(in crate::breaker) struct TimeWindow {
    buckets: VecDeque<Bucket>,
    /// The width of one bucket, in nanoseconds. Buckets start at its multiples.
    width: u64,
    size: u32,
    counts: Counts,
}

#[derive(Clone, Copy, Debug)]
struct Bucket {
    end: Time,
    counts: Counts,
}

impl TimeWindow {
    pub(in crate::breaker) fn new(width: Duration, size: u32) -> Self {
        Self {
            buckets: VecDeque::new(),
            width: nanos(width),
            size,
            counts: Counts::default(),
        }
    }

    pub(in crate::breaker) fn counts(&self, now: Time) -> Counts {
        let mut counts = self.counts;
        for bucket in self
            .buckets
            .iter()
            .take_while(|bucket| self.has_expired(bucket, now))
        {
            counts -= bucket.counts;
        }
        counts
    }

    /// When the latest call's bucket ends. No call expires before then.
    pub(in crate::breaker) fn bucket_end(&self) -> Time {
        self.buckets.back().map_or(Time::ZERO, |bucket| bucket.end)
    }

    pub(in crate::breaker) fn record(&mut self, call: Call) -> Counts {
        self.expire(call.at);
        if call.at >= self.bucket_end() {
            let start = call.at.as_nanos() / self.width * self.width;
            let end = Time::from_nanos(start.saturating_add(self.width));
            self.buckets.push_back(Bucket {
                end,
                counts: Counts::default(),
            });
        }
        self.add_to_latest(call.into());
        self.counts
    }

    pub(in crate::breaker) fn record_successes(&mut self, count: u64) {
        self.add_to_latest(Counts {
            calls: count,
            ..Counts::default()
        });
    }

    /// Resizes the window, and keeps the latest buckets that fit.
    pub(in crate::breaker) fn resize(&mut self, width: Duration, size: u32, now: Time) {
        self.expire(now);
        self.width = nanos(width);
        self.size = size;
    }

    fn expire(&mut self, now: Time) {
        while let Some(&oldest) = self
            .buckets
            .front()
            .filter(|bucket| self.has_expired(bucket, now))
        {
            self.counts -= oldest.counts;
            self.buckets.pop_front();
        }
    }

    fn add_to_latest(&mut self, counts: Counts) {
        if let Some(latest) = self.buckets.back_mut() {
            latest.counts += counts;
            self.counts += counts;
        }
    }

    fn has_expired(&self, bucket: &Bucket, now: Time) -> bool {
        let later_buckets = self.width.saturating_mul(u64::from(self.size - 1));
        now.as_nanos() >= bucket.end.as_nanos().saturating_add(later_buckets)
    }
}
