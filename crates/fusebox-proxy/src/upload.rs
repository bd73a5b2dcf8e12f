//! The client's request body on its way upstream, and whose turn it is while it flows.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use fusebox_upstream::RequestBody;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::problem::Problem;

/// How long a client may send nothing in the middle of its body.
const CLIENT_PAUSE_LIMIT: Duration = Duration::from_secs(60);

/// A streamed request body.
#[derive(Debug, Default)]
pub(crate) struct Upload(Option<(Incoming, Arc<Progress>)>);

/// How an [`Upload`] is getting on, so that a slow client is never taken for a slow upstream.
#[derive(Debug)]
pub(crate) struct Progress {
    turn: Mutex<(Turn, Instant)>,
    ended: Notify,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Turn {
    Client,
    Upstream,
}

impl Upload {
    pub(crate) fn new(body: Incoming) -> (Self, Option<Arc<Progress>>) {
        if body.is_end_stream() {
            return (Self(None), None);
        }
        let turn = Mutex::new((Turn::Upstream, Instant::now()));
        let progress = Arc::new(Progress { turn, ended: Notify::new() });
        (Self(Some((body, progress.clone()))), Some(progress))
    }
}

impl Progress {
    /// Waits until the whole body is sent. Fails if either side takes too long over its turn.
    pub(crate) async fn sent(&self, upstream_limit: Duration) -> Result<(), Problem> {
        loop {
            let ((turn, since), now) = (*self.turn.lock(), Instant::now());
            let (limit, problem) = match turn {
                Turn::Client => (CLIENT_PAUSE_LIMIT, Problem::StalledUpload),
                Turn::Upstream => (upstream_limit, Problem::TimedOut(upstream_limit)),
            };
            if now >= since + limit {
                return Err(problem);
            }
            // The turn may pass at any moment, and with it start the other side's limit.
            let look_again = (since + limit).min(now + upstream_limit.min(CLIENT_PAUSE_LIMIT));
            if timeout_at(look_again, self.ended.notified()).await.is_ok() {
                return Ok(());
            }
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let Some((body, progress)) = &mut self.0 else { return Poll::Ready(None) };
        let frame = Pin::new(body).poll_frame(cx);
        let mut turn = progress.turn.lock();
        if frame.is_ready() {
            *turn = (Turn::Upstream, Instant::now());
        } else if turn.0 == Turn::Upstream {
            *turn = (Turn::Client, Instant::now());
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}

impl RequestBody for Upload {
    fn replay(&self) -> Option<Self> {
        self.0.is_none().then(Self::default)
    }
}

/// hyper drops a body as soon as it has written the last of it.
impl Drop for Upload {
    fn drop(&mut self) {
        if let Some((_, progress)) = &self.0 {
            progress.ended.notify_one();
        }
    }
}
