//! Limiting how often calls start.

mod external_permits;
mod permit_cache;
mod refusal;
mod reserve;
mod settings;
mod token_bucket;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::MutexGuard;

pub use refusal::Refusal;
pub use settings::{Mode, Settings};

use self::permit_cache::PermitCache;
use self::reserve::Shortage;
use self::token_bucket::TokenBucket;
use crate::counter::Counter;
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
    permit_cache: PermitCache,
    /// Set while the limiter is empty, so that a call for one permit can be refused without the
    /// lock.
    shortage: AtomicCell<Option<Shortage>>,
    waiting: AtomicU64,
    refusals: Counter,
}

/// The state behind the lock. Cached permits count as taken and granted until they are reclaimed.
#[derive(Debug)]
struct State {
    bucket: TokenBucket,
    granted: u64,
}

impl State {
    fn grant(&mut self, permits: i64) {
        self.bucket.take(permits);
        self.granted = self.granted.wrapping_add_signed(permits);
    }
}

/// A snapshot of a rate limiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The permits available now. The number is negative when later ones are reserved.
    pub available: i64,
    /// Calls that are waiting for their permits.
    pub waiting: u64,
    /// How long a call for one permit would have to wait now.
    pub next_wait: Duration,
    /// Permits granted since the limiter was created.
    pub granted: u64,
    /// Calls refused since the limiter was created.
    pub refusals: u64,
}

impl RateLimiter {
    /// Returns a builder with the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    pub(crate) fn with_valid(name: &str, settings: Settings, clock: Clock) -> Self {
        let state = State {
            bucket: TokenBucket::new(&settings, clock.now()),
            granted: 0,
        };
        let core = PatternCore::new(Self::KIND, name, clock, state);
        drop(core.configure(settings.events, settings));
        Self(Arc::new(Shared {
            core,
            permit_cache: PermitCache::default(),
            shortage: AtomicCell::new(None),
            waiting: AtomicU64::new(0),
            refusals: Counter::default(),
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

    /// Takes `permits` if they are available now. More permits than the limit are never available.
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

    /// Like [`acquire`](Self::acquire), but sleeps on this thread.
    #[inline]
    pub fn acquire_blocking(&self, permits: u32) -> Result<(), Refusal> {
        let Some(wait) = self.reserve(permits, || Duration::MAX)? else {
            return Ok(());
        };
        self.clock().sleep_blocking(wait);
        self.end_wait();
        Ok(())
    }

    /// A snapshot of the limiter's permits and totals.
    pub fn metrics(&self) -> Metrics {
        let State { bucket, granted } = &self.lock_up_to_date().state;
        let waiting = self.0.waiting.load(Relaxed);
        let refusals = self.0.refusals.get();
        let next_wait = bucket.wait_for(1, self.clock().now());
        Metrics {
            available: bucket.available(),
            waiting,
            next_wait,
            granted: *granted,
            refusals,
        }
    }

    /// Whether this is the only handle, and the limiter is in the same state as a new one.
    pub(crate) fn is_idle(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && self.lock_up_to_date().state.bucket.is_full()
    }

    /// Takes the lock, reclaims the cached permits, and brings the bucket up to date.
    fn lock_up_to_date(&self) -> MutexGuard<'_, Locked<Settings, State>> {
        let mut locked = self.0.core.lock();
        let now = self.clock().now();
        locked.state.grant(-self.0.permit_cache.reclaim());
        locked.state.bucket.advance(now);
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
        let mut locked = self.lock_up_to_date();
        locked.state.bucket.reconfigure(&settings);
        locked.journal.reconfigure(settings.events);
        locked.settings = settings;
        self.0.shortage.store(None);
        Ok(())
    }

    delegate_to_core!();
}
