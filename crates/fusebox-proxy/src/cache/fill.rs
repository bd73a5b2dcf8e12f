//! Storing a response's body while its client gets it too.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use fusebox::Clock;
use http_body::{Body, Frame, SizeHint};
use smallvec::SmallVec;

use super::request::Key;
use super::store::{Store, StoredResponse};
use crate::body::{NextFrame, ProxyBody};
use crate::error::ProxyError;
use crate::telemetry::{Count, WorkerMetrics};

/// No more frames than this are read ahead, however small they are.
const MAX_READ_AHEAD_FRAMES: usize = 256;
const READ_AHEAD_LIMIT: Duration = Duration::from_secs(1);

/// A body that is stored if it arrives whole.
#[derive(Debug)]
pub(super) struct FillBody {
    body: ProxyBody,
    /// Frames that were read before the client asked for them, and then perhaps the body's end.
    read_ahead: VecDeque<Option<Frame<Bytes>>>,
    /// `None` once it is stored, or cannot be.
    entry: Option<PendingEntry>,
}

#[derive(Debug)]
struct PendingEntry {
    response: StoredResponse,
    body: Vec<u8>,
    key: Key,
    stores: SmallVec<[Store; 2]>,
    metrics: WorkerMetrics,
}

impl FillBody {
    pub(super) fn new(
        body: ProxyBody,
        response: StoredResponse,
        key: Key,
        stores: SmallVec<[Store; 2]>,
        metrics: WorkerMetrics,
    ) -> Self {
        let buffer = Vec::with_capacity(body.size_hint().lower() as usize);
        let entry = PendingEntry {
            response,
            body: buffer,
            key,
            stores,
            metrics,
        };
        let mut fill = Self {
            body,
            read_ahead: VecDeque::new(),
            entry: Some(entry),
        };
        if fill.body.is_end_stream() {
            fill.store();
        }
        fill
    }

    /// Reads the body before the client does, so that a slow client cannot hold up equal requests.
    pub(super) async fn read_ahead(&mut self, clock: &Clock) -> Result<(), ProxyError> {
        let mut limit = clock.sleep(READ_AHEAD_LIMIT);
        while self.read_ahead.len() < MAX_READ_AHEAD_FRAMES && self.entry.is_some() {
            tokio::select! {
                biased;
                frame = poll_fn(|cx| self.poll_upstream(cx)) => self.read_ahead.push_back(frame.transpose()?),
                () = &mut limit => break,
            }
        }
        Ok(())
    }

    fn poll_upstream(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(frame) = &frame {
            // A body that breaks off is not stored. Nor is one with trailers, which would be lost.
            let data = frame.as_ref().ok().and_then(Frame::data_ref);
            self.entry
                .take_if(|entry| !data.is_some_and(|data| entry.append(data)));
        }
        if frame.is_none() || self.body.is_end_stream() {
            self.store();
        }
        Poll::Ready(frame)
    }

    fn store(&mut self) {
        let Some(PendingEntry {
            mut response,
            body,
            key,
            stores,
            ..
        }) = self.entry.take()
        else {
            return;
        };
        response.body = body.into_boxed_slice().into();
        let response = Arc::new(response);
        for store in stores {
            store.insert(key, response.clone());
        }
    }
}

impl PendingEntry {
    /// Returns false if the body has grown too large for every store.
    fn append(&mut self, data: &[u8]) -> bool {
        self.stores.retain(|store| {
            let fits = store.fits(self.body.len() + data.len());
            if !fits {
                self.metrics.add(Count::TooLarge);
                store.remove(&self.key);
            }
            fits
        });
        if !self.stores.is_empty() {
            self.body.extend_from_slice(data);
        }
        !self.stores.is_empty()
    }
}

impl Body for FillBody {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        match self.read_ahead.pop_front() {
            Some(frame) => Poll::Ready(frame.map(Ok)),
            None => self.poll_upstream(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read_ahead.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.read_ahead.is_empty() {
            self.body.size_hint()
        } else {
            SizeHint::default()
        }
    }
}
