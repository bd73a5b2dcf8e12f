use std::hash::Hash;
use std::time::Duration;

use super::Cache;
use crate::events::EventSettings;
use crate::invalid_setting::require;
use crate::{Builder, InvalidSetting};

/// A cache's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The most values that the cache holds. Default 10,000.
    pub capacity: u32,
    /// How long a value is fresh. Default 60 s.
    pub expiry: Duration,
    /// How long an expired value may stand in for a load that fails. Default: not at all.
    pub stale_limit: Duration,
    /// Which events the cache reports.
    pub events: EventSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            capacity: 10_000,
            expiry: Duration::from_secs(60),
            stale_limit: Duration::ZERO,
            events: EventSettings::default(),
        }
    }
}

impl Settings {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        require(self.capacity > 0, "capacity", self.capacity, "at least 1")?;
        self.events.validate()
    }
}

impl<K, V> Builder<Cache<K, V>>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// Sets [`Settings::capacity`].
    pub fn capacity(self, values: u32) -> Self {
        self.with(|settings| settings.capacity = values)
    }

    /// Sets [`Settings::expiry`].
    pub fn expiry(self, fresh_for: Duration) -> Self {
        self.with(|settings| settings.expiry = fresh_for)
    }

    /// Sets [`Settings::stale_limit`].
    pub fn stale_limit(self, limit: Duration) -> Self {
        self.with(|settings| settings.stale_limit = limit)
    }
}
