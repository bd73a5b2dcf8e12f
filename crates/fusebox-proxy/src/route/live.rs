use std::sync::Arc;

use fusebox::component::{Component, Snapshot};
use fusebox::{Pattern, Registry, RegistryError};
use fusebox_config::{Config, UpstreamUrl};
use fusebox_upstream::Origin;

use crate::cache::Store;
use crate::forward::{GrpcMethods, Upstreams};
use crate::telemetry::RouteMetrics;

/// A route of a configuration, with the state that all workers share: its patterns, its stored
/// responses and its metrics. Clones share that state.
#[derive(Clone, Debug)]
pub struct Route {
    pub(crate) settings: Arc<fusebox_config::Route>,
    pub(super) upstreams: Upstreams,
    pub(super) fallback_upstream: Option<Upstreams>,
    pub(super) cache: Option<Store>,
    pub(super) stale: Option<Store>,
    pub(super) metrics: RouteMetrics,
    pub(super) grpc_methods: Arc<GrpcMethods>,
}

impl Route {
    /// `settings` is one of the routes of `config`, whose policies must be in `registry`.
    /// `origin_of` says how to reach each of its upstreams.
    pub fn new(
        settings: &fusebox_config::Route,
        config: &Config,
        registry: &Registry,
        origin_of: impl Fn(&UpstreamUrl) -> Origin,
    ) -> Result<Self, RegistryError> {
        let upstreams =
            |upstreams| Upstreams::new(upstreams, settings, config, registry, &origin_of);
        let fallback_upstream = settings
            .fallback
            .as_ref()
            .and_then(|fallback| fallback.upstream.as_ref());
        Ok(Self {
            settings: Arc::new(settings.clone()),
            upstreams: upstreams(&settings.upstreams)?,
            fallback_upstream: fallback_upstream
                .map(std::slice::from_ref)
                .map(upstreams)
                .transpose()?,
            cache: settings.cache_bytes.map(Store::new),
            stale: stale_bytes(settings).map(Store::new),
            metrics: RouteMetrics::default(),
            grpc_methods: Arc::default(),
        })
    }

    /// Takes over from the route that it replaces at a reload. The metrics carry on. So do the stored
    /// responses, which an outage needs most, unless what is asked of the upstreams has changed.
    pub fn take_over_from(&mut self, old: &Self) {
        self.metrics = old.metrics.clone();
        if !asks_the_same(&self.settings, &old.settings) {
            return;
        }
        self.grpc_methods = old.grpc_methods.clone();
        if self.settings.cache_bytes == old.settings.cache_bytes {
            self.cache.clone_from(&old.cache);
        }
        if stale_bytes(&self.settings) == stale_bytes(&old.settings) {
            self.stale.clone_from(&old.stale);
        }
    }
}

fn stale_bytes(settings: &fusebox_config::Route) -> Option<u64> {
    settings.fallback.as_ref()?.stale.map(|(_, bytes)| bytes)
}

/// Whether a client's request becomes the same request to one of the same upstreams.
fn asks_the_same(new: &fusebox_config::Route, old: &fusebox_config::Route) -> bool {
    let is_kept = |upstream: &fusebox_config::Upstream| {
        let mut old_upstreams = old.upstreams.iter();
        old_upstreams
            .any(|old| old.url == upstream.url && old.request_headers == upstream.request_headers)
    };
    let first_path =
        |route: &fusebox_config::Route| Some(route.upstreams.first()?.url.path.clone());
    new.upstreams.iter().any(is_kept)
        && first_path(new) == first_path(old)
        && new.path == old.path
        && new.tls.identity == old.tls.identity
        && new.forwards_client == old.forwards_client
}

impl Component for Route {
    fn snapshot(&self) -> Snapshot {
        let stores = [("cache", &self.cache), ("stale", &self.stale)].into_iter();
        let stored_bytes = stores.filter_map(|(kind, store)| Some((kind, store.as_ref()?.bytes())));
        let breaker = self.upstreams.pipeline.breaker();
        Snapshot {
            breaker: breaker.map(|breaker| breaker.name().into()),
            ..self.metrics.snapshot(stored_bytes.collect())
        }
    }
}
