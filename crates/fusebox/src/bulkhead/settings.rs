use std::time::Duration;

use super::Bulkhead;
use crate::events::EventSettings;
use crate::invalid_setting::require;
use crate::{Builder, InvalidSetting};

/// A bulkhead's settings. The defaults are Resilience4j's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How many calls may run at once. Default 25.
    pub max_calls: u32,
    /// The longest that a call waits for a slot. Default: not at all.
    pub max_wait: Duration,
    /// How many calls may wait; any more are refused at once. Default 10,000.
    pub max_waiting: u32,
    /// Which events the bulkhead reports.
    pub events: EventSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_calls: 25,
            max_wait: Duration::ZERO,
            max_waiting: 10_000,
            events: EventSettings::default(),
        }
    }
}

impl Settings {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        let fits = i32::try_from(self.max_calls).is_ok();
        require(fits, "max_calls", self.max_calls, "at most 2,147,483,647")?;
        self.events.validate()
    }
}

impl Builder<Bulkhead> {
    /// Sets [`Settings::max_calls`].
    pub fn max_calls(self, calls: u32) -> Self {
        self.with(|settings| settings.max_calls = calls)
    }

    /// Sets [`Settings::max_wait`].
    pub fn max_wait(self, wait: Duration) -> Self {
        self.with(|settings| settings.max_wait = wait)
    }

    /// Sets [`Settings::max_waiting`].
    pub fn max_waiting(self, calls: u32) -> Self {
        self.with(|settings| settings.max_waiting = calls)
    }
}
