//! Runs HTTP/2 streams, and ends those whose client takes nothing.
//!
//! Such a client stalls one stream and not its socket. hyper then stops polling the answer, so only
//! the stream's task can notice.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use hyper::rt::Executor;
use tokio::time::{Instant, Sleep, sleep_until};

tokio::task_local! {
    /// Since when the answer has been waiting to be asked for more.
    static CLIENTS_TURN: Cell<Option<Instant>>;
}

pub(crate) fn note_turn(is_clients: bool) {
    _ = CLIENTS_TURN.try_with(|turn| turn.set(is_clients.then(Instant::now)));
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Streams {
    pub(super) pause_limit: Duration,
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let limit = self.pause_limit;
        tokio::spawn(CLIENTS_TURN.scope(Cell::new(None), async move {
            let mut stream = pin!(stream);
            let mut stalled = None::<Pin<Box<Sleep>>>;
            poll_fn(
                |cx| match (stream.as_mut().poll(cx), CLIENTS_TURN.with(Cell::get)) {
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
