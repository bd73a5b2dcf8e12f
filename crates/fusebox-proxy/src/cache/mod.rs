//! Stored responses: fresh ones as a cache, and the last good ones as a fallback.

mod fill;
mod invalidation;
mod loads;
mod request;
mod route_cache;
mod rules;
mod store;

pub(crate) use request::CacheRequest;
pub(crate) use route_cache::RouteCache;
pub(crate) use store::Store;
