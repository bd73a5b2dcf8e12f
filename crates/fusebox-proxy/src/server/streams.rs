//! Runs HTTP/2 streams, and ends those whose client takes nothing.
//!
//! Such a client stalls one stream and not its socket. hyper then stops polling the response, so only
//! the stream's task can notice.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use hyper::rt::Executor;
use tokio::time::{Instant, Sleep, sleep_until};

tokio::task_local! {
    /// Since when the response has been waiting to be asked for more.
    static WAITING_SINCE: Cell<Option<Instant>>;
}

pub(super) fn note_waiting_for_client(is_waiting: bool) {
    _ = WAITING_SINCE.try_with(|since| since.set(is_waiting.then(Instant::now)));
}

#[derive(Clone, Copy, Debug)]
pub(super) struct StreamExecutor {
    pub(super) client_timeout: Duration,
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let limit = self.client_timeout;
        tokio::spawn(WAITING_SINCE.scope(Cell::new(None), async move {
            let mut stream = pin!(stream);
            let mut stalled = None::<Pin<Box<Sleep>>>;
            poll_fn(
                |cx| match (stream.as_mut().poll(cx), WAITING_SINCE.with(Cell::get)) {
                    (Poll::Pending, Some(since)) => {
                        let stalled =
                            stalled.get_or_insert_with(|| Box::pin(sleep_until(since + limit)));
                        stalled.as_mut().reset(since + limit);
                        stalled.as_mut().poll(cx)
                    }
                    (polled, _) => polled,
                },
            )
            .await;
        }));
    }
}
