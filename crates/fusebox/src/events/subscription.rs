use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_channel::{Receiver, Sender};

use super::{Event, Lane};

const BACKLOG: usize = 1024;

/// Which events a [`Subscription`] gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Changes of state: transitions, limits reached and resets.
    Changes,
    /// Everything that the instances report.
    Everything,
}

/// Events as they happen, in each instance's order.
///
/// It holds up to 1,024 unread events. Past that the oldest are dropped and counted, so a slow
/// reader never slows a call.
#[derive(Debug)]
pub struct Subscription {
    events: Receiver<Event>,
    missed: Arc<AtomicU64>,
}

impl Subscription {
    /// The next event, or `None` once everything that it listens to is gone.
    pub async fn next(&self) -> Option<Event> {
        self.events.recv().await.ok()
    }

    /// As [`next`](Self::next), blocking the thread.
    pub fn next_blocking(&self) -> Option<Event> {
        self.events.recv_blocking().ok()
    }

    /// The next event, if one is waiting.
    pub fn try_next(&self) -> Option<Event> {
        self.events.try_recv().ok()
    }

    /// How many events were dropped because the reader fell behind.
    pub fn missed(&self) -> u64 {
        self.missed.load(Relaxed)
    }
}

/// The sending end of a [`Subscription`].
#[derive(Clone, Debug)]
pub struct Subscriber {
    interest: Interest,
    events: Sender<Event>,
    missed: Arc<AtomicU64>,
}

impl Subscriber {
    pub(crate) fn new(interest: Interest) -> (Self, Subscription) {
        let (sender, events) = async_channel::bounded(BACKLOG);
        let subscription = Subscription { events, missed: Arc::default() };
        (Self { interest, events: sender, missed: subscription.missed.clone() }, subscription)
    }

    /// Adds itself to `subscribers`, once, in place of any whose readers have gone.
    pub(crate) fn join(self, subscribers: &mut Vec<Self>) {
        subscribers.retain(|it| !it.events.is_closed() && !it.events.same_channel(&self.events));
        subscribers.push(self);
    }

    pub(super) fn wants(&self, lane: Lane) -> bool {
        (self.interest == Interest::Everything || lane == Lane::Changes) && !self.events.is_closed()
    }

    pub(super) fn send(&self, event: Event) {
        if let Ok(Some(_oldest)) = self.events.force_send(event) {
            self.missed.fetch_add(1, Relaxed);
        }
    }
}
