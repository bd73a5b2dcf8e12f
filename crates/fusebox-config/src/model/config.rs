use std::collections::BTreeMap;
use std::path::PathBuf;

use fusebox::{
    Breaker, Bulkhead, PatternKind, RateLimiter, Registry, RegistryError, Retry, Tags, ThreadPool,
    TimeLimiter, breaker, bulkhead, rate_limiter, retry, thread_pool, time_limiter,
};

use super::modules::Modules;
use super::policy_map::{PolicyMap, keyed, plain};
use super::{Consumer, Route, Server, Tls, metrics, server};
use crate::bind::Block;
use crate::diagnostic::{Diagnostic, Findings};
use crate::patterns::MODULES;
use crate::patterns::breaker::follow_initial_state;
use crate::patterns::shared::Context;
use crate::patterns::shared::keyed::{KeyedPolicy, take_keyed};

/// Validated configuration. The policies are those declared, and those that routes and
/// consumers imply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The breakers, by name.
    pub breakers: BTreeMap<String, breaker::Settings>,
    /// The breakers that have a `keyBy`, by name.
    pub keyed_breakers: BTreeMap<String, KeyedPolicy<breaker::Settings>>,
    /// The rate limiters that have a `keyBy`, by name.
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
    /// Every file that was read, fallbacks and certificates included.
    pub files: Vec<PathBuf>,
    /// The warnings and notes.
    pub diagnostics: Vec<Diagnostic>,
}

/// The parts of a [`Config`] that are built before the policies.
pub(super) struct Sidecar {
    pub(super) server: Server,
    pub(super) tls: Tls,
    pub(super) routes: Vec<Route>,
    pub(super) consumers: Vec<Consumer>,
    pub(super) files: Vec<PathBuf>,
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
            if let Ok(breaker) = registry.get::<Breaker>(name) {
                follow_initial_state(&breaker, settings);
            }
        }
        registry.set_order(self.order.iter().copied());
        for (pattern, tags) in &self.tags {
            registry.set_tags(*pattern, tags.clone());
        }
        self.all_policies()
            .try_for_each(|policies| policies.configure(registry))
    }

    /// As [`apply`](Self::apply), and then removes the policies that only `old` has.
    pub fn replace(&self, old: &Self, registry: &Registry) -> Result<(), RegistryError> {
        self.apply(registry)?;
        for (old_policies, new_policies) in old.all_policies().zip(self.all_policies()) {
            old_policies.remove_all_but(&*new_policies, registry);
        }
        Ok(())
    }

    /// Builds every policy as one with no `keyBy`; [`separate_keyed`](Self::separate_keyed) follows.
    pub(super) fn new(
        root: &Block,
        modules: &Modules,
        sidecar: Sidecar,
        context: &mut Context<'_>,
    ) -> Self {
        Self {
            breakers: modules.build::<Breaker>(context),
            keyed_breakers: BTreeMap::new(),
            keyed_rate_limiters: BTreeMap::new(),
            retries: modules.build::<Retry>(context),
            rate_limiters: modules.build::<RateLimiter>(context),
            bulkheads: modules.build::<Bulkhead>(context),
            thread_pools: modules.build::<ThreadPool>(context),
            time_limiters: modules.build::<TimeLimiter>(context),
            order: stage_order(root),
            tags: metrics::tags(root, root.block(server::METRICS), context.findings),
            server: sidecar.server,
            tls: sidecar.tls,
            routes: sidecar.routes,
            consumers: sidecar.consumers,
            files: sidecar.files,
            diagnostics: Vec::new(),
        }
    }

    /// Moves the policies that have a `keyBy` to their own fields.
    pub(super) fn separate_keyed(&mut self, modules: &Modules, findings: &mut Findings) {
        self.keyed_breakers = take_keyed(&mut self.breakers, modules.of::<Breaker>(), findings);
        self.keyed_rate_limiters = take_keyed(
            &mut self.rate_limiters,
            modules.of::<RateLimiter>(),
            findings,
        );
    }

    /// The fields that hold the policies of a pattern's module.
    fn policies(&self, pattern: PatternKind) -> Vec<Box<dyn PolicyMap + '_>> {
        match pattern {
            PatternKind::Breaker => vec![
                plain::<Breaker>(&self.breakers),
                keyed::<Breaker>(&self.keyed_breakers),
            ],
            PatternKind::RateLimiter => vec![
                plain::<RateLimiter>(&self.rate_limiters),
                keyed::<RateLimiter>(&self.keyed_rate_limiters),
            ],
            PatternKind::Retry => vec![plain::<Retry>(&self.retries)],
            PatternKind::Bulkhead => vec![plain::<Bulkhead>(&self.bulkheads)],
            PatternKind::ThreadPool => vec![plain::<ThreadPool>(&self.thread_pools)],
            PatternKind::TimeLimiter => vec![plain::<TimeLimiter>(&self.time_limiters)],
            // These patterns have no module of their own.
            PatternKind::Fallback
            | PatternKind::Cache
            | PatternKind::KeyedBreaker
            | PatternKind::KeyedRateLimiter => Vec::new(),
        }
    }

    fn all_policies(&self) -> impl Iterator<Item = Box<dyn PolicyMap + '_>> {
        MODULES
            .iter()
            .flat_map(|module| self.policies(module.pattern))
    }

    /// Says what a policy will do. One that only its copies use is described by the first copy.
    pub(crate) fn sentence(&self, pattern: PatternKind, name: &str) -> Option<String> {
        let maps = self.policies(pattern);
        let sentence = |name| maps.iter().find_map(|policies| policies.sentence(name));
        sentence(name).or_else(|| {
            let mut routes = self.routes.iter();
            let route = routes.find(|route| route.policies.get(pattern) == Some(name))?;
            sentence(route.upstreams.first()?.policies.get(pattern)?)
        })
    }
}

/// The stages by their `…AspectOrder`, outermost first.
fn stage_order(root: &Block) -> Vec<PatternKind> {
    let mut places: Vec<_> = MODULES
        .iter()
        .filter_map(|module| Some((module.place(root.block(module.key))?, module.pattern)))
        .collect();
    places.sort_unstable();
    places.into_iter().map(|(_, pattern)| pattern).collect()
}
