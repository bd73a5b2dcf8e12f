use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Budget, Retry};
use crate::events::EventSettings;
use crate::invalid_setting::require;
use crate::{Backoff, Builder, ErrorFilter, ErrorType, InvalidSetting};

/// A retry's settings. The defaults are Resilience4j's.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The most attempts, the first one included. Default 3.
    pub max_attempts: u32,
    /// The waits between attempts. Default 500 ms each.
    pub waits: Waits,
    /// The longest wait that an error can ask for, as with `Retry-After`. Default 30 s.
    pub max_retry_after: Duration,
    /// A limit on retries as a share of all calls. Default: none.
    pub budget: Option<Budget>,
    /// Which error types are tried again.
    pub errors: ErrorFilter,
    /// If the last attempt is an `Ok` that counts as a failure, return
    /// [`Error::RetriesExhausted`](crate::Error::RetriesExhausted) in its place. Default off.
    pub fail_when_exhausted: bool,
    /// Which events the retry reports.
    pub events: EventSettings,
}

/// The waits between a retry's attempts.
#[derive(Clone)]
pub enum Waits {
    /// Waits that are fixed, growing or jittered.
    Backoff(Backoff),
    /// A function of the number of the attempt that failed, counted from 1. It is called under a
    /// lock.
    Custom(Arc<dyn Fn(u32) -> Duration + Send + Sync>),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            waits: Waits::Backoff(Duration::from_millis(500).into()),
            max_retry_after: Duration::from_secs(30),
            budget: None,
            errors: ErrorFilter::default(),
            fail_when_exhausted: false,
            events: EventSettings::default(),
        }
    }
}

impl Settings {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        require(
            self.max_attempts > 0,
            "max_attempts",
            self.max_attempts,
            "at least 1",
        )?;
        if let Waits::Backoff(backoff) = self.waits {
            backoff.validate("backoff")?;
        }
        self.budget.map_or(Ok(()), Budget::validate)?;
        self.events.validate()
    }
}

impl Waits {
    pub(super) fn after(&self, attempt: u32) -> Duration {
        match self {
            Self::Backoff(backoff) => backoff.wait(attempt),
            Self::Custom(wait) => wait(attempt),
        }
    }
}

impl PartialEq for Waits {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Backoff(one), Self::Backoff(other)) => one == other,
            (Self::Custom(one), Self::Custom(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

impl fmt::Debug for Waits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Backoff(backoff) => backoff.fmt(f),
            Self::Custom(_) => f.write_str("Custom"),
        }
    }
}

impl Builder<Retry> {
    /// Sets [`Settings::max_attempts`].
    pub fn max_attempts(self, attempts: u32) -> Self {
        self.with(|settings| settings.max_attempts = attempts)
    }

    /// Sets [`Settings::waits`] to a `Duration` or a [`Backoff`].
    pub fn backoff(self, backoff: impl Into<Backoff>) -> Self {
        self.with(|settings| settings.waits = Waits::Backoff(backoff.into()))
    }

    /// Sets [`Settings::waits`] to a function of the attempt that failed.
    pub fn backoff_with(self, wait: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.waits = Waits::Custom(Arc::new(wait)))
    }

    /// Sets [`Settings::max_retry_after`].
    pub fn max_retry_after(self, cap: Duration) -> Self {
        self.with(|settings| settings.max_retry_after = cap)
    }

    /// Sets [`Settings::budget`].
    pub fn budget(self, budget: Budget) -> Self {
        self.with(|settings| settings.budget = Some(budget))
    }

    /// Sets [`ErrorFilter::record`]: the types to try again.
    pub fn retry_on(self, types: impl IntoIterator<Item = ErrorType>) -> Self {
        self.with(|settings| settings.errors.record = types.into_iter().collect())
    }

    /// Sets [`ErrorFilter::ignore`].
    pub fn ignore(self, types: impl IntoIterator<Item = ErrorType>) -> Self {
        self.with(|settings| settings.errors.ignore = types.into_iter().collect())
    }

    /// Sets [`Settings::fail_when_exhausted`].
    pub fn fail_when_exhausted(self, on: bool) -> Self {
        self.with(|settings| settings.fail_when_exhausted = on)
    }
}
