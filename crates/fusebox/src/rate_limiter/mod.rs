//! Limiting how often calls start.

mod meter;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use smol_str::SmolStr;

pub use settings::{Mode, Settings};

use self::meter::Meter;
use crate::base::{Base, Locked, delegate_to_base};
use crate::clock::Time;
use crate::events::EventKind;
use crate::pipeline::{CallFuture, Run, Weighted};
use crate::{Builder, Clock, Error, InvalidSetting, Outcome, Pattern, PatternKind, Rejection};

/// Lets calls start at no more than a given rate. Clones share one limiter.
///
/// A call that would have to wait too long is refused at once. Otherwise its permits are reserved,
/// and are not given back if it is cancelled.
///
/// ```
/// use std::time::Duration;
/// use fusebox::RateLimiter;
///
/// let limiter = RateLimiter::builder("geocoder").limit(10, Duration::from_secs(60)).build()?;
/// assert!(limiter.try_acquire(9).is_ok());
/// assert_eq!(limiter.call(|| Ok::<_, ()>("found")), Ok("found"));
/// assert!(limiter.call(|| Ok::<_, ()>("found")).is_err());
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug)]
pub struct RateLimiter(Arc<Shared>);

/// In fixed mode, the lock's holder lends the cycle's permits to `pool`, where a call can take one
/// with a single subtraction. The next holder takes back what is left.
#[derive(Debug)]
struct Shared {
    base: Base<Settings, State>,
    /// Below zero it is empty, and the number means nothing.
    pool: CachePadded<AtomicI64>,
    /// When the pool's permits expire. Zero while none are lent.
    pool_until: AtomicU64,
    waiting: AtomicU64,
}

#[derive(Debug)]
struct State {
    meter: Meter,
    lent: i64,
    granted: u64,
    refusals: u64,
}

/// A snapshot of a rate limiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Permits to be had now. Negative when later ones are reserved.
    pub available: i64,
    /// Calls that are waiting for their permits.
    pub waiting: u64,
    /// Permits granted since it was made.
    pub granted: u64,
    /// Calls refused since it was made.
    pub refusals: u64,
}

/// A rate limiter's refusal of a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "rate limiter {limiter:?} is at its limit of {limit} in {period:?}; try again in {retry_after:.1?}"
)]
pub struct Refusal {
    limiter: SmolStr,
    limit: u32,
    period: Duration,
    retry_after: Duration,
}

impl Refusal {
    /// The limiter's name.
    pub fn name(&self) -> &str {
        &self.limiter
    }

    /// How long after the refusal the permits would have been there.
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }
}

impl RateLimiter {
    /// Starts from the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    pub(crate) fn with_valid(name: &str, settings: Settings, clock: Clock) -> Self {
        let state =
            State { meter: Meter::new(&settings, clock.now()), lent: 0, granted: 0, refusals: 0 };
        let base = Base::new(Self::KIND, name, clock, state);
        drop(base.configure(settings.events, settings));
        let (pool, pool_until, waiting) = Default::default();
        Self(Arc::new(Shared { base, pool, pool_until, waiting }))
    }

    /// Runs `call` once it has one permit, sleeping on this thread until then.
    #[inline]
    pub fn call<T, E>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, Error<E>> {
        self.acquire_blocking(1).map_err(Rejection::widen)?;
        call().map_err(Error::Inner)
    }

    /// Runs `future` once it has one permit, on any executor.
    #[inline]
    pub fn call_async<T, E>(
        &self,
        future: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        CallFuture::once(Weighted(self, 1), Outcome::of, future)
    }

    /// Takes `permits` if they are there now.
    #[inline]
    pub fn try_acquire(&self, permits: u32) -> Result<(), Refusal> {
        self.reserve(permits, || Duration::ZERO).map(drop)
    }

    /// Takes `permits`, waiting for them if that is allowed.
    pub async fn acquire(&self, permits: u32) -> Result<(), Rejection> {
        Run::new(Weighted(self, permits)).admit().await
    }

    /// As [`acquire`](Self::acquire), sleeping on this thread.
    #[inline]
    pub fn acquire_blocking(&self, permits: u32) -> Result<(), Rejection> {
        Run::new(Weighted(self, permits)).admit_blocking()
    }

    /// A snapshot of its permits and totals.
    pub fn metrics(&self) -> Metrics {
        self.update(|Locked { state, .. }, _| Metrics {
            available: state.meter.available(),
            waiting: self.0.waiting.load(Relaxed),
            granted: state.granted,
            refusals: state.refusals,
        })
    }

    /// Whether nobody else holds it, and it remembers nothing that a new limiter would not.
    pub(crate) fn is_at_rest(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && self.update(|locked, _| locked.state.meter.is_full())
    }

    /// Takes `permits`, and says how long to wait for them, if at all. Whoever is told to wait must
    /// call [`end_wait`](Self::end_wait).
    #[inline]
    pub(crate) fn reserve(
        &self,
        permits: u32,
        patience: impl FnOnce() -> Duration,
    ) -> Result<Option<Duration>, Refusal> {
        let Shared { base, pool, pool_until, .. } = &*self.0;
        let until = Time::from_nanos(pool_until.load(SeqCst));
        // A failed subtraction of more than one could hide permits that are there.
        let is_pooled = permits == 1 && until != Time::ZERO && base.clock.before(until).is_some();
        if is_pooled && pool.fetch_sub(1, SeqCst) > 0 {
            return Ok(None);
        }
        self.reserve_locked(permits, patience())
    }

    fn reserve_locked(
        &self,
        permits: u32,
        patience: Duration,
    ) -> Result<Option<Duration>, Refusal> {
        self.update(|Locked { settings, journal, state }, now| {
            let wait = state.meter.wait_for(permits, now);
            if wait > settings.max_wait.min(patience) {
                state.refusals += 1;
                journal.write(now, EventKind::Refused);
                let (limiter, Settings { limit, period, .. }) =
                    (self.0.base.name.clone(), *settings);
                return Err(Refusal { limiter, limit, period, retry_after: wait });
            }
            state.meter.take(permits.into());
            state.granted += u64::from(permits);
            journal.write(now, EventKind::Admitted);
            if wait.is_zero() {
                return Ok(None);
            }
            self.0.waiting.fetch_add(1, Relaxed);
            Ok(Some(wait))
        })
    }

    pub(crate) fn end_wait(&self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }

    /// Runs `change` under the lock, with the meter up to date.
    fn update<T>(&self, change: impl FnOnce(&mut Locked<Settings, State>, Time) -> T) -> T {
        let Shared { base, pool, pool_until, .. } = &*self.0;
        let mut locked = base.lock();
        let state = &mut locked.state;
        if state.lent > 0 {
            let taken = state.lent - pool.swap(0, SeqCst).max(0);
            state.meter.take(taken);
            state.granted += taken as u64;
        }
        let now = base.clock.now();
        state.meter.advance(now);

        let result = change(&mut locked, now);

        let Locked { settings, state, .. } = &mut *locked;
        let until = state.meter.cycle_end().filter(|_| !settings.events.routine);
        state.lent = until.map_or(0, |_| state.meter.available().max(0));
        if state.lent > 0 {
            pool.store(state.lent, SeqCst);
        }
        let until = until.filter(|_| state.lent > 0).unwrap_or(Time::ZERO).as_nanos();
        if pool_until.load(Relaxed) != until {
            pool_until.store(until, SeqCst);
        }
        result
    }
}

impl Pattern for RateLimiter {
    const KIND: PatternKind = PatternKind::RateLimiter;

    type Settings = Settings;

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        settings.validate()?;
        Ok(Self::with_valid(name, settings, clock))
    }

    /// The permits that are left or owed stay.
    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        settings.validate()?;
        self.update(|locked, _| {
            locked.state.meter.reconfigure(&settings);
            locked.journal.reconfigure(settings.events);
            locked.settings = settings;
        });
        Ok(())
    }

    delegate_to_base!();
}
