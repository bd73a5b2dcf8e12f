//! Accounts for one request, from its headers to the end of its response.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response, Version};
use http_body::{Body, SizeHint};

use super::peer::Peer;
use super::streams;
use crate::body::{NextFrame, ProxyBody};
use crate::error::ProxyError;
use crate::forward::RouteContext;
use crate::telemetry::{AccessLogEntry, Count};

/// Ends the request on drop. It counts a hang-up then, unless the response was complete.
#[derive(Debug)]
pub(super) struct RequestGuard {
    pub(super) peer: Arc<Peer>,
    route: Option<Arc<RouteContext>>,
    is_complete: bool,
    is_http2: bool,
    log_entry: Option<Box<AccessLogEntry>>,
}

impl RequestGuard {
    pub(super) fn new<B>(
        peer: &Arc<Peer>,
        route: Option<Arc<RouteContext>>,
        request: &Request<B>,
    ) -> Self {
        peer.begin_request(request.version());
        Self {
            peer: peer.clone(),
            route,
            is_complete: false,
            is_http2: request.version() == Version::HTTP_2,
            log_entry: peer
                .logs_access
                .then(|| Box::new(AccessLogEntry::new(request))),
        }
    }

    /// Moves the guard into the response's body.
    pub(super) fn attach(mut self, response: Response<ProxyBody>) -> Response<GuardedBody> {
        self.count(response.status().into());
        if let Some(entry) = &mut self.log_entry {
            entry.note_response(&response);
        }
        self.is_complete = response.body().is_end_stream();
        self.note_waiting_for_client(true);
        response.map(|body| GuardedBody { body, guard: self })
    }

    fn count(&self, count: Count) {
        if let Some(route) = &self.route {
            route.metrics.add(count);
        }
    }

    fn note_waiting_for_client(&self, is_waiting: bool) {
        if self.is_http2 {
            streams::note_waiting_for_client(is_waiting);
        }
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.peer.end_request();
        if !self.is_complete {
            self.count(Count::Hangup);
        }
        if let Some(entry) = &self.log_entry {
            let route = self.route.as_ref().map(|route| &*route.settings.name);
            entry.write(route, self.peer.client.address, !self.is_complete);
        }
    }
}

/// A response's body that holds its request's guard.
#[derive(Debug)]
pub(super) struct GuardedBody {
    body: ProxyBody,
    guard: RequestGuard,
}

impl Body for GuardedBody {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let Self { body, guard } = &mut *self;
        let polled = Pin::new(&mut *body).poll_frame(cx);
        guard.note_waiting_for_client(polled.is_ready());
        let Poll::Ready(frame) = &polled else {
            return polled;
        };
        let data = frame
            .as_ref()
            .and_then(|frame| frame.as_ref().ok()?.data_ref());
        guard.is_complete = data.is_none() || body.is_end_stream();
        if let Some(entry) = &mut guard.log_entry {
            entry.bytes += data.map_or(0, Bytes::len);
        }
        if let Some(Err(error)) = frame {
            guard.peer.note_broken_response();
            guard.count(Count::BrokenBody);
            if let Some(entry) = &mut guard.log_entry {
                entry.error = Some(error.to_string());
            }
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
