//! The record of one request, from its head to the end of its answer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body::{Body, SizeHint};

use crate::answer::{Answer, NextFrame};
use crate::lane::Lane;
use crate::meter::Count;
use crate::problem::Problem;
use crate::server::{Peer, streams};

/// The target of the access log's events in `tracing`.
pub const ACCESS_LOG: &str = "fusebox::access";

/// Dropping it ends the request, and counts a hang-up unless its answer was over.
#[derive(Debug)]
pub(crate) struct Passage {
    peer: Arc<Peer>,
    lane: Option<Arc<Lane>>,
    is_over: bool,
    is_http2: bool,
    entry: Option<Box<Entry>>,
}

/// A line of the access log. It leaves out the query, which may hold a credential.
#[derive(Debug)]
struct Entry {
    started: Instant,
    method: Method,
    uri: Uri,
    status: Option<StatusCode>,
    fallback: Option<HeaderValue>,
    bytes: usize,
    error: Option<String>,
}

impl Passage {
    pub(crate) fn begin<B>(
        peer: &Arc<Peer>,
        lane: Option<Arc<Lane>>,
        request: &Request<B>,
    ) -> Self {
        peer.begin_request(request.version());
        let entry = peer.logs_access.then(|| {
            let started = Instant::now();
            let method = request.method().clone();
            let uri = request.uri().clone();
            Box::new(Entry {
                started,
                method,
                uri,
                status: None,
                fallback: None,
                bytes: 0,
                error: None,
            })
        });
        Self {
            peer: peer.clone(),
            lane,
            is_over: false,
            is_http2: request.version() == Version::HTTP_2,
            entry,
        }
    }

    pub(crate) fn lane(&self) -> Option<&Lane> {
        self.lane.as_deref()
    }

    pub(crate) fn peer(&self) -> &Arc<Peer> {
        &self.peer
    }

    pub(crate) fn carry(mut self, response: Response<Answer>) -> Response<Outbound> {
        if let Some(lane) = &self.lane {
            lane.tallies.add(response.status().into());
        }
        if let Some(entry) = &mut self.entry {
            entry.status = Some(response.status());
            entry.fallback = response.headers().get("fusebox-fallback").cloned();
        }
        self.is_over = response.body().is_end_stream();
        self.note_turn(true);
        response.map(|answer| Outbound {
            answer,
            passage: self,
        })
    }

    fn note_turn(&self, is_clients: bool) {
        if self.is_http2 {
            streams::note_turn(is_clients);
        }
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        self.peer.end_request();
        if let Some(lane) = self.lane.as_ref().filter(|_| !self.is_over) {
            lane.tallies.add(Count::Hangup);
        }
        let Some(entry) = &self.entry else { return };
        tracing::info!(
            target: ACCESS_LOG,
            route = self.lane.as_ref().map(|lane| &*lane.route.name),
            client = %self.peer.address,
            method = entry.method.as_str(),
            path = entry.uri.path(),
            status = entry.status.map(|it| it.as_u16()),
            fallback = entry.fallback.as_ref().and_then(|it| it.to_str().ok()),
            bytes = entry.bytes,
            ms = entry.started.elapsed().as_micros() as f64 / 1e3,
            error = entry.error.as_deref().or((!self.is_over).then_some("the client left")),
            "request"
        );
    }
}

/// An answer on its way out.
#[derive(Debug)]
pub(crate) struct Outbound {
    answer: Answer,
    passage: Passage,
}

impl Body for Outbound {
    type Data = Bytes;
    type Error = Problem;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let Self { answer, passage } = &mut *self;
        let polled = Pin::new(&mut *answer).poll_frame(cx);
        passage.note_turn(polled.is_ready());
        let Poll::Ready(frame) = &polled else {
            return polled;
        };
        let data = frame.as_ref().and_then(|it| it.as_ref().ok()?.data_ref());
        passage.is_over = data.is_none() || answer.is_end_stream();
        if let Some(entry) = &mut passage.entry {
            entry.bytes += data.map_or(0, Bytes::len);
        }
        if let Some(Err(problem)) = frame {
            passage.peer.note_broken_answer();
            passage
                .lane
                .iter()
                .for_each(|lane| lane.tallies.add(Count::BrokenBody));
            passage
                .entry
                .iter_mut()
                .for_each(|entry| entry.error = Some(problem.to_string()));
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.answer.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.answer.size_hint()
    }
}
