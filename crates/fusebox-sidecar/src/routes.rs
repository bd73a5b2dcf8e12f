//! The routes of a configuration, as the proxy takes them.

use std::collections::{BTreeMap, HashMap};

use fusebox::keyed::PerKey;
use fusebox::{Registry, RegistryError};
use fusebox_config::{self as config, Config, KeyBy, KeyedPolicy};
use fusebox_proxy::{ByKey, KeySource, Route, StaticResponse, Store, Upstream};

use crate::certificates::Certificates;

const KIND: &str = "route";

/// The routes in force, each with what it was made from.
#[derive(Debug, Default)]
pub(crate) struct Routes(HashMap<String, (config::Route, Route)>);

impl Routes {
    pub(crate) fn set(
        &mut self,
        config: &Config,
        certificates: &Certificates,
        registry: &Registry,
    ) -> Result<Vec<Route>, RegistryError> {
        let maker = Maker {
            config,
            certificates,
            registry,
        };
        let mut routes = config
            .routes
            .iter()
            .map(|it| maker.route(it))
            .collect::<Result<Vec<_>, _>>()?;
        let mut old = std::mem::take(&mut self.0);
        for (config, route) in config.routes.iter().zip(&mut routes) {
            if let Some((old_config, old)) = old.remove(&config.name) {
                carry_on((config, route), (&old_config, old));
            }
            registry.publish(KIND, &config.name, route.clone());
            self.0
                .insert(config.name.clone(), (config.clone(), route.clone()));
        }
        for name in old.keys() {
            registry.withdraw(KIND, name);
        }
        Ok(routes)
    }
}

/// Counts outlast a reload. So do stored answers, which an outage needs most, unless what is asked
/// of the upstreams has changed.
fn carry_on(
    (config, route): (&config::Route, &mut Route),
    (old_config, old): (&config::Route, Route),
) {
    route.meter = old.meter;
    let asked = |it: &config::Route| {
        let first = it
            .upstreams
            .first()
            .map(|it| (it.url.path.clone(), it.request_headers.clone()));
        (
            it.path.clone(),
            first,
            it.tls.identity.clone(),
            it.forwards_client,
        )
    };
    let shares_an_upstream = config
        .upstreams
        .iter()
        .any(|new| old_config.upstreams.iter().any(|old| old.url == new.url));
    if asked(config) != asked(old_config) || !shares_an_upstream {
        return;
    }
    if config.cache_bytes == old_config.cache_bytes {
        route.cache = old.cache;
    }
    let stale_bytes = |it: &config::Route| it.fallback.as_ref()?.stale.map(|(_, bytes)| bytes);
    if let Some(((store, _), (kept, _))) = route.fallback.stale.as_mut().zip(old.fallback.stale)
        && stale_bytes(config) == stale_bytes(old_config)
    {
        *store = kept;
    }
}

struct Maker<'a> {
    config: &'a Config,
    certificates: &'a Certificates,
    registry: &'a Registry,
}

impl Maker<'_> {
    fn route(&self, config: &config::Route) -> Result<Route, RegistryError> {
        let upstreams = config.upstreams.iter().map(|it| self.upstream(config, it));
        let mut route = Route::over(&config.path, upstreams.collect::<Result<_, _>>()?);
        route.name.clone_from(&config.name);
        route.hosts.clone_from(&config.hosts);
        route.ramp_up = config.ramp_up;
        route.is_idempotent = config.is_idempotent;
        route.forwards_client = config.forwards_client;
        route.cache = config.cache_bytes.map(Store::new);
        if let Some(fallback) = config.fallback.clone() {
            route.fallback.methods = fallback.methods;
            route.fallback.stale = fallback
                .stale
                .map(|(limit, bytes)| (Store::new(bytes), limit));
            route.fallback.upstream = fallback
                .upstream
                .map(|it| self.upstream(config, &it))
                .transpose()?;
            route.fallback.fixed = fallback.fixed.map(|it| StaticResponse {
                status: it.status,
                content_type: it.content_type,
                body: it.body,
            });
        }
        Ok(route)
    }

    fn upstream(
        &self,
        route: &config::Route,
        config: &config::Upstream,
    ) -> Result<Upstream, RegistryError> {
        let mut names = config.policies.as_names();
        let keyed_breaker = self.keyed(&mut names.breaker, &self.config.keyed_breakers)?;
        let keyed_rate_limiter =
            self.keyed(&mut names.rate_limiter, &self.config.keyed_rate_limiters)?;
        let mut pipeline = self.registry.pipeline_of(&names)?;
        if let Some(limit) = route.deadline {
            pipeline = pipeline.to_builder().deadline(limit).build();
        }
        let mut upstream = Upstream::new(
            self.certificates
                .origin(&config.url, &route.tls, route.protocol),
            pipeline,
        );
        upstream.path.clone_from(&config.url.path);
        upstream.headers.clone_from(&config.request_headers);
        upstream.keyed_breaker = keyed_breaker;
        upstream.keyed_rate_limiter = keyed_rate_limiter;
        Ok(upstream)
    }

    /// Takes the name if it is a keyed policy's.
    fn keyed<P: PerKey>(
        &self,
        name: &mut Option<&str>,
        all: &BTreeMap<String, KeyedPolicy<P::Settings>>,
    ) -> Result<Option<ByKey<P>>, RegistryError> {
        let Some(name) = name.take_if(|name| all.contains_key(*name)) else {
            return Ok(None);
        };
        let source = match all[name].key_by.clone() {
            KeyBy::ClientAddress => KeySource::ClientAddress,
            KeyBy::Header {
                name,
                is_shown: true,
            } => KeySource::PlainHeader(name),
            KeyBy::Header {
                name,
                is_shown: false,
            } => KeySource::SecretHeader(name),
        };
        Ok(Some(ByKey {
            keyed: self.registry.get(name)?,
            source,
        }))
    }
}
