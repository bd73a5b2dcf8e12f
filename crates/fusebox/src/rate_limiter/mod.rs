//! Limiting how often calls start.

mod leases;
mod meter;
mod permit_cache;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::MutexGuard;
use smol_str::SmolStr;

pub use settings::{Mode, Settings};

use self::meter::Meter;
use self::permit_cache::PermitCache;
use crate::clock::{Time, nanos};
use crate::counter::Counter;
use crate::events::EventKind;
use crate::pattern_core::{Locked, PatternCore, delegate_to_core};
use crate::pipeline::CallFuture;
use crate::{Builder, Clock, Error, InvalidSetting, Outcome, Pattern, PatternKind};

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

#[derive(Debug)]
struct Shared {
    core: PatternCore<Settings, State>,
    loans: PermitCache,
    /// Set while a call for one permit can be refused without the lock.
    shortage: AtomicCell<Option<Shortage>>,
    waiting: AtomicU64,
    refusals: Counter,
}

/// Permits that are lent count as taken and granted, until they come back.
#[derive(Debug)]
struct State {
    meter: Meter,
    granted: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Shortage {
    next_permit: Time,
    max_wait_nanos: u64,
    limit: u32,
    period: Duration,
}

impl State {
    fn grant(&mut self, permits: i64) {
        self.meter.take(permits);
        self.granted = self.granted.wrapping_add_signed(permits);
    }
}

/// A snapshot of a rate limiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Permits to be had now. Negative when later ones are reserved.
    pub available: i64,
    /// Calls that are waiting for their permits.
    pub waiting: u64,
    /// How long a call for one permit would have to wait now.
    pub next_wait: Duration,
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

    /// How long after the refusal the permits would have been there. It may be a few milliseconds
    /// too long, and is never too short.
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
        let state = State {
            meter: Meter::new(&settings, clock.now()),
            granted: 0,
        };
        let core = PatternCore::new(Self::KIND, name, clock, state);
        drop(core.configure(settings.events, settings));
        let (loans, shortage, waiting, refusals) = Default::default();
        Self(Arc::new(Shared {
            core,
            loans,
            shortage,
            waiting,
            refusals,
        }))
    }

    /// Runs `call` once it has one permit, sleeping on this thread until then.
    #[inline]
    pub fn call<T, E>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, Error<E>> {
        self.acquire_blocking(1)?;
        call().map_err(Error::Inner)
    }

    /// Runs `future` once it has one permit, on any executor.
    #[inline]
    pub fn call_async<T, E>(
        &self,
        future: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        CallFuture::once(self, Outcome::of, future)
    }

    /// Takes `permits` if they are there now, which more than the limit never are.
    #[inline]
    pub fn try_acquire(&self, permits: u32) -> Result<(), Refusal> {
        self.reserve(permits, || Duration::ZERO).map(drop)
    }

    /// Takes `permits`, waiting for them if that is allowed.
    pub async fn acquire(&self, permits: u32) -> Result<(), Refusal> {
        if let Some(wait) = self.reserve(permits, || Duration::MAX)? {
            let _waiting = Waiting(self);
            self.clock().sleep(wait).await;
        }
        Ok(())
    }

    /// As [`acquire`](Self::acquire), sleeping on this thread.
    #[inline]
    pub fn acquire_blocking(&self, permits: u32) -> Result<(), Refusal> {
        let Some(wait) = self.reserve(permits, || Duration::MAX)? else {
            return Ok(());
        };
        self.clock().sleep_blocking(wait);
        self.end_wait();
        Ok(())
    }

    /// A snapshot of its permits and totals.
    pub fn metrics(&self) -> Metrics {
        let State { meter, granted } = &self.settled().state;
        let waiting = self.0.waiting.load(Relaxed);
        let refusals = self.0.refusals.get();
        let next_wait = meter.wait_for(1, self.clock().now());
        Metrics {
            available: meter.available(),
            waiting,
            next_wait,
            granted: *granted,
            refusals,
        }
    }

    /// Whether nobody else holds it, and it remembers nothing that a new limiter would not.
    pub(crate) fn is_at_rest(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && self.settled().state.meter.is_full()
    }

    /// Takes `permits`, and says how long to wait for them, if at all. Whoever is told to wait must
    /// call [`end_wait`](Self::end_wait).
    #[inline]
    pub(crate) fn reserve(
        &self,
        permits: u32,
        patience: impl FnOnce() -> Duration,
    ) -> Result<Option<Duration>, Refusal> {
        if self.take_lent(permits) {
            return Ok(None);
        }
        self.reserve_unlent(permits, patience())
    }

    /// A failed subtraction of more than one could hide permits that are there.
    #[inline]
    fn take_lent(&self, permits: u32) -> bool {
        permits == 1 && self.0.loans.take_one(self.clock())
    }

    #[inline(never)]
    fn reserve_unlent(
        &self,
        permits: u32,
        patience: Duration,
    ) -> Result<Option<Duration>, Refusal> {
        if permits == 1
            && let Some(Shortage {
                next_permit,
                max_wait_nanos,
                limit,
                period,
            }) = self.0.shortage.load()
            && let wait = max_wait_nanos.min(nanos(patience))
            && let in_reach = Time::from_nanos(next_permit.as_nanos().saturating_sub(wait))
            && let Some(now) = self.clock().before(in_reach)
        {
            return Err(self.refusal(limit, period, next_permit - now));
        }
        self.reserve_locked(permits, patience)
    }

    #[inline(never)]
    fn reserve_locked(
        &self,
        permits: u32,
        patience: Duration,
    ) -> Result<Option<Duration>, Refusal> {
        let Locked {
            settings,
            journal,
            state,
        } = &mut *self.0.core.lock();
        let now = self.clock().now();
        if state.meter.has_new_cycle(now) || !state.meter.covers(permits) {
            state.grant(-self.0.loans.call_in());
        }
        state.meter.advance(now);
        let wait = state.meter.wait_for(permits, now);
        let is_refused =
            wait > settings.max_wait.min(patience) || !state.meter.can_promise(permits);
        if !is_refused {
            state.grant(permits.into());
        }
        journal.write(
            now,
            if is_refused {
                EventKind::Refused
            } else {
                EventKind::Admitted
            },
        );
        if !settings.events.routine {
            self.publish(settings, state, now);
        }
        if is_refused {
            return Err(self.refusal(settings.limit, settings.period, wait));
        }
        if wait.is_zero() {
            return Ok(None);
        }
        self.0.waiting.fetch_add(1, Relaxed);
        Ok(Some(wait))
    }

    /// Lets the next calls do without the lock, whether there is plenty or nothing.
    fn publish(&self, settings: &Settings, state: &mut State, now: Time) {
        let Settings {
            limit,
            period,
            max_wait,
            ..
        } = *settings;
        if let Some(until) = state.meter.cycle_end() {
            // Little enough that the other threads seldom have to call it in.
            let batch = state.meter.available() / 8;
            if batch > 0 {
                state.grant(batch - self.0.loans.lend(batch, until));
            }
        }
        if !state.meter.covers(1) {
            state.grant(-self.0.loans.call_in());
        }
        let shortage = (!state.meter.covers(1)).then(|| {
            let next_permit = now + state.meter.wait_for(1, now);
            let max_wait_nanos = if state.meter.can_promise(1) {
                nanos(max_wait)
            } else {
                0
            };
            Shortage {
                next_permit,
                max_wait_nanos,
                limit,
                period,
            }
        });
        if self.0.shortage.load() != shortage {
            self.0.shortage.store(shortage);
        }
    }

    #[inline]
    fn refusal(&self, limit: u32, period: Duration, retry_after: Duration) -> Refusal {
        self.0.refusals.increment();
        Refusal {
            limiter: self.0.core.name.clone(),
            limit,
            period,
            retry_after,
        }
    }

    pub(crate) fn end_wait(&self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }

    /// The lock, with the meter up to date and nothing lent.
    fn settled(&self) -> MutexGuard<'_, Locked<Settings, State>> {
        let mut locked = self.0.core.lock();
        let now = self.clock().now();
        locked.state.grant(-self.0.loans.call_in());
        locked.state.meter.advance(now);
        locked
    }
}

/// Only clones are equal.
impl PartialEq for RateLimiter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

struct Waiting<'a>(&'a RateLimiter);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.end_wait();
    }
}

impl Pattern for RateLimiter {
    const KIND: PatternKind = PatternKind::RateLimiter;

    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), InvalidSetting> {
        settings.validate()
    }

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        settings.validate()?;
        Ok(Self::with_valid(name, settings, clock))
    }

    /// The permits that are left or owed stay.
    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        settings.validate()?;
        let mut locked = self.settled();
        locked.state.meter.reconfigure(&settings);
        locked.journal.reconfigure(settings.events);
        locked.settings = settings;
        self.0.shortage.store(None);
        Ok(())
    }

    delegate_to_core!();
}
