use std::num::NonZeroUsize;
use std::thread::available_parallelism;
use std::time::Duration;

use super::ThreadPool;
use crate::events::EventSettings;
use crate::invalid_setting::require;
use crate::{Builder, InvalidSetting};

/// A thread pool's settings. The defaults are Resilience4j's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Threads that the pool starts before it queues anything, and keeps. Default: one fewer than
    /// there are cores, and at least 1.
    pub core_threads: u32,
    /// Threads that the pool grows to once the queue is full. Default: one for each core.
    pub max_threads: u32,
    /// How many jobs may wait for a thread. Default 100.
    pub queue: u32,
    /// How long a thread beyond the core ones stays idle before it ends. Default 20 ms.
    pub keep_alive: Duration,
    /// Which events the pool reports.
    pub events: EventSettings,
}

impl Default for Settings {
    fn default() -> Self {
        let cores = available_parallelism().map_or(1, NonZeroUsize::get) as u32;
        Self {
            core_threads: (cores - 1).max(1),
            max_threads: cores,
            queue: 100,
            keep_alive: Duration::from_millis(20),
            events: EventSettings::default(),
        }
    }
}

impl Settings {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        require(
            self.core_threads > 0,
            "core_threads",
            self.core_threads,
            "at least 1",
        )?;
        let holds_the_core = self.max_threads >= self.core_threads;
        require(
            holds_the_core,
            "max_threads",
            self.max_threads,
            "at least `core_threads`",
        )?;
        self.events.validate()
    }
}

impl Builder<ThreadPool> {
    /// Sets [`Settings::core_threads`] and [`Settings::max_threads`].
    pub fn threads(self, core: u32, max: u32) -> Self {
        self.with(|settings| {
            settings.core_threads = core;
            settings.max_threads = max;
        })
    }

    /// Sets [`Settings::queue`].
    pub fn queue(self, jobs: u32) -> Self {
        self.with(|settings| settings.queue = jobs)
    }

    /// Sets [`Settings::keep_alive`].
    pub fn keep_alive(self, idle: Duration) -> Self {
        self.with(|settings| settings.keep_alive = idle)
    }
}
