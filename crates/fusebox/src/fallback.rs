//! A substitute value for a call that fails.

use std::sync::Arc;

use crate::component::{Component, Metric, Snapshot};
use crate::counter::Counter;
use crate::events::{CallReport, EventKind, EventSettings};
use crate::pattern_core::{PatternCore, delegate_to_core};
use crate::{Builder, Clock, InvalidSetting, Pattern, PatternKind};

/// Replaces an error with a value, and counts how often. Clones share one count.
///
/// A fallback goes outside everything else, so that what it serves is never retried, recorded or
/// cached.
///
/// ```
/// use fusebox::{Breaker, Error, Fallback};
///
/// let breaker = Breaker::builder("recommendations").build()?;
/// let fallback = Fallback::builder("recommendations").build()?;
///
/// let titles = breaker.call(|| Err("connection refused"));
/// assert_eq!(fallback.or(titles.clone(), "popular"), "popular");
///
/// let only_if_refused = |error| match error {
///     Error::BreakerOpen(_) => Ok("popular"),
///     other => Err(other),
/// };
/// assert_eq!(fallback.or_else(titles, only_if_refused), Err(Error::Inner("connection refused")));
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fallback(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    core: PatternCore<Settings, Metrics>,
    served: Counter,
}

/// A fallback's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Which events the fallback reports.
    pub events: EventSettings,
}

/// What a fallback has done since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Errors that were replaced with a value.
    pub served: u64,
    /// Errors for which the fallback had no value.
    pub failures: u64,
}

impl Fallback {
    /// Returns a builder with the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    /// Returns the result's value, or else `value`.
    pub fn or<T, E>(&self, result: Result<T, E>, value: T) -> T {
        result.unwrap_or_else(|_| {
            self.count(true);
            value
        })
    }

    /// Returns the result's value, or else calls `recover` with its error.
    pub fn or_else<T, E, F>(
        &self,
        result: Result<T, E>,
        recover: impl FnOnce(E) -> Result<T, F>,
    ) -> Result<T, F> {
        result.or_else(|error| self.counted(recover(error)))
    }

    /// Like [`or_else`](Self::or_else), but `recover` is asynchronous.
    pub async fn or_else_async<T, E, F, R: Future<Output = Result<T, F>>>(
        &self,
        result: Result<T, E>,
        recover: impl FnOnce(E) -> R,
    ) -> Result<T, F> {
        match result {
            Ok(value) => Ok(value),
            Err(error) => self.counted(recover(error).await),
        }
    }

    /// A snapshot of the fallback's totals.
    pub fn metrics(&self) -> Metrics {
        Metrics {
            served: self.0.served.get(),
            ..self.0.core.lock().state
        }
    }

    fn counted<T, F>(&self, recovered: Result<T, F>) -> Result<T, F> {
        self.count(recovered.is_ok());
        recovered
    }

    fn count(&self, served: bool) {
        if served {
            self.0.served.increment();
            self.0.core.routine(|| EventKind::FellBack);
        } else {
            self.0
                .core
                .report(EventKind::Failure(CallReport::default()), |metrics| {
                    metrics.failures += 1
                });
        }
    }
}

impl Pattern for Fallback {
    const KIND: PatternKind = PatternKind::Fallback;

    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), InvalidSetting> {
        settings.events.validate()
    }

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        let core = PatternCore::new(Self::KIND, name, clock, Metrics::default());
        let fallback = Self(Arc::new(Shared {
            core,
            served: Counter::default(),
        }));
        fallback.reconfigure(settings).map(|()| fallback)
    }

    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        Self::validate(&settings)?;
        drop(self.0.core.configure(settings.events, settings));
        Ok(())
    }

    fn as_component(&self) -> Option<(&'static str, Arc<dyn Component>)> {
        Some(("fallback", Arc::new(self.clone())))
    }

    delegate_to_core!();
}

impl Component for Fallback {
    fn snapshot(&self) -> Snapshot {
        const CALLS: Metric = Metric::counter(
            "calls",
            "Errors, by whether the fallback had a value for them.",
        );
        let Metrics { served, failures } = self.metrics();
        Snapshot::default().with_kinds(&CALLS, [("served", served), ("failed", failures)])
    }
}
