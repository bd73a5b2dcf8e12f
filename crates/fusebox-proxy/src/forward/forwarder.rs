//! The loop of a request's attempts.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use fusebox::pipeline::{Attempt, Balancer, Call, Endpoint, Next};
use fusebox::{InvalidSetting, Pipeline};
use fusebox_upstream::{Origin, ReusePolicy};
use http::{HeaderValue, Response};

use super::classify::ResponseHeaders;
use super::detach::DetachOnDrop;
use super::request::{ProxyRequest, RequestKind};
use super::response_body::{self, UpstreamBody};
use super::tracker::Tracker;
use super::transport::Transport;
use super::upstream::{Upstream, Upstreams};
use crate::body::ProxyBody;
use crate::error::ProxyError;
use crate::telemetry::Count;

/// Sends requests to one set of upstreams, from one worker.
pub(crate) struct Forwarder<T> {
    pipeline: Pipeline,
    balancer: Balancer<Destination<T>>,
}

/// An upstream, and one worker's way of reaching it.
struct Destination<T> {
    upstream: Upstream,
    host: HeaderValue,
    transport: T,
}

/// Why a request may need a fallback.
pub(crate) enum Failure<T: Transport> {
    /// The last attempt got a response that counts as a failure.
    Response(Box<Response<Box<UpstreamBody<T>>>>),
    Error(ProxyError),
}

impl<T: Transport> Failure<T> {
    pub(crate) fn count(&self) -> Count {
        match self {
            Self::Response(_) => Count::BadResponse,
            Self::Error(error) => error.count(),
        }
    }

    pub(crate) fn into_response(self, kind: RequestKind) -> Response<ProxyBody> {
        match self {
            Self::Response(response) => response_body::to_client(*response),
            Self::Error(error) => error.response(kind == RequestKind::Grpc),
        }
    }
}

impl<T: Transport> From<ProxyError> for Failure<T> {
    fn from(error: ProxyError) -> Self {
        Self::Error(error)
    }
}

impl<T: Transport> Forwarder<T> {
    pub(crate) fn new(
        upstreams: &Upstreams,
        ramp_up: Duration,
        transport_of: &mut impl FnMut(&Origin) -> T,
    ) -> Result<Arc<Self>, InvalidSetting> {
        let endpoints = upstreams.endpoints.iter().filter_map(|endpoint| {
            let upstream = endpoint.address().clone();
            Some(endpoint.with_address(Destination {
                host: upstream.origin.authority.as_str().parse().ok()?,
                transport: transport_of(&upstream.origin),
                upstream,
            }))
        });
        Ok(Arc::new(Self {
            balancer: Balancer::new(endpoints.collect())?.ramp_up(ramp_up),
            // A copy, so that workers do not share a reference count.
            pipeline: upstreams.pipeline.to_builder().build(),
        }))
    }

    /// Returns the first good response. If the client leaves, the attempt in flight goes on without it.
    pub(crate) fn forward(
        self: &Arc<Self>,
        request: &Arc<ProxyRequest>,
    ) -> impl Future<Output = Result<Response<ProxyBody>, Failure<T>>> {
        DetachOnDrop::new(
            request,
            Box::pin(self.clone().make_attempts(request.clone())),
        )
    }

    async fn make_attempts(
        self: Arc<Self>,
        request: Arc<ProxyRequest>,
    ) -> Result<Response<ProxyBody>, Failure<T>> {
        let mut call = self.pipeline.begin();
        loop {
            let (attempt, endpoint) = self.admit(&mut call, &request).await?;
            let mut tracker = Tracker::new(request.clone(), attempt);
            let sent = endpoint
                .address()
                .send(&request, &mut tracker, &mut call)
                .await;
            let received = sent.map(|response| {
                let headers = ResponseHeaders::new(&response, request.grpc.is_some());
                tracker.note_headers(&mut call, headers.outcome.clone());
                (response, headers)
            });

            let result = received.as_ref().map(|(_, headers)| &headers.outcome);
            let has_failed = result.ok().is_none_or(|outcome| call.is_failure(outcome));
            if has_failed {
                match tracker.settle_repeatable(
                    &mut call,
                    result.cloned(),
                    request.can_be_sent_again(),
                ) {
                    Next::Retry => {
                        request.body.stop_upload();
                        continue;
                    }
                    Next::Exhausted(exhausted) if received.is_ok() => {
                        return Err(ProxyError::Rejected(exhausted.into()).into());
                    }
                    Next::Exhausted(_) | Next::Done => {}
                }
            }
            let (response, headers) = received?;
            let response = response.map(|body| {
                Box::new(UpstreamBody {
                    body,
                    headers,
                    tracker,
                    call,
                })
            });
            return if has_failed {
                Err(Failure::Response(response.into()))
            } else {
                Ok(response_body::to_client(response))
            };
        }
    }

    /// Waits until an attempt may start on one of the endpoints, unless the client leaves first.
    async fn admit(
        &self,
        call: &mut Call,
        request: &ProxyRequest,
    ) -> Result<(Attempt, Arc<Endpoint<Destination<T>>>), ProxyError> {
        let mut admission = pin!(self.balancer.attempt_with(call, |endpoint| {
            endpoint
                .address()
                .upstream
                .add_keyed(endpoint.guards().clone(), request)
        }));
        poll_fn(|cx| {
            if request.has_client_left() {
                return Poll::Ready(Err(ProxyError::ClientLeft));
            }
            admission.as_mut().poll(cx).map_err(ProxyError::from)
        })
        .await
    }
}

impl<T: Transport> Destination<T> {
    /// Waits for the headers of a response. If a connection is lost through no fault of the
    /// upstream's, the request goes out once more on a new one.
    async fn send(
        &self,
        request: &ProxyRequest,
        tracker: &mut Tracker,
        call: &mut Call,
    ) -> Result<Response<T::Body>, ProxyError> {
        let is_upgrade = request.kind == RequestKind::WebSocket;
        let mut reuse = if is_upgrade {
            ReusePolicy::Upgrade
        } else {
            ReusePolicy::Any
        };
        let mut may_resend = true;
        loop {
            let connection = tracker
                .within_limits(call, pin!(self.transport.connect(reuse)))
                .await??;
            let outgoing = request.to_upstream(&self.upstream.settings, &self.host)?;
            let was_processed = request.may_be_processed();
            request.set_may_be_processed(true);
            tracker.note_connected();
            let sent = tracker
                .within_limits(call, pin!(self.transport.send(connection, outgoing)))
                .await?;
            tracker.note_sent(call);
            let failed = match sent {
                Ok(response) => return Ok(response),
                Err(failed) => failed,
            };

            let upload = request.body.upload();
            if upload.has_failed {
                return Err(ProxyError::ClientBrokeOff);
            }
            if upload.is_client_slow(request.route.clock.now()) && !failed.is_unprocessed {
                return Err(ProxyError::ClientStalled);
            }
            request.set_may_be_processed(was_processed || !failed.is_unprocessed);
            let is_connections_fault = failed.is_stale_connection || failed.is_unprocessed;
            if !(std::mem::take(&mut may_resend)
                && is_connections_fault
                && request.can_be_sent_again())
            {
                return Err(failed.error.into());
            }
            if !is_upgrade {
                reuse = ReusePolicy::New;
            }
        }
    }
}
