//! What a client gets in place of an upstream's answer.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, EXPIRES};
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};

use crate::answer::Answer;
use crate::call::Call;
use crate::exchange::{Failure, exchange};
use crate::lane::Lane;
use crate::meter::Count;
use crate::store::Sought;
use crate::{Store, Upstream};

/// What a route tries, in the order of these fields, when its upstreams fail or the call is refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fallback {
    /// The methods that get one. A write that did not happen must not look like a success.
    pub methods: Vec<Method>,
    /// The last good answer to the same request, if it is no older than this.
    pub stale: Option<(Store, Duration)>,
    /// Another upstream, if the request is safe to send again.
    pub upstream: Option<Upstream>,
    /// An answer that is always the same.
    pub fixed: Option<StaticResponse>,
}

impl Default for Fallback {
    fn default() -> Self {
        Self {
            methods: vec![Method::GET, Method::HEAD],
            stale: None,
            upstream: None,
            fixed: None,
        }
    }
}

/// An answer that is always the same.
#[derive(Clone, Debug)]
pub struct StaticResponse {
    /// Its status.
    pub status: StatusCode,
    /// Its `Content-Type`.
    pub content_type: HeaderValue,
    /// Its body.
    pub body: Bytes,
}

impl Lane {
    pub(crate) async fn fall_back(
        &self,
        failure: Failure,
        mut call: Box<Call>,
        sought: Option<&Sought>,
    ) -> Response<Answer> {
        if let Some(found) = self.stale(sought) {
            return self.marked(found.whole(), Count::StaleFallback);
        }
        if let Some(targets) = self
            .fallback_targets
            .as_ref()
            .filter(|_| call.can_be_sent_again())
        {
            match Box::pin(exchange(targets, call)).await {
                Ok(response) => return self.marked(response, Count::UpstreamFallback),
                Err(failed) => call = failed.call,
            }
        }
        let Some(fixed) = &self.route.fallback.fixed else {
            return failure.into_response(&call);
        };
        let mut response = Response::new(fixed.body.clone().into());
        *response.status_mut() = fixed.status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, fixed.content_type.clone());
        self.marked(response, Count::StaticFallback)
    }

    fn marked(&self, mut response: Response<Answer>, count: Count) -> Response<Answer> {
        self.tallies.add(count);
        let headers = response.headers_mut();
        if count != Count::StaticFallback {
            headers.remove(EXPIRES);
        }
        headers.insert(
            CACHE_CONTROL,
            const { HeaderValue::from_static("no-store") },
        );
        headers.insert(
            const { HeaderName::from_static("fusebox-fallback") },
            HeaderValue::from_static(count.kind()),
        );
        response
    }
}
