//! What a client gets in place of an upstream's response.

use std::sync::Arc;

use http::header::{CACHE_CONTROL, CONTENT_TYPE, EXPIRES};
use http::{HeaderName, HeaderValue, Response};

use crate::body::ProxyBody;
use crate::cache::{CacheRequest, Store};
use crate::forward::{Failure, Forwarder, ProxyRequest, RequestKind, Transport};
use crate::telemetry::Count;

pub(super) struct Fallbacks<T> {
    pub(super) stale: Option<Store>,
    pub(super) upstream: Option<Arc<Forwarder<T>>>,
}

impl<T: Transport> Fallbacks<T> {
    /// Tries a stale response, another upstream and a static response, in that order. If none will
    /// do, the client gets the failure.
    pub(super) async fn serve(
        &self,
        failure: Failure<T>,
        request: &Arc<ProxyRequest>,
        cache_request: Option<&CacheRequest>,
    ) -> Response<ProxyBody> {
        let route = &request.route;
        let is_clients_fault =
            matches!(&failure, Failure::Error(error) if error.is_clients_fault());
        let settings = route.settings.fallback.as_ref().filter(|fallback| {
            !is_clients_fault
                && request.kind != RequestKind::WebSocket
                && fallback.methods.contains(&request.method)
        });
        let Some(settings) = settings else {
            return failure.into_response(request.kind);
        };

        if let Some((store, cache_request)) = self.stale.as_ref().zip(cache_request)
            && let Some((max_age, _)) = settings.stale
            && let Some(hit) = store.stale(cache_request, max_age, &route.clock)
        {
            return mark(hit.full_response(), Count::StaleFallback, request);
        }
        if let Some(forwarder) = self
            .upstream
            .as_ref()
            .filter(|_| request.can_be_sent_again())
            && let Ok(response) = forwarder.forward(request).await
        {
            return mark(response, Count::UpstreamFallback, request);
        }
        let Some(fixed) = &settings.fixed else {
            return failure.into_response(request.kind);
        };
        let mut response = Response::new(fixed.body.clone().into());
        *response.status_mut() = fixed.status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, fixed.content_type.clone());
        mark(response, Count::StaticFallback, request)
    }
}

/// Counts a fallback, and marks it as one that no cache may keep.
fn mark(
    mut response: Response<ProxyBody>,
    kind: Count,
    request: &ProxyRequest,
) -> Response<ProxyBody> {
    request.route.metrics.add(kind);
    let headers = response.headers_mut();
    if kind != Count::StaticFallback {
        headers.remove(EXPIRES);
    }
    headers.insert(
        CACHE_CONTROL,
        const { HeaderValue::from_static("no-store") },
    );
    headers.insert(
        const { HeaderName::from_static("fusebox-fallback") },
        HeaderValue::from_static(kind.label()),
    );
    response
}
