//! Sliding windows of recent calls, which the rules evaluate.

mod calls;
mod time;

use std::ops::{AddAssign, SubAssign};

pub(super) use calls::CallWindow;
pub(super) use time::TimeWindow;

use super::Call;

/// How many calls a window holds, and how they went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The number of calls.
    pub calls: u64,
    /// Calls that failed, slow or not.
    pub failed: u64,
    /// Calls that were slow, failed or not.
    pub slow: u64,
    /// Calls that were slow and failed.
    pub slow_failed: u64,
}

impl Counts {
    /// Counts for a rule that remembers only failures.
    pub fn failures(failed: u64) -> Self {
        Self {
            calls: failed,
            failed,
            ..Self::default()
        }
    }

    /// The percentage of calls that failed; 0 if there are none.
    #[inline]
    pub fn failure_rate(&self) -> f32 {
        self.percentage(self.failed)
    }

    /// The percentage of calls that were slow; 0 if there are none.
    #[inline]
    pub fn slow_call_rate(&self) -> f32 {
        self.percentage(self.slow)
    }

    /// Computes in `f32` and in this order, as Resilience4j rounds: 2 of 3 must meet a limit of
    /// 66.666667.
    #[inline]
    fn percentage(&self, part: u64) -> f32 {
        part as f32 * 100.0 / self.calls.max(1) as f32
    }
}

impl From<Call> for Counts {
    #[inline]
    fn from(Call { failed, slow, .. }: Call) -> Self {
        let slow_failed = (failed && slow).into();
        Self {
            calls: 1,
            failed: failed.into(),
            slow: slow.into(),
            slow_failed,
        }
    }
}

impl AddAssign for Counts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.failed += other.failed;
        self.slow += other.slow;
        self.slow_failed += other.slow_failed;
    }
}

impl SubAssign for Counts {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        self.calls -= other.calls;
        self.failed -= other.failed;
        self.slow -= other.slow;
        self.slow_failed -= other.slow_failed;
    }
}
