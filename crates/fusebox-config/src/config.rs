use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use fusebox::{
    Breaker, Bulkhead, Names, Pattern, PatternKind, RateLimiter, Registry, RegistryError, Retry,
    Tags, ThreadPool, TimeLimiter, breaker, bulkhead, rate_limiter, retry, thread_pool,
    time_limiter,
};
use http::uri::Authority;
use http::{HeaderValue, Method, StatusCode};

use crate::{Consumer, Diagnostic, Server};

/// Validated configuration. The policies are those declared, and those that routes and
/// consumers imply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The breakers, by name.
    pub breakers: BTreeMap<String, breaker::Settings>,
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
    /// The sidecar's routes.
    pub routes: Vec<Route>,
    /// The sidecar's queue consumers.
    pub consumers: Vec<Consumer>,
    /// Every file that it was read from, fallbacks included.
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
            let Ok(breaker) = registry.get::<Breaker>(name) else { continue };
            let (old, new) = (breaker.settings().initial_state, settings.initial_state);
            if old != new && (old.is_override() || new.is_override()) {
                breaker.transition_to(new);
            }
        }
        registry.set_order(self.order.iter().copied());
        self.tags.iter().for_each(|(pattern, tags)| registry.set_tags(*pattern, tags.clone()));
        configure::<Breaker>(registry, &self.breakers)?;
        configure::<Retry>(registry, &self.retries)?;
        configure::<RateLimiter>(registry, &self.rate_limiters)?;
        configure::<Bulkhead>(registry, &self.bulkheads)?;
        configure::<ThreadPool>(registry, &self.thread_pools)?;
        configure::<TimeLimiter>(registry, &self.time_limiters)
    }

    /// As [`apply`](Self::apply), and then removes the policies that only `old` has.
    pub fn replace(&self, old: &Self, registry: &Registry) -> Result<(), RegistryError> {
        self.apply(registry)?;
        retire::<Breaker>(registry, &old.breakers, &self.breakers);
        retire::<Retry>(registry, &old.retries, &self.retries);
        retire::<RateLimiter>(registry, &old.rate_limiters, &self.rate_limiters);
        retire::<Bulkhead>(registry, &old.bulkheads, &self.bulkheads);
        retire::<ThreadPool>(registry, &old.thread_pools, &self.thread_pools);
        retire::<TimeLimiter>(registry, &old.time_limiters, &self.time_limiters);
        Ok(())
    }
}

type ByName<P> = BTreeMap<String, <P as Pattern>::Settings>;

fn configure<P: Pattern>(registry: &Registry, all: &ByName<P>) -> Result<(), RegistryError> {
    all.iter()
        .try_for_each(|(name, settings)| registry.configure::<P>(name, settings.clone()).map(drop))
}

fn retire<P: Pattern>(registry: &Registry, old: &ByName<P>, new: &ByName<P>) {
    for name in old.keys().filter(|name| !new.contains_key(*name)) {
        registry.remove::<P>(name);
    }
}

/// Requests under one path, and where they go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// Its name.
    pub name: String,
    /// The prefix that it serves, without a slash at the end. The root is the empty string.
    pub path: String,
    /// Where it sends requests.
    pub upstream: UpstreamUrl,
    /// What guards it.
    pub policies: PolicyNames,
    /// Its answer when the upstream gives none.
    pub fallback: Option<Fallback>,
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

/// An upstream's address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpstreamUrl {
    /// Its host and port.
    pub authority: Authority,
    /// What replaces the route's prefix. With none, the path is passed on as it is.
    pub path: Option<String>,
    pub(crate) is_indirect: bool,
}

/// Without any segment of the path that could be a token, as in the URL of a webhook.
impl fmt::Display for UpstreamUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |segment: &str| {
            !self.is_indirect
                && segment.len() < 20
                && (segment.len() < 8 || !segment.contains(|c: char| c.is_ascii_digit()))
        };
        let segments = self.path.iter().flat_map(|path| path.split('/').skip(1));
        write!(f, "http://{}", self.authority)?;
        segments
            .map(|it| if is_plain(it) { it } else { "…" })
            .try_for_each(|segment| write!(f, "/{segment}"))
    }
}

/// A fixed answer for when the upstream fails or the call is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// Its status.
    pub status: StatusCode,
    /// Its `Content-Type`.
    pub content_type: HeaderValue,
    /// Its body.
    pub body: Vec<u8>,
    /// The methods that get it.
    pub methods: Vec<Method>,
}
