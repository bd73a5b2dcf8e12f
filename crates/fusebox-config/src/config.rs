use std::collections::BTreeMap;
use std::path::PathBuf;

use fusebox::{
    Breaker, Bulkhead, Keyed, Names, Pattern, PatternKind, RateLimiter, Registry, RegistryError,
    Retry, Tags, ThreadPool, TimeLimiter, breaker, bulkhead, keyed, rate_limiter, retry,
    thread_pool, time_limiter,
};

use crate::{Consumer, Diagnostic, KeyBy, Route, Server, Tls};

/// Validated configuration. The policies are those declared, and those that routes and
/// consumers imply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The breakers, by name.
    pub breakers: BTreeMap<String, breaker::Settings>,
    /// The breakers that have a `keyBy`, by name.
    pub keyed_breakers: BTreeMap<String, KeyedPolicy<breaker::Settings>>,
    /// The rate limiters that have one.
    pub keyed_rate_limiters: BTreeMap<String, KeyedPolicy<rate_limiter::Settings>>,
    /// The retries, by name.
    pub retries: BTreeMap<String, retry::Settings>,
    /// The rate limiters, by name.
    pub rate_limiters: BTreeMap<String, rate_limiter::Settings>,
    /// The bulkheads, by name.
    pub bulkheads: BTreeMap<String, bulkhead::Settings>,
    /// The thread pools, by name.
    pub thread_pools: BTreeMap<String, thread_pool::Settings>,
    /// The time limiters, by name.
    pub time_limiters: BTreeMap<String, time_limiter::Settings>,
    /// The order of a pipeline's stages, outermost first.
    pub order: Vec<PatternKind>,
    /// The labels of each pattern's metrics and, under `None`, of all metrics.
    pub tags: BTreeMap<Option<PatternKind>, Tags>,
    /// The sidecar's own settings.
    pub server: Server,
    /// The certificate that the routes are served with, if any.
    pub tls: Tls,
    /// The sidecar's routes.
    pub routes: Vec<Route>,
    /// The sidecar's queue consumers.
    pub consumers: Vec<Consumer>,
    /// Every file that it was read from, fallbacks and certificates included.
    pub files: Vec<PathBuf>,
    /// What looks wrong, short of an error.
    pub diagnostics: Vec<Diagnostic>,
}

impl Config {
    /// A new registry with every policy.
    pub fn registry(&self) -> Result<Registry, RegistryError> {
        let registry = Registry::new();
        self.apply(&registry).map(|()| registry)
    }

    /// Makes each policy in `registry`, or gives its settings to the one that is there.
    ///
    /// A breaker keeps its state, unless its `initialState` has changed to or from an override.
    pub fn apply(&self, registry: &Registry) -> Result<(), RegistryError> {
        for (name, settings) in &self.breakers {
            let Ok(breaker) = registry.get::<Breaker>(name) else {
                continue;
            };
            let old = breaker.settings().initial_state;
            let new = settings.initial_state;
            if old != new && (old.is_override() || new.is_override()) {
                breaker.transition_to(new);
            }
        }
        registry.set_order(self.order.iter().copied());
        self.tags
            .iter()
            .for_each(|(pattern, tags)| registry.set_tags(*pattern, tags.clone()));
        configure::<Breaker>(registry, &self.breakers)?;
        for (name, policy) in &self.keyed_breakers {
            registry.configure::<Keyed<Breaker>>(name, policy.settings.clone())?;
        }
        for (name, policy) in &self.keyed_rate_limiters {
            registry.configure::<Keyed<RateLimiter>>(name, policy.settings.clone())?;
        }
        configure::<Retry>(registry, &self.retries)?;
        configure::<RateLimiter>(registry, &self.rate_limiters)?;
        configure::<Bulkhead>(registry, &self.bulkheads)?;
        configure::<ThreadPool>(registry, &self.thread_pools)?;
        configure::<TimeLimiter>(registry, &self.time_limiters)
    }

    /// As [`apply`](Self::apply), and then removes the policies that only `old` has.
    pub fn replace(&self, old: &Self, registry: &Registry) -> Result<(), RegistryError> {
        self.apply(registry)?;
        retire::<Breaker, _>(registry, &old.breakers, &self.breakers);
        retire::<Keyed<Breaker>, _>(registry, &old.keyed_breakers, &self.keyed_breakers);
        retire::<Keyed<RateLimiter>, _>(
            registry,
            &old.keyed_rate_limiters,
            &self.keyed_rate_limiters,
        );
        retire::<Retry, _>(registry, &old.retries, &self.retries);
        retire::<RateLimiter, _>(registry, &old.rate_limiters, &self.rate_limiters);
        retire::<Bulkhead, _>(registry, &old.bulkheads, &self.bulkheads);
        retire::<ThreadPool, _>(registry, &old.thread_pools, &self.thread_pools);
        retire::<TimeLimiter, _>(registry, &old.time_limiters, &self.time_limiters);
        Ok(())
    }
}

type ByName<P> = BTreeMap<String, <P as Pattern>::Settings>;

fn configure<P: Pattern>(registry: &Registry, all: &ByName<P>) -> Result<(), RegistryError> {
    all.iter()
        .try_for_each(|(name, settings)| registry.configure::<P>(name, settings.clone()).map(drop))
}

fn retire<P: Pattern, S>(
    registry: &Registry,
    old: &BTreeMap<String, S>,
    new: &BTreeMap<String, S>,
) {
    for name in old.keys().filter(|name| !new.contains_key(*name)) {
        registry.remove::<P>(name);
    }
}

/// A policy of which there is one for each key.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KeyedPolicy<S> {
    /// Its settings.
    pub settings: keyed::Settings<S>,
    /// Where a route finds the key.
    pub key_by: KeyBy,
}

/// The names of a route's or a consumer's policies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyNames {
    /// Its retry.
    pub retry: Option<String>,
    /// Its breaker.
    pub breaker: Option<String>,
    /// Its rate limiter.
    pub rate_limiter: Option<String>,
    /// Its time limiter.
    pub time_limiter: Option<String>,
    /// Its bulkhead.
    pub bulkhead: Option<String>,
}

impl PolicyNames {
    /// As [`Registry::pipeline_of`] takes them.
    pub fn as_names(&self) -> Names<'_> {
        Names {
            name: None,
            retry: self.retry.as_deref(),
            breaker: self.breaker.as_deref(),
            rate_limiter: self.rate_limiter.as_deref(),
            time_limiter: self.time_limiter.as_deref(),
            bulkhead: self.bulkhead.as_deref(),
        }
    }
}
