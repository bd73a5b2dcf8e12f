use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Cause, Counts, Status};
use crate::clock::Time;
use crate::sync::{AtomicU64, LocalCounter};

/// A snapshot of a breaker.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// The breaker's state, and the cause of it.
    pub status: Status,
    /// Why the breaker last opened, if it is open, forced open or half-open.
    pub opened_because: Option<Cause>,
    /// The calls that the rule decides by: the probes when half-open, and when open, the calls that
    /// tripped the breaker.
    pub window: Counts,
    /// The probes that are in flight, and not overdue.
    pub probes_out: usize,
    /// The calls refused since `window` began.
    pub window_refusals: u64,
    /// Every call since the breaker was created, late results included. A reset leaves these alone.
    pub totals: Totals,
    /// How long calls took, if [`Settings::latency`](super::Settings::latency) is on.
    pub latency: Option<Box<Latency>>,
}

/// Counts that only go up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Calls that succeeded.
    pub successes: u64,
    /// Calls that failed.
    pub failures: u64,
    /// Calls that ended in an error that does not count.
    pub ignored: u64,
    /// Calls that were slow, whether they succeeded, failed or were cancelled.
    pub slow: u64,
    /// Calls that were refused.
    pub refusals: u64,
}

/// How long calls took, by their outcome.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latency {
    /// Calls that succeeded.
    pub successes: Histogram,
    /// Calls that failed.
    pub failures: Histogram,
    /// Calls that ended in an error that does not count.
    pub ignored: Histogram,
}

const BOUNDS_IN_MICROS: [u64; 17] = [
    250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 30_000_000, 60_000_000,
];
const BUCKETS: usize = BOUNDS_IN_MICROS.len() + 1;

/// Durations, counted in buckets from 250 µs to 60 s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    sum: Duration,
    max: Duration,
}

impl Histogram {
    /// The number of durations recorded.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The sum of the durations, each rounded to a microsecond.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The longest duration of the last one to two minutes, or since the last snapshot if that was
    /// longer ago.
    pub fn max(&self) -> Duration {
        self.max
    }

    /// Each bucket's inclusive upper bound and its own count. The last bound is `Duration::MAX`.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let bounds = BOUNDS_IN_MICROS.into_iter().map(Duration::from_micros);
        bounds.chain([Duration::MAX]).zip(self.counts)
    }
}

/// One thread's share of a [`Histogram`].
#[derive(Debug, Default)]
pub(super) struct ThreadHistogram {
    counts: [LocalCounter; BUCKETS],
    /// The sum, in microseconds. Nanoseconds would overflow within months on a thread that has
    /// thousands of calls in flight.
    micros: LocalCounter,
    /// The longest duration since the last snapshot, which resets it.
    longest: AtomicU64,
    /// The longest durations that snapshots saw in the minute before `minute`, and in `minute`
    /// itself.
    peaks: [AtomicU64; 2],
    minute: AtomicU64,
}

impl ThreadHistogram {
    pub(super) fn record(&self, nanos: u64) {
        let bucket = BOUNDS_IN_MICROS
            .iter()
            .take_while(|bound| nanos > *bound * 1000)
            .count();
        self.counts[bucket].add(1);
        self.micros.add(nanos.saturating_add(500) / 1000);
        if nanos > self.longest.load(Relaxed) {
            self.longest.fetch_max(nanos, Relaxed);
        }
    }

    /// Adds this thread's share to `histogram`. The caller must hold the breaker's lock.
    pub(super) fn add_to(&self, histogram: &mut Histogram, now: Time) {
        for (total, count) in histogram.counts.iter_mut().zip(&self.counts) {
            *total += count.get();
        }
        histogram.sum += Duration::from_micros(self.micros.get());
        histogram.max = histogram
            .max
            .max(Duration::from_nanos(self.recent_peak(now)));
    }

    fn recent_peak(&self, now: Time) -> u64 {
        let minute = (now - Time::ZERO).as_secs() / 60;
        let [earlier, latest] = &self.peaks;
        for _ in 0..minute
            .saturating_sub(self.minute.swap(minute, Relaxed))
            .min(2)
        {
            earlier.store(latest.swap(0, Relaxed), Relaxed);
        }
        latest.fetch_max(self.longest.swap(0, Relaxed), Relaxed);
        earlier.load(Relaxed).max(latest.load(Relaxed))
    }
}
