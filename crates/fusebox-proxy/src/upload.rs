//! The client's request body on its way upstream: whose turn it is, and what a retry needs of it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::problem::Problem;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// No server gives up on a client that has kept it waiting for less than this.
pub(crate) const DAWDLING: Duration = Duration::from_millis(500);
const LONGEST_LOOK: Duration = Duration::from_secs(3600);

/// A larger body streams through, and is not sent again.
const MAX_REPLAY_BYTES: usize = 256 * 1024;

/// A request's body, which each attempt reads from its start. An empty one costs nothing.
#[derive(Clone, Debug)]
pub(crate) struct ClientBody(Option<Arc<Shared>>);

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    reader_gone: Notify,
}

#[derive(Debug)]
struct State {
    incoming: Incoming,
    length: Option<u64>,
    /// Everything read so far, for as long as that is known.
    kept: Option<Vec<u8>>,
    max_kept: usize,
    /// How many readers it has had. Only the latest may read.
    readers: u32,
    is_being_read: bool,
    /// None for a stream, whose client may be quiet for ever.
    pause_limit: Option<Duration>,
    /// For how long the client has been waited for, but for its present turn.
    waited: Duration,
    was_slow: bool,
    reader_waker: Option<Waker>,
    has_failed: bool,
    /// Who is being waited for, so that a slow client is never taken for a slow upstream.
    turn: (Turn, Instant),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Turn {
    Client,
    Upstream,
}

/// One attempt's reading of a [`ClientBody`].
#[derive(Debug)]
pub(crate) struct Upload {
    body: ClientBody,
    reader: u32,
    /// What earlier attempts have read, or an error if that is lost. It is never skipped.
    backlog: Option<Box<Result<Bytes, BoxError>>>,
}

impl ClientBody {
    /// Keeps a copy of what is read only if `may_keep`.
    pub(crate) fn new(incoming: Incoming, may_keep: bool, pause_limit: Option<Duration>) -> Self {
        Self((!incoming.is_end_stream()).then(|| {
            let length = incoming.size_hint().exact();
            let turn = (Turn::Upstream, Instant::now());
            let may_keep =
                may_keep && length.is_none_or(|length| length <= MAX_REPLAY_BYTES as u64);
            let state = State {
                incoming,
                length,
                kept: Some(Vec::new()),
                max_kept: if may_keep { MAX_REPLAY_BYTES } else { 0 },
                readers: 0,
                is_being_read: false,
                pause_limit,
                waited: Duration::ZERO,
                was_slow: false,
                reader_waker: None,
                has_failed: false,
                turn,
            };
            Arc::new(Shared {
                state: state.into(),
                reader_gone: Notify::new(),
            })
        }))
    }

    /// A reader from the start.
    pub(crate) fn read(&self) -> Upload {
        let mut reader = 0;
        let backlog = self.0.as_ref().and_then(|shared| {
            let mut state = shared.state.lock();
            state.waited = Duration::ZERO;
            state.is_being_read = true;
            state.turn = (Turn::Upstream, Instant::now());
            state.readers += 1;
            reader = state.readers;
            match &state.kept {
                Some(kept) if kept.is_empty() => None,
                Some(kept) => Some(Ok(kept.clone().into())),
                None => Some(Err("the body is too large to send again".into())),
            }
        });
        Upload {
            body: self.clone(),
            reader,
            backlog: backlog.map(Box::new),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn can_replay(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|shared| shared.state.lock().kept.is_some())
    }

    pub(crate) fn is_being_read(&self) -> bool {
        self.is(|state| state.is_being_read)
    }

    pub(crate) fn is_waiting_for_client(&self) -> bool {
        self.is(|state| state.is_being_read && state.turn.0 == Turn::Client)
    }

    /// Whether the client broke it off, or stalled in it.
    pub(crate) fn has_failed(&self) -> bool {
        self.is(|state| state.has_failed)
    }

    /// Whether the client is still sending, and so slowly that an upstream may have given up on it.
    pub(crate) fn is_dawdling(&self) -> bool {
        self.is(|it| {
            it.pause_limit.is_some() && it.turn.0 == Turn::Client && it.waited_so_far() > DAWDLING
        })
    }

    /// Fails the present reader, which over HTTP/2 would go on after its attempt has ended.
    pub(crate) fn stop_reader(&self) {
        let Some(shared) = &self.0 else { return };
        let mut state = shared.state.lock();
        state.readers += 1;
        state.is_being_read = false;
        state.reader_waker.take().into_iter().for_each(Waker::wake);
    }

    /// Whether the client has had to be waited for, since this was last asked.
    pub(crate) fn take_was_slow(&self) -> bool {
        self.is(|state| std::mem::take(&mut state.was_slow))
    }

    fn is(&self, test: impl FnOnce(&mut State) -> bool) -> bool {
        self.0
            .as_ref()
            .is_some_and(|shared| test(&mut shared.state.lock()))
    }

    /// Waits until the reader is done. Fails if either side takes too long over its turn.
    pub(crate) async fn sent(&self, upstream_limit: Duration) -> Result<(), Problem> {
        while let Some(shared) = self.0.as_ref().filter(|_| self.is_being_read()) {
            let look_again = shared.state.lock().next_look(upstream_limit)?;
            let _ = timeout_at(look_again, shared.reader_gone.notified()).await;
        }
        Ok(())
    }
}

impl State {
    fn waited_so_far(&self) -> Duration {
        self.waited
            + if self.turn.0 == Turn::Client {
                self.turn.1.elapsed()
            } else {
                Duration::ZERO
            }
    }

    fn next_look(&mut self, upstream_limit: Duration) -> Result<Instant, Problem> {
        let (turn, since) = self.turn;
        let now = Instant::now();
        let client_limit = self.pause_limit.unwrap_or(Duration::MAX);
        let (limit, problem) = match turn {
            Turn::Client => (client_limit, Problem::ClientStalled),
            Turn::Upstream => (upstream_limit, Problem::UpstreamStalled),
        };
        let left = limit.saturating_sub(now - since);
        if left.is_zero() {
            self.has_failed = turn == Turn::Client;
            return Err(problem);
        }
        // The turn may pass at any moment, and with it start the other side's limit.
        Ok(now + left.min(upstream_limit).min(client_limit).min(LONGEST_LOOK))
    }

    fn keep(&mut self, frame: &Frame<Bytes>) {
        let fits = |data: &&Bytes| {
            self.kept
                .as_ref()
                .is_some_and(|it| it.len() + data.len() <= self.max_kept)
        };
        match (frame.data_ref().filter(fits), &mut self.kept) {
            (Some(data), Some(kept)) => kept.extend_from_slice(data),
            _ => self.kept = None,
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(backlog) = self.backlog.take() {
            return Poll::Ready(Some((*backlog).map(Frame::data)));
        }
        let Some(shared) = &self.body.0 else {
            return Poll::Ready(None);
        };
        let mut state = shared.state.lock();
        if state.readers != self.reader {
            return Poll::Ready(Some(Err("a later attempt has taken the body over".into())));
        }
        let frame = Pin::new(&mut state.incoming).poll_frame(cx);
        state.was_slow |= frame.is_pending();
        state.reader_waker = frame.is_pending().then(|| cx.waker().clone());
        if frame.is_ready() {
            state.waited = state.waited_so_far();
        }
        if frame.is_ready() || state.turn.0 == Turn::Upstream {
            state.turn = (
                if frame.is_ready() {
                    Turn::Upstream
                } else {
                    Turn::Client
                },
                Instant::now(),
            );
        }
        let frame = ready!(frame);
        match &frame {
            Some(Ok(frame)) => state.keep(frame),
            Some(Err(_)) => (state.kept, state.has_failed) = (None, true),
            None => {}
        }
        Poll::Ready(frame).map_err(BoxError::from)
    }

    fn is_end_stream(&self) -> bool {
        self.backlog.is_none()
            && self
                .body
                .0
                .as_ref()
                .is_none_or(|it| it.state.lock().incoming.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let length = self
            .body
            .0
            .as_ref()
            .map_or(Some(0), |shared| shared.state.lock().length);
        length.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// hyper drops a body as soon as it has written the last of it.
impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(shared) = &self.body.0 {
            let mut state = shared.state.lock();
            state.is_being_read &= state.readers != self.reader;
            shared.reader_gone.notify_waiters();
        }
    }
}
