//! A route's upstreams, and the patterns that guard them.

use std::collections::BTreeMap;

use fusebox::keyed::PerKey;
use fusebox::pipeline::{Endpoint, Guards};
use fusebox::{Breaker, Names, Pipeline, RateLimiter, Registry, RegistryError};
use fusebox_config::{Config, KeyedPolicy, UpstreamUrl};
use fusebox_upstream::Origin;

use super::key::ByKey;
use super::request::ProxyRequest;

/// The upstreams that share one pipeline: a route's own, or that of its fallback.
#[derive(Clone, Debug)]
pub(crate) struct Upstreams {
    pub(crate) pipeline: Pipeline,
    pub(super) endpoints: Vec<Endpoint<Upstream>>,
}

#[derive(Clone, Debug)]
pub(super) struct Upstream {
    pub(super) settings: fusebox_config::Upstream,
    pub(super) origin: Origin,
    keyed_breaker: Option<ByKey<Breaker>>,
    keyed_rate_limiter: Option<ByKey<RateLimiter>>,
}

impl Upstreams {
    /// The policies of `upstreams` may differ only in their breakers.
    pub(crate) fn new(
        upstreams: &[fusebox_config::Upstream],
        route: &fusebox_config::Route,
        config: &Config,
        registry: &Registry,
        origin_of: &impl Fn(&UpstreamUrl) -> Origin,
    ) -> Result<Self, RegistryError> {
        let mut names = Names::NONE;
        let mut endpoints = Vec::new();
        for settings in upstreams {
            names = settings.policies.as_names();
            let upstream = Upstream {
                keyed_breaker: take_keyed(&mut names.breaker, &config.keyed_breakers, registry)?,
                keyed_rate_limiter: take_keyed(
                    &mut names.rate_limiter,
                    &config.keyed_rate_limiters,
                    registry,
                )?,
                origin: origin_of(&settings.url),
                settings: settings.clone(),
            };
            let mut guards = Guards::default();
            if let Some(name) = names.breaker.take_if(|_| upstreams.len() > 1) {
                guards = guards.breaker(registry.get(name)?);
            }
            endpoints.push(Endpoint::new(
                settings.url.authority.as_str(),
                upstream,
                guards,
            ));
        }
        let mut builder = registry
            .pipeline_of(&names)?
            .to_builder()
            .clock(registry.clock());
        if let Some(limit) = route.deadline {
            builder = builder.deadline(limit);
        }
        Ok(Self {
            pipeline: builder.build(),
            endpoints,
        })
    }

    /// Whether any of them speaks HTTP/2, or might once it is asked.
    pub(crate) fn may_speak_http2(&self) -> bool {
        self.endpoints
            .iter()
            .any(|endpoint| endpoint.address().origin.may_multiplex())
    }
}

/// Takes `name` if it is a keyed policy's, which cannot be part of a pipeline.
fn take_keyed<P: PerKey>(
    name: &mut Option<&str>,
    policies: &BTreeMap<String, KeyedPolicy<P::Settings>>,
    registry: &Registry,
) -> Result<Option<ByKey<P>>, RegistryError> {
    let Some(name) = name.take_if(|name| policies.contains_key(*name)) else {
        return Ok(None);
    };
    Ok(Some(ByKey {
        keyed: registry.get(name)?,
        key_by: policies[name].key_by.clone(),
    }))
}

impl Upstream {
    /// Adds the patterns of the request's keys to `guards`.
    pub(super) fn add_keyed(&self, mut guards: Guards, request: &ProxyRequest) -> Guards {
        if let Some(by_key) = &self.keyed_breaker {
            guards = guards.breaker(by_key.instance(&request.headers, request.client));
        }
        if let Some(by_key) = &self.keyed_rate_limiter {
            guards = guards.rate_limiter(by_key.instance(&request.headers, request.client));
        }
        guards
    }
}
