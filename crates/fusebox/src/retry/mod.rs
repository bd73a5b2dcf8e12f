//! Trying a failed call again.

mod budget;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use smol_str::SmolStr;

pub use budget::Budget;
pub use settings::{Settings, Waits};

use self::budget::Balance;
use crate::clock::Time;
use crate::counter::Counter;
use crate::error_filter::Classification;
use crate::events::{CallReport, EventKind};
use crate::outcome::Repeat;
use crate::pattern_core::{Locked, PatternCore, delegate_to_core};
use crate::pipeline::{CallFuture, Run};
use crate::{Builder, Clock, Error, InvalidSetting, Outcome, Pattern, PatternKind};

/// How many successes a thread counts before it tells the budget of them.
const BUDGET_BATCH: u64 = 32;

/// Makes a call again when it fails, after a wait. Clones share one retry, and its budget.
///
/// ```
/// use std::time::Duration;
/// use fusebox::{Backoff, Retry};
///
/// let backoff = Backoff::exponential(Duration::from_millis(1), 2.0).jitter(0.5);
/// let retry = Retry::builder("inventory").max_attempts(4).backoff(backoff).build()?;
///
/// let mut results = [Err("busy"), Err("busy"), Ok(7)].into_iter();
/// assert_eq!(retry.call(|| results.next().unwrap()), Ok(7));
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug)]
pub struct Retry(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    core: PatternCore<Settings, State>,
    succeeded_at_once: Counter,
    /// Calls whose last attempt was refused or said nothing. An outage brings these in floods.
    ended_without_outcome: Counter,
    has_budget: AtomicBool,
    may_count_refusals: AtomicBool,
}

#[derive(Debug)]
struct State {
    /// Without the calls that the counters have.
    metrics: Metrics,
    first_attempts: u64,
    balance: Balance,
}

/// How a retry's calls have ended, since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Calls whose first attempt succeeded.
    pub succeeded_at_once: u64,
    /// Calls that succeeded at a later attempt.
    pub succeeded_after_retry: u64,
    /// Calls that ended in an error that is not tried again, at whichever attempt.
    pub failed_without_retry: u64,
    /// Calls that ran out of attempts, time or budget.
    pub gave_up: u64,
    /// Attempts after the first.
    pub retries: u64,
    /// Retries that the budget did not allow.
    pub over_budget: u64,
}

/// What a retry ran out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutOf {
    /// It made the most attempts that it may.
    Attempts,
    /// The next wait would have ended after the deadline.
    Time,
    /// Its budget had nothing left.
    Budget,
}

/// A call whose every attempt returned an `Ok` that counts as a failure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("retry {retry:?} got no good result in {attempts} attempts")]
pub struct Exhausted {
    retry: SmolStr,
    attempts: u32,
}

/// What follows an attempt.
pub(crate) enum Decision {
    Done,
    Again(Duration),
    /// With the error that replaces an `Ok`, if there is to be one.
    GiveUp(Option<Exhausted>),
}

impl Retry {
    /// Starts from the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    /// Runs `call` until it succeeds or the retry gives up, sleeping on this thread in between.
    /// Every `Err` is tried again, and the last one is returned.
    #[inline]
    pub fn call<T, E>(&self, call: impl FnMut() -> Result<T, E>) -> Result<T, Error<E>> {
        self.call_with(Outcome::of, call)
    }

    /// As [`call`](Self::call), where `judge` says what each result means.
    #[inline]
    pub fn call_with<T, E>(
        &self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        call: impl FnMut() -> Result<T, E>,
    ) -> Result<T, Error<E>> {
        Run::new(self).call_blocking(judge, call)
    }

    /// As [`call`](Self::call), with a new future from `call` for each attempt, on any executor.
    #[inline]
    pub fn call_async<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl FnMut() -> F,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        self.call_async_with(Outcome::of, call)
    }

    /// As [`call_async`](Self::call_async), where `judge` says what each result means.
    #[inline]
    pub fn call_async_with<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        judge: impl Fn(&Result<T, E>) -> Outcome,
        call: impl FnMut() -> F,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        CallFuture::repeating(self, judge, call)
    }

    /// How its calls have ended.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = self.0.core.lock().state.metrics;
        metrics.succeeded_at_once += self.0.succeeded_at_once.get();
        metrics.failed_without_retry += self.0.ended_without_outcome.get();
        metrics
    }

    #[inline]
    pub(crate) fn succeeded_at_once(&self) {
        if self
            .0
            .succeeded_at_once
            .increment_own()
            .is_multiple_of(BUDGET_BATCH)
            && self.0.has_budget.load(Relaxed)
        {
            let now = self.0.core.clock.now();
            self.update_budget(&mut self.0.core.lock(), now);
        }
        self.0
            .core
            .routine(|| EventKind::Success(CallReport::default()));
    }

    #[inline]
    pub(crate) fn may_count_refusals(&self) -> bool {
        self.0.may_count_refusals.load(Relaxed)
    }

    #[inline]
    pub(crate) fn ended_without_outcome(&self) {
        self.0.ended_without_outcome.increment();
    }

    #[inline(never)]
    fn update_budget(
        &self,
        Locked {
            settings, state, ..
        }: &mut Locked<Settings, State>,
        now: Time,
    ) {
        if let Some(budget) = settings.budget {
            state.balance.update(budget, self.calls(state), now);
        }
    }

    fn calls(&self, state: &State) -> u64 {
        state.first_attempts + self.0.succeeded_at_once.get()
    }

    pub(crate) fn is_failure(&self, outcome: &Outcome) -> bool {
        self.0.core.lock().settings.errors.is_failure(outcome)
    }

    /// Decides what follows attempt number `attempts`, with `time_left` until any deadline.
    pub(crate) fn decide(&self, attempts: u32, outcome: &Outcome, time_left: Duration) -> Decision {
        let now = self.0.core.clock.now();
        let mut locked = self.0.core.lock();
        locked.state.first_attempts += u64::from(attempts == 1 && !outcome.is_refusal());
        self.update_budget(&mut locked, now);
        let Locked {
            settings,
            journal,
            state,
        } = &mut *locked;
        let error = outcome.error_type().cloned();
        let asked_for = match (settings.errors.classify(outcome), outcome.repeat()) {
            (Classification::Failure, Repeat::NotBefore(wait)) => {
                wait.min(settings.max_retry_after)
            }
            _ if *outcome == Outcome::Success => {
                state.metrics.succeeded_after_retry += 1;
                journal.write(now, EventKind::Recovered { attempts });
                return Decision::Done;
            }
            (classification, _) => {
                state.metrics.failed_without_retry += 1;
                // Refusals and results such as a 404 come in floods, and are no news.
                if classification != Classification::Success && !outcome.is_refusal() {
                    journal.write(
                        now,
                        EventKind::Ignored(CallReport {
                            elapsed: None,
                            error,
                        }),
                    );
                }
                return Decision::Done;
            }
        };

        let wait = (attempts < settings.max_attempts)
            .then(|| settings.waits.after(attempts).max(asked_for));

        let out_of = match wait {
            None => OutOf::Attempts,
            Some(wait) if wait >= time_left => OutOf::Time,
            Some(_)
                if !settings
                    .budget
                    .is_none_or(|budget| state.balance.spend(budget)) =>
            {
                OutOf::Budget
            }
            Some(wait) => {
                state.metrics.retries += 1;
                journal.write(
                    now,
                    EventKind::Retrying {
                        attempts,
                        wait,
                        error,
                    },
                );
                return Decision::Again(wait);
            }
        };
        state.metrics.gave_up += 1;
        state.metrics.over_budget += u64::from(out_of == OutOf::Budget);
        journal.write(
            now,
            EventKind::GaveUp {
                attempts,
                out_of,
                error,
            },
        );
        let exhausted = || Exhausted {
            retry: self.0.core.name.clone(),
            attempts,
        };
        Decision::GiveUp(settings.fail_when_exhausted.then(exhausted))
    }
}

impl Pattern for Retry {
    const KIND: PatternKind = PatternKind::Retry;

    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), InvalidSetting> {
        settings.validate()
    }

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        let state = State {
            metrics: Metrics::default(),
            first_attempts: 0,
            balance: Balance::new(0, clock.now()),
        };
        let core = PatternCore::new(Self::KIND, name, clock, state);
        let retry = Self(Arc::new(Shared {
            core,
            succeeded_at_once: Counter::default(),
            ended_without_outcome: Counter::default(),
            has_budget: false.into(),
            may_count_refusals: false.into(),
        }));
        retry.reconfigure(settings).map(|()| retry)
    }

    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        settings.validate()?;
        let mut locked = self.0.core.configure(settings.events, settings);
        self.0
            .may_count_refusals
            .store(locked.settings.errors.may_count_refusals(), Relaxed);
        let has_budget = locked.settings.budget.is_some();
        if self.0.has_budget.swap(has_budget, Relaxed) != has_budget {
            locked.state.balance = Balance::new(self.calls(&locked.state), self.0.core.clock.now());
        }
        Ok(())
    }

    delegate_to_core!();
}
