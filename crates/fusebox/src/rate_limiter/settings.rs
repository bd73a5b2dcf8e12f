use std::time::Duration;

use super::RateLimiter;
use crate::component::HealthIndicator;
use crate::events::EventSettings;
use crate::invalid_setting::require;
use crate::{Builder, InvalidSetting};

/// A rate limiter's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How many permits each period brings. Default 50.
    pub limit: u32,
    /// The period. Default 1 s.
    pub period: Duration,
    /// The longest that a call waits for its permits. Default 5 s.
    pub max_wait: Duration,
    /// How a period's permits are handed out. Default: in fixed cycles.
    pub mode: Mode,
    /// Which events the limiter reports.
    pub events: EventSettings,
    /// Whether the limit is for all replicas together, once they have joined a fleet. Default off.
    pub is_shared: bool,
    /// What the limiter contributes to the health endpoint. Default: nothing.
    pub health: HealthIndicator,
}

/// How a rate limiter hands out its permits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// All permits arrive at the start of each period, as Resilience4j does. Twice the limit can
    /// pass in a moment, at the end of one cycle and the start of the next.
    Fixed,
    /// Permits arrive one at a time, evenly spaced. Unused ones are saved up, to at most the limit.
    Smooth,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limit: 50,
            period: Duration::from_secs(1),
            max_wait: Duration::from_secs(5),
            mode: Mode::Fixed,
            events: EventSettings::default(),
            is_shared: false,
            health: HealthIndicator::Off,
        }
    }
}

impl Settings {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        require(self.limit > 0, "limit", self.limit, "at least 1")?;
        require(!self.period.is_zero(), "period", self.period, "above zero")?;
        self.events.validate()
    }
}

impl Builder<RateLimiter> {
    /// Sets [`Settings::limit`] and [`Settings::period`].
    pub fn limit(self, limit: u32, period: Duration) -> Self {
        self.with(|settings| {
            settings.limit = limit;
            settings.period = period;
        })
    }

    /// Sets [`Settings::max_wait`].
    pub fn max_wait(self, wait: Duration) -> Self {
        self.with(|settings| settings.max_wait = wait)
    }

    /// Sets [`Settings::is_shared`].
    pub fn shared(self, on: bool) -> Self {
        self.with(|settings| settings.is_shared = on)
    }

    /// Sets [`Settings::mode`].
    pub fn mode(self, mode: Mode) -> Self {
        self.with(|settings| settings.mode = mode)
    }
}
