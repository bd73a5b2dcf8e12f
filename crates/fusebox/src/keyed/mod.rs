//! A breaker or a rate limiter for each host, shard or tenant, in bounded memory.

mod component;
mod members;
mod per_key;

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, PoisonError};
use std::{iter, thread};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use parking_lot::Mutex;
use smol_str::SmolStr;

use self::members::Members;
pub use self::per_key::PerKey;
use crate::component::Component;
use crate::events::{Event, Subscriber};
use crate::invalid_setting::require_count;
use crate::{Builder, Clock, InvalidSetting, Pattern, PatternKind};

/// A longer key is replaced by its start and a digest of 128 bits.
const MAX_KEY_BYTES: usize = 256;

/// How many keys a lowered cap evicts before it lets calls have the lock.
const EVICTIONS_AT_ONCE: usize = 64;

/// An instance of a pattern for each key, made on first use. Clones share them.
///
/// At its cap it forgets a key for each new one. Those that are at rest go first: a closed breaker
/// with no call in flight, or a limiter that has all of its permits.
///
/// Calls go on while it is listed, scraped or reconfigured. A listing has every key that was there
/// throughout, once, and none that was added meanwhile.
///
/// ```
/// use fusebox::{Breaker, Keyed};
///
/// let hosts = Keyed::like(&Breaker::builder("hosts").build()?).max_keys(1000).build()?;
/// let _ = hosts.get("eu.example.com").call(|| Err::<(), _>("down"));
/// assert_eq!(hosts.get("eu.example.com").metrics().totals.failures, 1);
/// assert_eq!(hosts.get("us.example.com").metrics().totals.failures, 0);
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug)]
pub struct Keyed<P: PerKey>(Arc<Shared<P>>);

#[derive(Debug)]
struct Shared<P: PerKey> {
    /// Holds the name, the clock and the valid settings that each new instance gets.
    template: P,
    digests: [RandomState; 2],
    /// Readers on different threads lock different words. Calls need this lock, so nothing holds it
    /// while it goes through the members: see [`Keyed::walk`].
    state: ShardedLock<State<P>>,
    /// Keeps two reconfigurations from leaving the members with a mix of their settings.
    reconfiguring: Mutex<()>,
}

#[derive(Debug)]
struct State<P> {
    members: Members<P>,
    max_keys: u32,
    subscribers: Vec<Subscriber>,
}

/// A keyed pattern's settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings<S> {
    /// The settings of each key's instance.
    pub each: S,
    /// The most keys that it remembers. Default 10,000.
    pub max_keys: u32,
}

impl<S: Default> Default for Settings<S> {
    fn default() -> Self {
        Self {
            each: S::default(),
            max_keys: 10_000,
        }
    }
}

/// A snapshot of a keyed pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The keys that it remembers.
    pub keys: usize,
    /// The keys that it has forgotten to make room.
    pub evictions: u64,
}

impl<P: PerKey> Builder<Keyed<P>> {
    /// Sets [`Settings::max_keys`].
    pub fn max_keys(self, keys: u32) -> Self {
        self.with(|settings| settings.max_keys = keys)
    }
}

impl<P: PerKey> Keyed<P> {
    /// Starts from the name, settings and clock of `model`.
    pub fn like(model: &P) -> Builder<Self> {
        Builder::<Self>::new(model.name())
            .clock(model.clock())
            .with(|settings| settings.each = model.settings())
    }

    /// The instance for `key`, which is named `NAME/key`. Get it anew for each call.
    pub fn get(&self, key: &str) -> P {
        let key = self.shortened(key);
        if let Some(instance) = self.read().members.get(&key) {
            return instance;
        }
        let State {
            members,
            max_keys,
            subscribers,
        } = &mut *self.write();
        members.get(&key).unwrap_or_else(|| {
            let instance = self.0.template.sibling(&format!("{}/{key}", self.name()));
            for subscriber in &*subscribers {
                instance.attach(subscriber.clone());
            }
            members.evict_above(*max_keys as usize - 1);
            members.insert(key.into(), instance.clone());
            instance
        })
    }

    /// Every key that it remembers, with its instance, in no particular order.
    pub fn all(&self) -> Vec<(String, P)> {
        self.walk()
            .map(|(key, instance)| (key.into(), instance))
            .collect()
    }

    /// The instance for `key`, if it remembers one.
    pub fn find(&self, key: &str) -> Option<P> {
        self.read().members.get(&self.shortened(key))
    }

    /// The instances that pass `test`.
    pub fn matching(&self, test: impl Fn(&P) -> bool) -> Vec<P> {
        self.instances().filter(test).collect()
    }

    /// A snapshot of its size.
    pub fn metrics(&self) -> Metrics {
        let members = &self.read().members;
        Metrics {
            keys: members.len(),
            evictions: members.evictions,
        }
    }

    /// Yields the present members, and locks only to fetch each one.
    ///
    /// Copying them all at once would hold the lock for too long. It would also make each look
    /// busy, since an instance with a second handle is not at rest, and so mislead evictions.
    fn walk(&self) -> impl Iterator<Item = (SmolStr, P)> {
        let mut ids = self.read().members.ids();
        iter::from_fn(move || self.read().members.next_in(&mut ids))
    }

    fn instances(&self) -> impl Iterator<Item = P> {
        self.walk().map(|(_, instance)| instance)
    }

    /// Sets the cap, and evicts the keys above it a batch at a time.
    fn set_max_keys(&self, max_keys: u32) {
        self.write().max_keys = max_keys;
        while self.metrics().keys > max_keys as usize {
            let mut state = self.write();
            let evicted: Vec<P> = iter::from_fn(|| state.members.evict_above(max_keys as usize))
                .take(EVICTIONS_AT_ONCE)
                .collect();
            drop(state);
            drop(evicted);
            // The lock is not fair, so a waiting call needs a moment to take it.
            thread::yield_now();
        }
    }

    fn read(&self) -> ShardedLockReadGuard<'_, State<P>> {
        self.0.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> ShardedLockWriteGuard<'_, State<P>> {
        self.0.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn shortened<'k>(&self, key: &'k str) -> Cow<'k, str> {
        if key.len() <= MAX_KEY_BYTES {
            return key.into();
        }
        let [high, low] = self.0.digests.each_ref().map(|digest| digest.hash_one(key));
        format!(
            "{}…{high:016x}{low:016x}",
            &key[..key.floor_char_boundary(64)]
        )
        .into()
    }
}

impl<P: PerKey> Pattern for Keyed<P> {
    const KIND: PatternKind = P::KEYED_KIND;

    type Settings = Settings<P::Settings>;

    fn validate(settings: &Self::Settings) -> Result<(), InvalidSetting> {
        require_count("max_keys", settings.max_keys)?;
        P::validate(&settings.each)
    }

    fn new(name: &str, settings: Self::Settings, clock: Clock) -> Result<Self, InvalidSetting> {
        Self::validate(&settings)?;
        let state = State {
            members: Members::new(),
            max_keys: settings.max_keys,
            subscribers: Vec::new(),
        };
        let template = P::new(name, settings.each, clock)?;
        Ok(Self(Arc::new(Shared {
            template,
            digests: Default::default(),
            state: ShardedLock::new(state),
            reconfiguring: Mutex::new(()),
        })))
    }

    fn name(&self) -> &str {
        self.0.template.name()
    }

    fn clock(&self) -> &Clock {
        self.0.template.clock()
    }

    fn settings(&self) -> Self::Settings {
        Settings {
            max_keys: self.read().max_keys,
            each: self.0.template.settings(),
        }
    }

    fn reconfigure(&self, settings: Self::Settings) -> Result<(), InvalidSetting> {
        Self::validate(&settings)?;
        let Settings { each, max_keys } = settings;
        let _reconfiguring = self.0.reconfiguring.lock();
        // The template goes first, so that a key which the walk misses has the new settings already.
        self.0.template.reconfigure(each.clone())?;
        self.set_max_keys(max_keys);
        self.instances()
            .try_for_each(|instance| instance.reconfigure(each.clone()))
    }

    fn events(&self) -> Vec<Event> {
        let mut events: Vec<_> = self
            .instances()
            .flat_map(|instance| instance.events())
            .collect();
        events.sort_by_key(|event| event.at);
        events
    }

    fn as_component(&self) -> Option<(&'static str, Arc<dyn Component>)> {
        Some((P::COMPONENT_KIND, Arc::new(self.clone())))
    }

    fn attach(&self, subscriber: Subscriber) {
        subscriber.clone().join(&mut self.write().subscribers);
        for instance in self.instances() {
            instance.attach(subscriber.clone());
        }
    }
}
