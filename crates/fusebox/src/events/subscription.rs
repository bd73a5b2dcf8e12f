use std::collections::VecDeque;
use std::sync::Arc;

use async_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::{Category, Event};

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
/// A subscription holds the latest 1,024 unread events, and as many older changes of state. Past
/// that the oldest are dropped and counted, so a slow reader never slows a call.
#[derive(Debug)]
pub struct Subscription {
    backlog: Arc<Mutex<Backlog>>,
    /// Signalled for each event, and closed once the senders are gone.
    signal: Receiver<()>,
}

#[derive(Debug, Default)]
struct Backlog {
    /// The changes of state that have been pushed out of `latest`.
    older: VecDeque<Event>,
    latest: VecDeque<Event>,
    missed: u64,
}

impl Backlog {
    fn push(&mut self, event: Event) {
        self.latest.push_back(event);
        if self.latest.len() <= BACKLOG {
            return;
        }
        match self
            .latest
            .pop_front()
            .filter(|oldest| oldest.kind.is_change())
        {
            Some(change) => self.older.push_back(change),
            None => self.missed += 1,
        }
        if self.older.len() > BACKLOG {
            self.older.pop_front();
            self.missed += 1;
        }
    }
}

impl Subscription {
    /// Waits for the next event. Returns `None` once every instance that could send one is gone.
    pub async fn next(&self) -> Option<Event> {
        loop {
            if let event @ Some(_) = self.try_next() {
                return event;
            }
            if self.signal.recv().await.is_err() {
                return self.try_next();
            }
        }
    }

    /// Like [`next`](Self::next), but blocks the thread.
    pub fn next_blocking(&self) -> Option<Event> {
        crate::blocking::block_on(self.next())
    }

    /// The next event, if one is waiting.
    pub fn try_next(&self) -> Option<Event> {
        let mut backlog = self.backlog.lock();
        backlog
            .older
            .pop_front()
            .or_else(|| backlog.latest.pop_front())
    }

    /// How many events were dropped because the reader fell behind.
    pub fn missed(&self) -> u64 {
        self.backlog.lock().missed
    }
}

/// The sending end of a [`Subscription`].
#[derive(Clone, Debug)]
pub struct Subscriber {
    interest: Interest,
    backlog: Arc<Mutex<Backlog>>,
    signal: Sender<()>,
}

impl Subscriber {
    pub(crate) fn new(interest: Interest) -> (Self, Subscription) {
        let (signal, listener) = async_channel::bounded(1);
        let backlog = Arc::default();
        let subscription = Subscription {
            backlog: Arc::clone(&backlog),
            signal: listener,
        };
        (
            Self {
                interest,
                backlog,
                signal,
            },
            subscription,
        )
    }

    /// Adds this subscriber to `subscribers`, once, and removes those whose readers have gone.
    pub(crate) fn join(self, subscribers: &mut Vec<Self>) {
        subscribers
            .retain(|other| !other.signal.is_closed() && !other.signal.same_channel(&self.signal));
        subscribers.push(self);
    }

    pub(super) fn wants(&self, category: Category) -> bool {
        (self.interest == Interest::Everything || category == Category::Changes)
            && !self.signal.is_closed()
    }

    pub(super) fn send(&self, event: Event) {
        self.backlog.lock().push(event);
        _ = self.signal.try_send(());
    }
}
