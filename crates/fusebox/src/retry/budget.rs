use crate::InvalidSetting;
use crate::clock::Time;
use crate::invalid_setting::require;

/// The retries that calls have earned decay over about this many seconds, so that a quiet morning
/// cannot pay for a retry storm in the afternoon.
const DECAY_SECONDS: f64 = 10.0;

/// A limit on retries, so that they cannot multiply the load on a dependency that is struggling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// Retries as a percentage of the calls of about the last 10 s. Default 20.
    pub percent: f64,
    /// Retries allowed each second on top of that, for when there are few calls. Default 10.
    pub floor_per_second: u32,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            percent: 20.0,
            floor_per_second: 10,
        }
    }
}

impl Budget {
    pub(super) fn validate(self) -> Result<(), InvalidSetting> {
        let is_valid = (0.0..=1000.0).contains(&self.percent);
        require(is_valid, "budget.percent", self.percent, "from 0 to 1,000")
    }
}

/// What is left of a [`Budget`]. Successes are added in batches, since adding takes a lock.
#[derive(Debug)]
pub(super) struct Balance {
    /// The retries earned, in hundredths of a retry, which keeps whole percentages exact.
    earned: f64,
    floor_spent: f64,
    calls: u64,
    updated: Time,
}

impl Balance {
    pub(super) fn new(calls: u64, now: Time) -> Self {
        Self {
            earned: 0.0,
            floor_spent: 0.0,
            calls,
            updated: now,
        }
    }

    /// Brings the balance up to `now`. `calls` counts every call ever made.
    pub(super) fn update(&mut self, budget: Budget, calls: u64, now: Time) {
        let elapsed = (now - self.updated).as_secs_f64();
        let age = elapsed / DECAY_SECONDS;
        // The new calls, which are few, are taken to have come evenly and to have decayed since.
        let undecayed = if age > 0.0 {
            -(-age).exp_m1() / age
        } else {
            1.0
        };
        let new_calls = calls.saturating_sub(self.calls) as f64;
        self.earned = self.earned * (-age).exp() + new_calls * budget.percent * undecayed;
        self.floor_spent =
            (self.floor_spent - elapsed * f64::from(budget.floor_per_second)).max(0.0);
        self.calls = calls;
        self.updated = self.updated.max(now);
    }

    /// Spends one retry, and returns false if none is left.
    pub(super) fn spend(&mut self, budget: Budget) -> bool {
        if self.earned >= 100.0 {
            self.earned -= 100.0;
        } else if self.floor_spent + 1.0 <= budget.floor_per_second.into() {
            self.floor_spent += 1.0;
        } else {
            return false;
        }
        true
    }
}
