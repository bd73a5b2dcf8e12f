use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use crate::{Delivery, Envelope, Message, headers};

/// No more messages are fetched while this many bytes of them wait to start.
pub(crate) const MAX_WAITING_BYTES: usize = 8 << 20;

/// Tells a [`Source`](crate::Source) how many messages are wanted, and takes them from it. Use it
/// only within the future of the fetch, and from one waiter at a time.
#[derive(Debug)]
pub struct Intake<R>(Mutex<Inner<R>>);

#[derive(Debug)]
struct Inner<R> {
    demand: Option<Demand>,
    arrived: Vec<Delivery<R>>,
    waiting_bytes: usize,
    obstacle: Option<String>,
    waiter: Option<Waker>,
}

/// What a subscriber wants at the moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demand {
    /// How many more messages the subscriber wants. It accepts any beyond this too.
    pub wanted: usize,
    /// How many messages the subscriber likes to have at once, apart from those that it holds.
    pub capacity: usize,
    /// The part of `capacity` that is fetched ahead of the running messages.
    pub ahead: usize,
    /// How many messages have ever been held. Each takes up a place in a broker's prefetch window.
    pub ever_held: u64,
}

impl<R> Intake<R> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Inner {
            demand: None,
            arrived: Vec::new(),
            waiting_bytes: 0,
            obstacle: None,
            waiter: None,
        }))
    }

    /// Waits for a demand that `is_enough` accepts. Returns `None` once fetching is to stop.
    pub async fn demand(&self, is_enough: impl Fn(Demand) -> bool) -> Option<Demand> {
        poll_fn(|cx| {
            let mut inner = self.0.lock();
            if inner.demand.is_none_or(&is_enough) {
                return Poll::Ready(inner.demand);
            }
            inner
                .waiter
                .get_or_insert_with(|| cx.waker().clone())
                .clone_from(cx.waker());
            Poll::Pending
        })
        .await
    }

    /// Completes once fetching is to stop.
    pub async fn stopped(&self) {
        self.demand(|_| false).await;
    }

    /// Hands a message to the subscriber.
    pub fn deliver(&self, message: Message, receipt: R) {
        self.deliver_with(message, receipt, Envelope::default());
    }

    /// Hands a message to the subscriber, with the broker's metadata about it.
    pub fn deliver_with(&self, mut message: Message, receipt: R, envelope: Envelope) {
        message
            .headers
            .retain(|(name, _)| !headers::is_of_delivery(name));
        let mut inner = self.0.lock();
        inner.waiting_bytes += message.size();
        inner.arrived.push(Delivery {
            message,
            receipt,
            envelope,
            dead_letter_info: OnceLock::new(),
        });
        if let Some(demand) = &mut inner.demand {
            demand.wanted = demand.wanted.saturating_sub(1);
        }
    }

    /// Returns the size of the messages that have been handed over, and have not started.
    pub fn waiting_bytes(&self) -> usize {
        self.0.lock().waiting_bytes
    }

    /// Reports in health why the broker delivers nothing though messages wait. `None` clears that.
    pub fn set_obstacle(&self, obstacle: Option<String>) {
        self.0.lock().obstacle = obstacle;
    }

    pub(crate) fn obstacle(&self) -> Option<String> {
        self.0.lock().obstacle.clone()
    }

    pub(crate) fn take_arrived(&self) -> Vec<Delivery<R>> {
        std::mem::take(&mut self.0.lock().arrived)
    }

    /// Publishes the demand. A rise of less than `batch` is held back, so that requests to the
    /// broker come in batches.
    pub(crate) fn set_demand(&self, demand: Option<Demand>, batch: usize, waiting_bytes: usize) {
        let mut inner = self.0.lock();
        inner.waiting_bytes = waiting_bytes;
        let is_minor = inner.demand.zip(demand).is_some_and(|(old, new)| {
            (old.wanted..old.wanted + batch).contains(&new.wanted)
                && old.ever_held == new.ever_held
                && old.capacity <= 2 * new.capacity
        });
        if !is_minor && std::mem::replace(&mut inner.demand, demand) != demand {
            inner.waiter.take().into_iter().for_each(Waker::wake);
        }
    }
}
