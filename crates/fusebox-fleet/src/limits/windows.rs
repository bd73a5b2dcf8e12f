//! How a limit is cut into the windows that Redis counts.

use std::time::Duration;

use fusebox::rate_limiter::{Mode, Settings};

/// A shorter window would be over before its permits had been leased.
const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(366 * 86_400);
const SLICES: u64 = 10;

/// Window `n` starts `n` lengths after the epoch, on the clock of Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Windows {
    pub(super) millis: u64,
    /// The permits in [`SLICES`] windows, since a slice of a smooth limit need not be a whole
    /// number.
    permits: u64,
}

impl Windows {
    pub(super) fn of(settings: &Settings) -> Self {
        let slices = if settings.mode == Mode::Smooth {
            SLICES as u32
        } else {
            1
        };
        let millis = (settings.period / slices)
            .clamp(SHORTEST, LONGEST)
            .as_nanos()
            .div_ceil(1_000_000);
        let permits = u128::from(settings.limit) * u128::from(SLICES) * millis * 1_000_000
            / settings.period.as_nanos();
        Self {
            millis: millis as u64,
            permits: permits.min(u128::from(u32::MAX) * u128::from(SLICES)) as u64,
        }
    }

    pub(super) fn length(self) -> Duration {
        Duration::from_millis(self.millis)
    }

    pub(super) fn capacity(self, window: u64) -> u32 {
        let before = |slice| self.permits * slice / SLICES;
        (before(window % SLICES + 1) - before(window % SLICES)) as u32
    }
}
