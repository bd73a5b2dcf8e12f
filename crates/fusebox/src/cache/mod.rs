//! Caching values, and serving a stale one when a load fails.

mod component;
mod loads;
mod miss;
mod settings;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub use settings::Settings;

use self::loads::Loads;
use crate::blocking::block_on;
use crate::clock::{Time, nanos};
use crate::component::Component;
use crate::counter::Counter;
use crate::events::EventKind;
use crate::pattern_core::{PatternCore, delegate_to_core};
use crate::{Builder, Clock, InvalidSetting, Pattern, PatternKind};

/// A bounded cache that loads each missing key once, however many callers want it. Clones share
/// one cache. Errors are never stored.
///
/// Put the guarded call inside the load, and any fallback outside.
///
/// ```
/// use std::time::Duration;
/// use fusebox::{Cache, ManualClock};
///
/// let minute = Duration::from_secs(60);
/// let clock = ManualClock::new();
/// let prices = Cache::builder("prices").expiry(minute).stale_limit(10 * minute).clock(&clock).build()?;
/// assert_eq!(prices.get_or_load(&"tea", || Ok::<_, &str>(3)).unwrap().value, 3);
///
/// clock.advance(2 * minute);
/// let price = prices.get_or_load(&"tea", || Err("down")).unwrap();
/// assert_eq!((price.value, price.is_stale), (3, true));
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
pub struct Cache<K, V>(Arc<Shared<K, V>>);

struct Shared<K, V> {
    /// The metrics kept here leave out the hits, the misses and the size.
    core: PatternCore<Settings, Metrics>,
    expiry_nanos: AtomicU64,
    /// Each value, with the time that it was loaded.
    values: quick_cache::sync::Cache<K, (V, Time)>,
    loads: Loads<K, V>,
    hits: Counter,
    misses: Counter,
}

/// A value from a [`Cache`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cached<V> {
    /// The value.
    pub value: V,
    /// Whether the value has expired, and stands in for a load that failed.
    pub is_stale: bool,
}

/// A snapshot of a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The number of values cached, expired ones included.
    pub size: usize,
    /// Lookups that found a fresh value.
    pub hits: u64,
    /// Lookups that found no fresh value.
    pub misses: u64,
    /// Loads that failed.
    pub failed_loads: u64,
    /// Lookups that got a stale value.
    pub served_stale: u64,
}

impl<K, V> Cache<K, V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// Returns a builder with the [default settings](Settings).
    pub fn builder(name: impl Into<String>) -> Builder<Self> {
        Builder::new(name)
    }

    /// Returns the fresh value of `key`, or else the result of `load`, or else the stale value.
    ///
    /// The error is shared, since one load serves every caller that was waiting for it. Any error
    /// brings the stale value, so report "no such thing" as a value, such as `Ok(None)`.
    #[inline]
    pub fn get_or_load<E: Send + Sync + 'static>(
        &self,
        key: &K,
        load: impl FnOnce() -> Result<V, E>,
    ) -> Result<Cached<V>, Arc<E>> {
        self.hit(key)
            .map_or_else(|| block_on(self.miss(key, || async { load() })), Ok)
    }

    /// Like [`get_or_load`](Self::get_or_load), but asynchronous, on any executor.
    pub async fn get_or_load_async<E: Send + Sync + 'static, F: Future<Output = Result<V, E>>>(
        &self,
        key: &K,
        load: impl FnOnce() -> F,
    ) -> Result<Cached<V>, Arc<E>> {
        match self.hit(key) {
            Some(hit) => Ok(hit),
            None => self.miss(key, load).await,
        }
    }

    /// Removes `key`. If a load of that key is in flight, its result is not stored.
    pub fn invalidate(&self, key: &K) {
        self.0.loads.cancel(key, || drop(self.0.values.remove(key)));
    }

    /// A snapshot of the cache's size and its totals.
    pub fn metrics(&self) -> Metrics {
        let Shared {
            core,
            values,
            hits,
            misses,
            ..
        } = &*self.0;
        Metrics {
            size: values.len(),
            hits: hits.get(),
            misses: misses.get(),
            ..core.lock().state
        }
    }

    #[inline]
    fn hit(&self, key: &K) -> Option<Cached<V>> {
        let value = self.get_within_grace(Duration::ZERO, key)?;
        self.0.hits.increment();
        self.0.core.routine(|| EventKind::CacheHit);
        Some(Cached {
            value,
            is_stale: false,
        })
    }

    /// Returns the value of `key`, unless it expired `grace` ago or more.
    #[inline]
    fn get_within_grace(&self, grace: Duration, key: &K) -> Option<V> {
        let (value, loaded) = self.0.values.get(key)?;
        let expires = Time::from_nanos(
            loaded
                .as_nanos()
                .saturating_add(self.0.expiry_nanos.load(Relaxed)),
        );
        self.0.core.clock.before(expires + grace).map(|_| value)
    }
}

impl<K, V> Pattern for Cache<K, V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    const KIND: PatternKind = PatternKind::Cache;

    type Settings = Settings;

    fn validate(settings: &Settings) -> Result<(), InvalidSetting> {
        settings.validate()
    }

    fn new(name: &str, settings: Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        settings.validate()?;
        let cache = Self(Arc::new(Shared {
            core: PatternCore::new(Self::KIND, name, clock, Metrics::default()),
            expiry_nanos: 0.into(),
            values: quick_cache::sync::Cache::new(settings.capacity as usize),
            loads: Loads::new(),
            hits: Counter::default(),
            misses: Counter::default(),
        }));
        cache.reconfigure(settings).map(|()| cache)
    }

    /// The values stay, and a new expiry applies to them too.
    fn reconfigure(&self, settings: Settings) -> Result<(), InvalidSetting> {
        settings.validate()?;
        let _locked = self.0.core.configure(settings.events, settings);
        self.0.expiry_nanos.store(nanos(settings.expiry), Relaxed);
        self.0.values.set_capacity(settings.capacity.into());
        Ok(())
    }

    fn as_component(&self) -> Option<(&'static str, Arc<dyn Component>)> {
        Some(("cache", Arc::new(self.clone())))
    }

    delegate_to_core!();
}

impl<K, V> Clone for Cache<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, V> fmt::Debug for Cache<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.0.core.name).finish()
    }
}
