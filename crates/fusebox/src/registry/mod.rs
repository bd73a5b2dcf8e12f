mod components;
mod pipelines;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use smol_str::SmolStr;

pub use components::Tags;
pub use pipelines::Names;

use self::components::Monitored;
use crate::component::Component;
use crate::events::{Interest, Subscriber, Subscription};
use crate::{Clock, InvalidSetting, Pattern, PatternKind};

const MAX_INSTANCES: usize = 1_000_000;

/// How many entries a listing copies before it lets others have the lock.
const PAGE: usize = 256;

/// Patterns by name, so that call sites share them and monitoring finds them. Clones share one
/// registry. Look an instance up once and keep the handle.
///
/// ```
/// use fusebox::{Breaker, Registry, breaker};
///
/// let registry = Registry::new();
/// registry.configure::<Breaker>("inventory", breaker::Settings::default())?;
///
/// let inventory: Breaker = registry.get("inventory")?;
/// assert!(registry.get::<Breaker>("inventroy").is_err());
/// # Ok::<(), fusebox::RegistryError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Registry {
    clock: Clock,
    /// Calls look names up under this lock, so it is held only to read or change a few entries, and
    /// never while an instance or a component does any work.
    contents: Arc<RwLock<Contents>>,
    /// Held throughout an insertion, so that no subscriber misses the new instance.
    subscribers: Arc<Mutex<Subscribers>>,
}

type Subscribers = BTreeMap<PatternKind, Vec<Subscriber>>;

#[derive(Debug, Default)]
struct Contents {
    instances: BTreeMap<PatternKind, BTreeMap<SmolStr, Arc<dyn Instance>>>,
    order: Vec<PatternKind>,
    monitored: Monitored,
}

trait Instance: Any + Debug + Send + Sync {
    fn attach(&self, subscriber: Subscriber);

    fn as_component(&self) -> Option<(&'static str, Arc<dyn Component>)>;
}

impl<P: Pattern> Instance for P {
    fn attach(&self, subscriber: Subscriber) {
        Pattern::attach(self, subscriber);
    }

    fn as_component(&self) -> Option<(&'static str, Arc<dyn Component>)> {
        Pattern::as_component(self)
    }
}

/// Why a [`Registry`] could not do as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// Nothing of this kind has this name.
    #[error("no {0} is named {1:?}; declare it, or correct the name")]
    Unknown(PatternKind, String),
    /// No pattern that a pipeline can hold has this name.
    #[error("no policy is named {0:?}; declare one, or correct the name")]
    NoPolicy(String),
    /// A name was looked up before any registry was installed.
    #[error("no registry is installed; call `Registry::install` when the program starts")]
    NotInstalled,
    /// A second registry was installed.
    #[error("a registry is installed already; add to `Registry::installed` instead")]
    AlreadyInstalled,
    /// Something of this kind has this name already.
    #[error("a {0} named {1:?} is registered already; remove it first, or choose another name")]
    Taken(PatternKind, String),
    /// The settings given for this instance are out of range.
    #[error("{0} {1:?}: {2}")]
    Invalid(PatternKind, String, InvalidSetting),
    /// The registry holds as many of this kind as it can.
    #[error("the registry is full, with {MAX_INSTANCES} of the kind `{0}`; remove unused ones")]
    Full(PatternKind),
}

impl Registry {
    /// An empty registry on the system clock.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty registry that gives `clock` to the instances that it makes.
    pub fn with_clock(clock: impl Into<Clock>) -> Self {
        Self {
            clock: clock.into(),
            ..Self::default()
        }
    }

    /// The clock of the instances that it makes.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The instance of this name. An unknown name is an error, never a new instance on defaults.
    pub fn get<P: Pattern>(&self, name: &str) -> Result<P, RegistryError> {
        self.contents
            .read()
            .get(name)
            .ok_or_else(|| RegistryError::Unknown(P::KIND, name.into()))
    }

    /// Every instance of one pattern, sorted by name.
    pub fn all<P: Pattern>(&self) -> Vec<P> {
        self.instances(P::KIND)
            .iter()
            .filter_map(|(_, instance)| downcast(&**instance))
            .collect()
    }

    /// Adds an instance under its own name.
    pub fn insert<P: Pattern>(&self, instance: P) -> Result<(), RegistryError> {
        let subscribers = self.subscribers.lock();
        let name = SmolStr::new(instance.name());
        self.contents.read().check_vacancy(P::KIND, &name)?;
        for subscriber in subscribers.get(&P::KIND).into_iter().flatten() {
            Pattern::attach(&instance, subscriber.clone());
        }
        let mut contents = self.contents.write();
        let instances = contents.instances.entry(P::KIND).or_default();
        instances.insert(name, Arc::new(instance));
        Ok(())
    }

    /// Makes the instance of this name or, if there is one, gives it these settings.
    pub fn configure<P: Pattern>(
        &self,
        name: &str,
        settings: P::Settings,
    ) -> Result<P, RegistryError> {
        let invalid = |error| RegistryError::Invalid(P::KIND, name.into(), error);
        loop {
            if let Ok(instance) = self.get::<P>(name) {
                instance.reconfigure(settings).map_err(invalid)?;
                return Ok(instance);
            }
            let instance = P::new(name, settings.clone(), self.clock.clone()).map_err(invalid)?;
            match self.insert(instance.clone()) {
                // Another thread has just made the instance, so reconfigure that one.
                Err(RegistryError::Taken(..)) => {}
                inserted => return inserted.map(|()| instance),
            }
        }
    }

    /// Forgets the instance of this name. Handles to it go on working, and reporting.
    pub fn remove<P: Pattern>(&self, name: &str) -> Option<P> {
        let removed = self
            .contents
            .write()
            .instances
            .get_mut(&P::KIND)?
            .remove(name)?;
        downcast(&*removed)
    }

    /// The events of every instance, present and future, from now on.
    pub fn subscribe(&self, interest: Interest) -> Subscription {
        self.subscribe_to(&PatternKind::ALL, interest)
    }

    /// As [`subscribe`](Self::subscribe), for these kinds of pattern alone.
    pub fn subscribe_to(&self, kinds: &[PatternKind], interest: Interest) -> Subscription {
        let (subscriber, subscription) = Subscriber::new(interest);
        for &kind in kinds {
            subscriber
                .clone()
                .join(self.subscribers.lock().entry(kind).or_default());
            for (_, instance) in self.instances(kind) {
                instance.attach(subscriber.clone());
            }
        }
        subscription
    }

    fn instances(&self, kind: PatternKind) -> Vec<(SmolStr, Arc<dyn Instance>)> {
        self.copy_entries(|contents| contents.instances.get(&kind))
    }

    /// Copies the entries of one of the maps in `contents`, in order, and locks for a page at a time.
    fn copy_entries<K: Clone + Ord, V: Clone>(
        &self,
        map: impl Fn(&Contents) -> Option<&BTreeMap<K, V>>,
    ) -> Vec<(K, V)> {
        let mut entries: Vec<(K, V)> = Vec::new();
        loop {
            let start = entries.last().map_or(Unbounded, |(key, _)| Excluded(key));
            let page: Vec<_> = map(&self.contents.read())
                .into_iter()
                .flat_map(|map| map.range((start, Unbounded)))
                .take(PAGE)
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
            let is_last = page.len() < PAGE;
            entries.extend(page);
            if is_last {
                return entries;
            }
        }
    }
}

impl Contents {
    fn get<P: Pattern>(&self, name: &str) -> Option<P> {
        downcast(&**self.instances.get(&P::KIND)?.get(name)?)
    }

    fn check_vacancy(&self, kind: PatternKind, name: &str) -> Result<(), RegistryError> {
        match self.instances.get(&kind) {
            Some(instances) if instances.contains_key(name) => {
                Err(RegistryError::Taken(kind, name.into()))
            }
            Some(instances) if instances.len() >= MAX_INSTANCES => Err(RegistryError::Full(kind)),
            _ => Ok(()),
        }
    }
}

fn downcast<P: Pattern>(instance: &dyn Instance) -> Option<P> {
    (instance as &dyn Any).downcast_ref().cloned()
}
