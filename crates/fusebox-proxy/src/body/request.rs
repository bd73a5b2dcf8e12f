//! The client's request body, which each attempt reads from its start.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use fusebox::Clock;
use fusebox::clock::Time;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use parking_lot::Mutex;

use super::alarm::Alarm;
use super::grpc_framing::GrpcFraming;
use super::upload::{Side, Upload};
use crate::error::ProxyError;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A larger body streams through, and is not sent again.
const MAX_REPLAY_BYTES: usize = 256 * 1024;

/// A request's body. Clones share it, and an empty one costs nothing.
#[derive(Clone, Debug)]
pub(crate) struct ClientBody(Option<Arc<Mutex<State>>>);

pub(crate) struct ClientBodyOptions<'a> {
    /// Whether to keep a copy of what is read, for another attempt.
    pub(crate) may_replay: bool,
    pub(crate) is_grpc: bool,
    /// How long the client may pause.
    pub(crate) client_timeout: Duration,
    pub(crate) clock: &'a Clock,
}

#[derive(Debug)]
struct State {
    incoming: UnsyncBoxBody<Bytes, BoxError>,
    length: Option<u64>,
    /// Everything read so far, or `None` once some of it could not be kept.
    replay: Option<Vec<u8>>,
    max_replay_bytes: usize,
    /// The number of the one reader that may read.
    reader: u32,
    reader_waker: Option<Waker>,
    /// The task that waits for the upload to end.
    end_waker: Option<Waker>,
    upload: Upload,
    client_timeout: Duration,
    clock: Clock,
}

/// The body of one attempt's request to an upstream.
pub struct RequestBody {
    body: ClientBody,
    reader: u32,
    /// What earlier attempts have read, or an error if that is lost. It is never skipped.
    replay: Option<Box<Result<Bytes, BoxError>>>,
}

impl ClientBody {
    pub(crate) fn new<B>(incoming: B, options: &ClientBodyOptions<'_>) -> Self
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        if incoming.is_end_stream() {
            return Self(None);
        }
        let length = incoming.size_hint().exact();
        let fits = length.is_none_or(|length| length <= MAX_REPLAY_BYTES as u64);
        let grpc = (options.is_grpc && length.is_none()).then(GrpcFraming::default);
        Self(Some(Arc::new(Mutex::new(State {
            incoming: incoming.map_err(Into::into).boxed_unsync(),
            length,
            replay: Some(Vec::new()),
            max_replay_bytes: if options.may_replay && fits {
                MAX_REPLAY_BYTES
            } else {
                0
            },
            reader: 0,
            reader_waker: None,
            end_waker: None,
            upload: Upload {
                grpc,
                ..Upload::default()
            },
            client_timeout: options.client_timeout,
            clock: options.clock.clone(),
        }))))
    }

    /// Starts an upload from the first byte. Any earlier reader fails from now on.
    pub(crate) fn read(&self) -> RequestBody {
        let mut body = RequestBody {
            body: self.clone(),
            reader: 0,
            replay: None,
        };
        let Some(mut state) = self.0.as_deref().map(Mutex::lock) else {
            return body;
        };
        state.stop_reader();
        let now = state.clock.now();
        state.upload.wait_for(Side::Upstream, now);
        state.upload.earlier_client_wait = Duration::ZERO;
        state.upload.is_active = true;
        body.reader = state.reader;
        body.replay = match &state.replay {
            Some(read) if read.is_empty() => None,
            Some(read) => Some(Box::new(Ok(read.clone().into()))),
            None => Some(Box::new(Err("the body is too large to send again".into()))),
        };
        body
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn can_replay(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|state| state.lock().replay.is_some())
    }

    /// The progress of the latest upload.
    pub(crate) fn upload(&self) -> Upload {
        self.0
            .as_ref()
            .map(|state| state.lock().upload)
            .unwrap_or_default()
    }

    /// Fails the present reader, which over HTTP/2 would go on after its attempt has ended.
    pub(crate) fn stop_upload(&self) {
        if let Some(state) = &self.0 {
            state.lock().stop_reader();
        }
    }

    /// Returns when to check again, or `None` once the upload is over. Its end also wakes the task.
    /// It is an error if the client has paused for its timeout, or the upstream for `upstream_limit`.
    pub(crate) fn check_upload(
        &self,
        upstream_limit: Duration,
        cx: &Context<'_>,
    ) -> Result<Option<Time>, ProxyError> {
        let Some(mut state) = self
            .0
            .as_deref()
            .map(Mutex::lock)
            .filter(|state| state.upload.is_active)
        else {
            return Ok(None);
        };
        let State {
            upload,
            end_waker,
            client_timeout,
            clock,
            ..
        } = &mut *state;
        *end_waker = Some(cx.waker().clone());
        upload
            .check(*client_timeout, upstream_limit, clock.now())
            .map(Some)
    }

    /// Waits until the upload is over, within the limits of [`check_upload`](Self::check_upload).
    pub(crate) async fn wait_for_upload(
        &self,
        upstream_limit: Duration,
        clock: &Clock,
    ) -> Result<(), ProxyError> {
        let mut alarm = Alarm::default();
        poll_fn(|cx| {
            while let Some(next_check) = self.check_upload(upstream_limit, cx)? {
                ready!(alarm.poll(clock, next_check, cx));
            }
            Poll::Ready(Ok(()))
        })
        .await
    }
}

impl State {
    fn stop_reader(&mut self) {
        self.reader += 1;
        self.upload.is_active = false;
        let wakers = [self.reader_waker.take(), self.end_waker.take()];
        wakers.into_iter().flatten().for_each(Waker::wake);
    }

    fn note_frame(&mut self, frame: &Frame<Bytes>) {
        if let Some((framing, data)) = self.upload.grpc.as_mut().zip(frame.data_ref()) {
            framing.advance(data);
        }
        match (frame.data_ref(), &mut self.replay) {
            (Some(data), Some(replay)) if replay.len() + data.len() <= self.max_replay_bytes => {
                replay.extend_from_slice(data);
            }
            _ => self.replay = None,
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(replay) = self.replay.take() {
            return Poll::Ready(Some((*replay).map(Frame::data)));
        }
        let Some(mut state) = self.body.0.as_deref().map(Mutex::lock) else {
            return Poll::Ready(None);
        };
        if state.reader != self.reader {
            return Poll::Ready(Some(Err("this attempt's upload was stopped".into())));
        }
        let polled = Pin::new(&mut state.incoming).poll_frame(cx);
        let now = state.clock.now();
        state.reader_waker = polled.is_pending().then(|| cx.waker().clone());
        match &polled {
            Poll::Pending if state.upload.waiting_for == Side::Client => {}
            Poll::Pending => state.upload.wait_for(Side::Client, now),
            Poll::Ready(Some(Err(_))) => {
                state.replay = None;
                state.upload.has_failed = true;
            }
            Poll::Ready(Some(Ok(frame))) => {
                state.note_frame(frame);
                state.upload.wait_for(Side::Upstream, now);
            }
            Poll::Ready(None) => state.upload.wait_for(Side::Upstream, now),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.replay.is_none()
            && self
                .body
                .0
                .as_ref()
                .is_none_or(|state| state.lock().incoming.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let length = self
            .body
            .0
            .as_ref()
            .map_or(Some(0), |state| state.lock().length);
        length.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// The upload is over, since a transport drops a body as soon as it has written the last of it.
impl Drop for RequestBody {
    fn drop(&mut self) {
        if let Some(mut state) = self.body.0.as_deref().map(Mutex::lock)
            && state.reader == self.reader
        {
            state.stop_reader();
        }
    }
}

impl fmt::Debug for RequestBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}
