//! Serving a request through a route's stores.

use std::sync::Arc;

use http::{Method, Response, StatusCode};
use http_body::Body;
use smallvec::SmallVec;

use super::fill::FillBody;
use super::invalidation::PendingWrite;
use super::loads::Load;
use super::request::CacheRequest;
use super::rules::{self, Storability};
use super::store::{Lookup, Store, StoredResponse};
use crate::body::ProxyBody;
use crate::error::ProxyError;
use crate::forward::{Failure, Forwarder, ProxyRequest, RouteContext, Transport};
use crate::telemetry::Count;

/// A route's stores, of which it has at least one.
#[derive(Debug)]
pub(crate) struct RouteCache {
    fresh: Option<Store>,
    stale: Option<Store>,
}

impl RouteCache {
    pub(crate) fn new(fresh: Option<Store>, stale: Option<Store>) -> Option<Self> {
        (fresh.is_some() || stale.is_some()).then_some(Self { fresh, stale })
    }

    /// Returns a fresh stored response, or else forwards the request and stores what comes back.
    pub(crate) async fn serve<T: Transport>(
        &self,
        cache_request: &CacheRequest,
        request: &Arc<ProxyRequest>,
        forwarder: &Arc<Forwarder<T>>,
    ) -> Result<Response<ProxyBody>, Failure<T>> {
        let route = &request.route;
        let mut load = None;
        if let Some(store) = self.fresh.as_ref().filter(|_| cache_request.is_lookup) {
            match store.look_up(cache_request, &route.clock).await {
                Lookup::Hit(hit) => {
                    route.metrics.add(Count::CacheHit);
                    return Ok(hit.response(cache_request));
                }
                Lookup::TimedOut => return Err(ProxyError::LoadTimedOut.into()),
                Lookup::Miss(own) => load = own,
            }
            route.metrics.add(Count::CacheMiss);
        }

        // Read before the request is sent, so that a write meanwhile outdates the response.
        let version = self
            .fresh
            .as_ref()
            .map_or(0, |store| store.version_of(cache_request));
        let written = self.fresh.as_ref().filter(|_| !request.method.is_safe());
        let write = written.map(|store| PendingWrite::new(store, cache_request, request));
        let result = forwarder.forward(request).await;
        let has_no_effect = match &result {
            Ok(response) => response.status().as_u16() >= 400,
            Err(Failure::Response(_)) => true,
            Err(Failure::Error(_)) => !request.may_be_processed(),
        };
        if let Some(write) = write {
            write.finish(!has_no_effect);
        }

        match (result, load) {
            (Ok(response), load) if cache_request.is_lookup && request.method == Method::GET => {
                Ok(self
                    .fill(response, cache_request, route, load, version)
                    .await?)
            }
            (Err(failure), Some(load)) => {
                load.finish(matches!(&failure, Failure::Error(error) if error.is_timeout()));
                Err(failure)
            }
            (result, _) => result,
        }
    }

    /// Has the response stored as its client gets it. Equal requests may be waiting for `load`.
    async fn fill(
        &self,
        response: Response<ProxyBody>,
        request: &CacheRequest,
        route: &RouteContext,
        load: Option<Load>,
        version: u64,
    ) -> Result<Response<ProxyBody>, ProxyError> {
        let storability = rules::storability(request, response.status(), response.headers());
        let stores = self.stores_for(&response, &storability, request, route);
        if stores.is_empty() {
            if let Some(load) = load {
                load.finish(false);
            }
            return Ok(response);
        }
        let (parts, body) = response.into_parts();
        let fresh_for = storability.fresh_for.unwrap_or_default();
        let response = StoredResponse::without_body(
            &parts,
            route.clock.now(),
            storability.age,
            fresh_for,
            version,
        );
        let mut body = FillBody::new(body, response, request.key, stores, route.metrics.clone());
        if let Some(load) = load {
            let read = if storability.fresh_for.is_ok() {
                body.read_ahead(&route.clock).await
            } else {
                Ok(())
            };
            load.finish(read.as_ref().is_err_and(ProxyError::is_timeout));
            read?;
        }
        Ok(Response::from_parts(parts, ProxyBody::streamed(body)))
    }

    /// Returns the stores that may keep the response. The others drop what they have for its key.
    fn stores_for(
        &self,
        response: &Response<ProxyBody>,
        storability: &Storability,
        request: &CacheRequest,
        route: &RouteContext,
    ) -> SmallVec<[Store; 2]> {
        let length = response.body().size_hint().lower() as usize;
        let mut stores = SmallVec::new();
        let mut offer = |store: &Store, allowed: Result<(), Count>| {
            let fits = if store.fits(length) {
                Ok(())
            } else {
                Err(Count::TooLarge)
            };
            let Err(reason) = allowed.and(fits) else {
                stores.push(store.clone());
                return false;
            };
            route.metrics.add(reason);
            // Such a response is for this request alone, and says nothing against the stored one.
            let is_own = response.status() == StatusCode::NOT_MODIFIED
                || request.has_directives() && reason == Count::NoStore;
            !is_own
        };
        if let Some(store) = &self.fresh
            && offer(store, storability.fresh_for.map(drop))
        {
            store.mark_uncacheable(request.key, route.clock.now());
        }
        // The old response may be one that this client is no longer meant to have.
        if let Some(store) = &self.stale
            && offer(store, storability.as_stale)
        {
            store.remove(&request.key);
        }
        stores
    }
}
