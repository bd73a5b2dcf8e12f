//! Limiting how long a call may take.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use smol_str::SmolStr;

use crate::blocking::block_on;
use crate::clock::nanos;
use crate::counter::Counter;
use crate::events::{CallReport, EventKind, EventSettings};
use crate::pattern_core::{PatternCore, delegate_to_core};
use crate::pipeline::CallFuture;
use crate::{
    Builder, Clock, Error, ErrorType, InvalidSetting, Outcome, Pattern, PatternKind, ThreadPool,
};

/// Ends calls that take too long. Clones share one limiter.
///
/// ```
/// use std::future::pending;
/// use std::time::Duration;
/// use fusebox::{Error, TimeLimiter};
///
/// let limiter = TimeLimiter::builder("inventory").limit(Duration::from_millis(5)).build()?;
/// # futures_lite::future::block_on(async {
/// let hung = limiter.call_async(pending::<Result<(), ()>>()).await;
/// assert!(matches!(hung, Err(Error::TimedOut(_))));
/// # });
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug)]
pub struct TimeLimiter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// Its metrics are without the successes.
    core: PatternCore<Settings, Metrics>,
    limit_nanos: AtomicU64,
    successes: Counter,
}

/// A time limiter's settings. The defaults are Resilience4j's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The longest that a call may take. Default 1 s.
    pub limit: Duration,
    /// Which events it reports.
    pub events: EventSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limit: Duration::from_secs(1),
            events: EventSettings::default(),
        }
    }
}

impl Builder<TimeLimiter> {
    /// Sets [`Settings::limit`].
    pub fn limit(self, limit: Duration) -> Self {
        self.with(|settings| settings.limit = limit)
    }
}

/// How a time limiter's calls have ended, since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Calls that succeeded in time.
    pub successes: u64,
    /// Calls that failed in time.
    pub failures: u64,
    /// Calls that ran out of time.
    pub timeouts: u64,
}

/// A call that ran out of time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timeout {
    pub(crate) limiter: Option<SmolStr>,
    pub(crate) limit: Duration,
}

impl Timeout {
    /// The time limiter's name, or `None` if it was a pipeline's total deadline.
    pub fn name(&self) -> Option<&str> {
        self.limiter.as_deref()
    }

    /// The time that the call had.
    pub fn limit(&self) -> Duration {
        self.limit
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.limiter {
            Some(name) => write!(
                f,
                "time limiter {name:?} ended the call after {:?}",
                self.limit
            ),
            None => write!(f, "the call reached its total deadline of {:?}", self.limit),
        }
    }
}

impl std::error::Error for Timeout {}

impl TimeLimiter {
    /// Starts from the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    /// Runs `future` on any executor, and drops it if it is not done in time.
    #[inline]
    pub fn call_async<T, E>(
        &self,
        future: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        CallFuture::once(self, Outcome::of, future)
    }

    /// Runs blocking work on `pool`, and stops waiting for it if it is not done in time.
    ///
    /// **The thread goes on.** Nothing can stop blocking work from outside, so it keeps its thread
    /// until it ends, and its result is then dropped.
    pub fn call_on<T: Send + 'static, E: Send + 'static>(
        &self,
        pool: &ThreadPool,
        call: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Result<T, Error<E>> {
        block_on(self.call_async(pool.call_async(call))).map_err(Error::unnest)
    }

    /// The longest that a call may take.
    pub fn limit(&self) -> Duration {
        Duration::from_nanos(self.0.limit_nanos.load(Relaxed))
    }

    /// How its calls have ended.
    pub fn metrics(&self) -> Metrics {
        Metrics {
            successes: self.0.successes.get(),
            ..self.0.core.lock().state
        }
    }

    pub(crate) fn timeout(&self) -> Timeout {
        Timeout {
            limiter: Some(self.0.core.name.clone()),
            limit: self.limit(),
        }
    }

    #[inline]
    pub(crate) fn succeeded(&self) {
        self.0.successes.increment();
        self.0
            .core
            .routine(|| EventKind::Success(CallReport::default()));
    }

    /// Counts a call that did not simply succeed.
    pub(crate) fn record(&self, outcome: &Outcome) {
        match outcome.error_type() {
            Some(error) if error.is_refusal() => {}
            Some(error) if *error == ErrorType::TIMEOUT => {
                self.0
                    .core
                    .report(EventKind::TimedOut, |metrics| metrics.timeouts += 1);
            }
            Some(error) if !error.fails_by_default() => self.succeeded(),
            error => {
                let report = CallReport {
                    elapsed: None,
                    error: error.cloned(),
                };
                self.0
                    .core
                    .report(EventKind::Failure(report), |metrics| metrics.failures += 1);
            }
        }
    }
}

impl Pattern for TimeLimiter {
    const KIND: PatternKind = PatternKind::TimeLimiter;

    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), InvalidSetting> {
        settings.events.validate()
    }

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        clock.calibrate();
        let core = PatternCore::new(Self::KIND, name, clock, Metrics::default());
        let limiter = Self(Arc::new(Shared {
            core,
            limit_nanos: 0.into(),
            successes: Counter::default(),
        }));
        limiter.reconfigure(settings).map(|()| limiter)
    }

    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        Self::validate(&settings)?;
        let _locked = self.0.core.configure(settings.events, settings);
        self.0.limit_nanos.store(nanos(settings.limit), Relaxed);
        Ok(())
    }

    delegate_to_core!();
}
