//! Small writes, held until the tasks that are ready have run.
//!
//! Each send is likely to have to wake its reader, which costs more than the rest of it. Sends that
//! follow each other closely share one wake-up, and leave the processor's caches to one kind of work.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::time::timeout;

/// A larger write is worth a system call of its own, and is not copied.
const SMALL_BYTES: usize = 4096;
/// How long the last bytes of a socket that was dropped wait for its peer to make room.
const ORPHAN_LIMIT: Duration = Duration::from_secs(5);

thread_local! {
    /// This thread's batch, or `None` on a thread that does not batch.
    static BATCH: RefCell<Option<Batch>> = const { RefCell::new(None) };
}

struct Batch {
    outboxes: Vec<Arc<Outbox>>,
    sender: Waker,
}

/// Batches the writes that are made on this thread, for as long as it runs. Spawn it on a runtime
/// that has one thread, and is that thread's last.
pub async fn batch_writes() {
    let mut outboxes = Vec::new();
    std::future::poll_fn(|cx| {
        BATCH.with_borrow_mut(|batch| {
            let batch = batch.get_or_insert_with(|| Batch {
                outboxes: Vec::new(),
                sender: cx.waker().clone(),
            });
            std::mem::swap(&mut batch.outboxes, &mut outboxes);
        });
        for outbox in outboxes.drain(..) {
            if outbox.is_stuck() {
                tokio::spawn(outbox.send_later());
            }
        }
        Poll::Pending
    })
    .await
}

#[derive(Debug)]
pub(super) struct Outbox {
    /// The socket's write half, which is `None` only during the drop.
    writer: Option<OwnedWriteHalf>,
    /// The bytes that wait to be sent. They stay if sending fails, so that the next write meets the
    /// error.
    unsent: Mutex<Vec<u8>>,
    /// Whether this outbox is in the batch, or has a task waiting for room.
    is_queued: AtomicBool,
}

impl Outbox {
    pub(super) fn new(writer: OwnedWriteHalf) -> Arc<Self> {
        Arc::new(Self {
            writer: Some(writer),
            unsent: Mutex::default(),
            is_queued: false.into(),
        })
    }

    pub(super) fn poll_write(
        self: &Arc<Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = parts.iter().map(|part| part.len()).sum();
        let mut unsent = self.unsent.lock();
        if !unsent.is_empty() {
            ready!(self.poll_when_writable(cx, |_| self.send(&mut unsent)))?;
        }
        if length > SMALL_BYTES || !self.join_batch() {
            return self.poll_when_writable(cx, |writer| writer.try_write_vectored(parts));
        }
        unsent.reserve_exact(length);
        for part in parts {
            unsent.extend_from_slice(part);
        }
        Poll::Ready(Ok(length))
    }

    pub(super) fn poll_empty(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut unsent = self.unsent.lock();
        if unsent.is_empty() {
            Poll::Ready(Ok(()))
        } else {
            self.poll_when_writable(cx, |_| self.send(&mut unsent))
        }
    }

    fn join_batch(self: &Arc<Self>) -> bool {
        BATCH.with_borrow_mut(|batch| {
            let Some(Batch { outboxes, sender }) = batch else {
                return false;
            };
            if !self.is_queued.swap(true, Relaxed) {
                if outboxes.is_empty() {
                    sender.wake_by_ref();
                }
                outboxes.push(self.clone());
            }
            true
        })
    }

    fn poll_when_writable<T>(
        &self,
        cx: &mut Context<'_>,
        mut write: impl FnMut(&OwnedWriteHalf) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        let writer = self.writer()?;
        loop {
            ready!(writer.as_ref().poll_write_ready(cx))?;
            match write(writer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                done => return Poll::Ready(done),
            }
        }
    }

    fn send(&self, unsent: &mut Vec<u8>) -> io::Result<()> {
        while !unsent.is_empty() {
            let sent = self.writer()?.try_write(unsent)?;
            unsent.drain(..sent);
        }
        // An idle connection holds no buffer.
        *unsent = Vec::new();
        Ok(())
    }

    /// Sends as much as the socket takes, and returns whether the rest has to wait for room.
    fn is_stuck(&self) -> bool {
        let sent = self.send(&mut self.unsent.lock());
        let is_stuck = sent.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.is_queued.store(is_stuck, Relaxed);
        is_stuck
    }

    async fn send_later(self: Arc<Self>) -> io::Result<()> {
        loop {
            let has_room = timeout(ORPHAN_LIMIT, self.writer()?.writable())
                .await
                .ok()
                .transpose()?
                .is_some();
            if !self.is_stuck() || !has_room && Arc::strong_count(&self) == 1 {
                return Ok(());
            }
        }
    }

    fn writer(&self) -> io::Result<&OwnedWriteHalf> {
        self.writer.as_ref().ok_or(ErrorKind::NotConnected.into())
    }
}

/// Dropping the write half would shut the socket down, which would hide a reset and cost a system
/// call.
impl Drop for Outbox {
    fn drop(&mut self) {
        if let Some(writer) = self.writer.take() {
            writer.forget();
        }
    }
}
