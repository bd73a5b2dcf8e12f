use std::time::Duration;

use fusebox::{Breaker, Pipeline, RateLimiter};
use fusebox_upstream::Origin;
use http::HeaderMap;

use crate::{ByKey, Fallback, Meter, Store};

/// Requests under one path, where they go, and what happens if that fails.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Route {
    /// Its name in the access log.
    pub name: String,
    /// The hosts that it serves, in lower case, each whole or as `*.example.com`. With none, any.
    pub hosts: Vec<String>,
    /// The prefix that it serves, in whole segments. The longest match wins.
    pub path: String,
    /// Where it sends requests, in turn. Their pipelines may differ only in their breakers.
    pub upstreams: Vec<Upstream>,
    /// For how long after its breaker closes an upstream gets less than its share.
    pub ramp_up: Duration,
    /// Whether every request is safe to send twice, whatever its method.
    pub is_idempotent: bool,
    /// Whether upstreams are told of the client, in `X-Forwarded-*`.
    pub forwards_client: bool,
    /// Where it keeps answers that say that they may be cached.
    pub cache: Option<Store>,
    /// What it answers when its upstreams fail or the call is refused.
    pub fallback: Fallback,
    /// What it counts.
    pub meter: Meter,
}

impl Route {
    /// A route for any host, with one upstream and no fallback.
    pub fn new(path: impl Into<String>, origin: impl Into<Origin>, pipeline: Pipeline) -> Self {
        Self::over(path, vec![Upstream::new(origin, pipeline)])
    }

    /// As [`new`](Self::new), with several upstreams.
    pub fn over(path: impl Into<String>, upstreams: Vec<Upstream>) -> Self {
        let path = path.into();
        Self {
            name: path.clone(),
            hosts: Vec::new(),
            path,
            upstreams,
            ramp_up: Duration::ZERO,
            is_idempotent: false,
            forwards_client: true,
            cache: None,
            fallback: Fallback::default(),
            meter: Meter::default(),
        }
    }
}

/// One place that requests go, and what guards it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Upstream {
    /// Where it is.
    pub origin: Origin,
    /// What replaces the route's prefix. With none, the path is passed on as it is.
    pub path: Option<String>,
    /// Headers for each request, in place of any that the client sent.
    pub headers: HeaderMap,
    /// What guards it. Without a time limiter, nothing protects the route from a hang.
    pub pipeline: Pipeline,
    /// A breaker for each key, in place of the pipeline's.
    pub keyed_breaker: Option<ByKey<Breaker>>,
    /// A rate limiter for each key, in place of the pipeline's.
    pub keyed_rate_limiter: Option<ByKey<RateLimiter>>,
}

impl Upstream {
    /// One that gets paths and headers as they are.
    pub fn new(origin: impl Into<Origin>, pipeline: Pipeline) -> Self {
        let origin = origin.into();
        let headers = HeaderMap::new();
        Self {
            origin,
            path: None,
            headers,
            pipeline,
            keyed_breaker: None,
            keyed_rate_limiter: None,
        }
    }
}
