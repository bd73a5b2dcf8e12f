use std::error::Error;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use fusebox::InvalidSetting;
use fusebox::http::is_safe_to_repeat;
use fusebox_upstream::Origin;
use http::{Request, Response};
use http_body::Body;

use super::fallback::Fallbacks;
use super::live::Route;
use crate::body::{ClientBody, ClientBodyOptions, ProxyBody};
use crate::cache::{CacheRequest, RouteCache};
use crate::forward::{
    ClientInfo, Forwarder, ProxyRequest, RequestKind, RequestTraits, RouteContext, Transport,
    headers,
};

/// A route as one worker serves it, over any [`Transport`].
pub struct RouteService<T> {
    pub(crate) context: Arc<RouteContext>,
    forwarder: Arc<Forwarder<T>>,
    may_speak_http2: bool,
    cache: Option<RouteCache>,
    fallbacks: Fallbacks<T>,
}

/// A request that is ready to be served. It is small, so that the future which holds it is too.
pub(crate) struct PreparedRequest {
    request: Arc<ProxyRequest>,
    cache_request: Option<Box<CacheRequest>>,
}

impl<T: Transport> RouteService<T> {
    /// `worker` numbers the thread that will use it, from 0. It fails if the route has no upstream.
    pub fn new(
        route: &Route,
        worker: usize,
        mut transport_of: impl FnMut(&Origin) -> T,
    ) -> Result<Self, InvalidSetting> {
        let mut forwarder =
            |upstreams| Forwarder::new(upstreams, route.settings.ramp_up, &mut transport_of);
        Ok(Self {
            forwarder: forwarder(&route.upstreams)?,
            may_speak_http2: route.upstreams.may_speak_http2(),
            cache: RouteCache::new(route.cache.clone(), route.stale.clone()),
            fallbacks: Fallbacks {
                stale: route.stale.clone(),
                upstream: route
                    .fallback_upstream
                    .as_ref()
                    .map(forwarder)
                    .transpose()?,
            },
            context: Arc::new(RouteContext {
                settings: route.settings.clone(),
                clock: route.upstreams.pipeline.clock().clone(),
                metrics: route.metrics.of_worker(worker),
                grpc_methods: route.grpc_methods.clone(),
            }),
        })
    }

    /// Serves a request whose path is under the route's. Dropping the future, or the response's
    /// body, is the client leaving. It needs a tokio runtime.
    pub async fn call<B>(&self, request: Request<B>, client: &ClientInfo) -> Response<ProxyBody>
    where
        B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        let kind = RequestKind::of(&request);
        self.serve(self.prepare(request, kind, client)).await
    }

    pub(crate) fn prepare<B>(
        &self,
        request: Request<B>,
        kind: RequestKind,
        client: &ClientInfo,
    ) -> PreparedRequest
    where
        B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        let settings = &self.context.settings;
        let (mut parts, body) = request.into_parts();
        let traits = RequestTraits {
            kind,
            is_grpc_call: kind == RequestKind::Grpc && self.may_speak_http2,
            is_safe_to_repeat: settings.is_idempotent
                || is_safe_to_repeat(&parts.method, &parts.headers),
        };
        let options = ClientBodyOptions {
            // An HTTP/2 server that is closing declines requests, which may then be sent again.
            may_replay: traits.is_safe_to_repeat || self.may_speak_http2,
            is_grpc: traits.is_grpc_call,
            client_timeout: client.timeout,
            clock: &self.context.clock,
        };
        let body = ClientBody::new(body, &options);
        headers::normalize(&mut parts);
        let cache_request = (self.cache.is_some() && kind == RequestKind::Plain)
            .then(|| Box::new(CacheRequest::new(&parts, body.is_empty())));
        if settings.forwards_client {
            headers::add_forwarded(&mut parts.headers, client);
        } else {
            headers::remove_forwarded(&mut parts.headers);
        }
        let request = ProxyRequest::new(self.context.clone(), parts, body, client.address, &traits);
        PreparedRequest {
            request: Arc::new(request),
            cache_request,
        }
    }

    pub(crate) async fn serve(&self, prepared: PreparedRequest) -> Response<ProxyBody> {
        let request = &prepared.request;
        let cache_request = prepared.cache_request.as_deref();
        let result = match self.cache.as_ref().zip(cache_request) {
            None => self.forwarder.forward(request).await,
            // Boxed, so that a plain request's future stays small.
            Some((cache, cache_request)) => {
                Box::pin(cache.serve(cache_request, request, &self.forwarder)).await
            }
        };
        match result {
            Ok(response) => response,
            Err(failure) => {
                self.context.metrics.add(failure.count());
                self.fallbacks.serve(failure, request, cache_request).await
            }
        }
    }
}

impl<T> fmt::Debug for RouteService<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RouteService")
            .field(&self.context.settings.name)
            .finish()
    }
}
