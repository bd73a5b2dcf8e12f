//! Ending a URL's cached responses when a write may have changed it.

use super::request::CacheRequest;
use super::store::Store;
use crate::forward::ProxyRequest;

/// A write that is on its way upstream. If it is dropped, its client has left, and it may take
/// effect at any time until its attempt ends. The URL is then invalidated both at once and at that end.
pub(super) struct PendingWrite<'a> {
    /// `None` once the write is finished.
    store: Option<&'a Store>,
    url_hash: u64,
    request: &'a ProxyRequest,
}

/// Invalidates a URL on drop.
struct Invalidation(Store, u64);

impl<'a> PendingWrite<'a> {
    pub(super) fn new(
        store: &'a Store,
        cache_request: &CacheRequest,
        request: &'a ProxyRequest,
    ) -> Self {
        Self {
            store: Some(store),
            url_hash: cache_request.url_hash,
            request,
        }
    }

    pub(super) fn finish(mut self, may_have_effect: bool) {
        if let Some(store) = self.store.take().filter(|_| may_have_effect) {
            store.invalidate(self.url_hash);
        }
    }
}

impl Drop for PendingWrite<'_> {
    fn drop(&mut self) {
        if let Some(store) = self.store {
            store.invalidate(self.url_hash);
            self.request
                .keep_until_ended(Invalidation(store.clone(), self.url_hash));
        }
    }
}

impl Drop for Invalidation {
    fn drop(&mut self) {
        self.0.invalidate(self.1);
    }
}
