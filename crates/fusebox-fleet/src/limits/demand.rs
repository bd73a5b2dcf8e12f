//! How fast calls come to a limiter, whether it grants them or not.

use std::time::Duration;

use fusebox::clock::Time;
use fusebox::{Pattern, RateLimiter};

use super::TICK;

/// The time constant with which the measured rate falls. It rises at once.
const DECAY_TIME: Duration = Duration::from_millis(300);

#[derive(Debug)]
pub(super) struct Demand {
    pub(super) per_second: f64,
    /// When a measurement last found that there had been a call.
    pub(super) called_at: Time,
    /// The limiter's total at `measured_at`.
    calls: u64,
    measured_at: Time,
}

impl Demand {
    pub(super) fn new(limiter: &RateLimiter) -> Self {
        let now = limiter.clock().now();
        Self {
            per_second: 0.0,
            called_at: now,
            calls: calls_to(limiter),
            measured_at: now,
        }
    }

    pub(super) fn measure(&mut self, limiter: &RateLimiter) {
        let calls = calls_to(limiter);
        let now = limiter.clock().now();
        let elapsed = (now - self.measured_at).max(TICK);
        let latest = calls.saturating_sub(self.calls) as f64 / elapsed.as_secs_f64();
        let kept = (-elapsed.div_duration_f64(DECAY_TIME)).exp();
        let decayed = self.per_second * kept + latest * (1.0 - kept);

        self.per_second = if decayed < 1e-3 {
            0.0
        } else {
            decayed.max(latest / 2.0)
        };
        if calls > self.calls {
            self.called_at = now;
        }
        self.calls = calls;
        self.measured_at = now;
    }
}

fn calls_to(limiter: &RateLimiter) -> u64 {
    let metrics = limiter.metrics();
    metrics.granted + metrics.refusals
}
