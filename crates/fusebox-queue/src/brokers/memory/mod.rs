//! A broker in memory, with leases and a delivery limit, for tests and examples.

mod letters;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use event_listener::Event;
use fusebox::Clock;
use fusebox::clock::Time;
use futures_util::future::select;
use parking_lot::{Mutex, MutexGuard};

pub use letters::Letters;

use crate::source::Done;
use crate::{Delivery, Envelope, Intake, Message, REASON, Source, SourceError, headers};

/// The most messages that a queue stores, dead letters included.
pub const CAPACITY: usize = 1_000_000;

/// One queue. Clones share it, so give one to each subscriber and keep one to publish with.
#[derive(Clone, Debug)]
pub struct Queue(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    clock: Clock,
    lease: Duration,
    max_deliveries: u32,
    state: Mutex<State>,
    changed: Event,
}

#[derive(Debug, Default)]
struct State {
    stored: BTreeMap<u64, Stored>,
    ready: BTreeSet<u64>,
    leases: BTreeSet<(Time, u64)>,
    dead: BTreeMap<u64, Message>,
    last_dead_letter: u64,
    published: u64,
    deliveries: u64,
    refuses_dead_letters: bool,
}

#[derive(Debug)]
struct Stored {
    message: Message,
    deliveries: u32,
    leased_until: Option<Time>,
}

/// Identifies one delivery of a message.
#[derive(Debug)]
pub struct Receipt {
    sequence: u64,
    delivery: u32,
}

impl Queue {
    /// Creates an empty queue. A message whose lease runs out, or that is handed back, is delivered
    /// again. After `max_deliveries` it is dead-lettered instead, as `BROKER:DELIVERY_LIMIT`.
    pub fn new(lease: Duration, max_deliveries: u32, clock: impl Into<Clock>) -> Self {
        Self(Arc::new(Shared {
            clock: clock.into(),
            lease,
            max_deliveries,
            state: Mutex::default(),
            changed: Event::new(),
        }))
    }

    /// Adds a message, and gives it the next number as its id.
    pub fn publish(&self, body: impl Into<Bytes>, headers: &[(&str, &str)]) -> Done {
        let mut state = self.state();
        if state.stored.len() + state.dead.len() >= CAPACITY {
            return Err(SourceError::new(
                "publish",
                "the queue holds a million messages",
            ));
        }
        let sequence = state.published;
        state.published += 1;
        let headers = headers
            .iter()
            .map(|&(name, value)| (name.into(), value.to_owned().into()))
            .collect();
        let message = Message {
            id: sequence.to_string(),
            body: body.into(),
            headers,
        };
        state.stored.insert(
            sequence,
            Stored {
                message,
                deliveries: 0,
                leased_until: None,
            },
        );
        state.ready.insert(sequence);
        self.0.changed.notify(usize::MAX);
        Ok(())
    }

    /// Returns how many messages are neither acknowledged nor dead-lettered.
    pub fn backlog(&self) -> usize {
        self.state().stored.len()
    }

    /// Returns how many deliveries the queue has made.
    pub fn deliveries(&self) -> u64 {
        self.state().deliveries
    }

    /// Returns the dead letters so far.
    pub fn dead_letters(&self) -> Vec<Message> {
        self.state().dead.values().cloned().collect()
    }

    /// Makes a subscriber's dead letters fail, or work again.
    pub fn refuse_dead_letters(&self, refuses: bool) {
        self.state().refuses_dead_letters = refuses;
    }

    /// Locks the state, and takes back the messages whose leases have run out.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        let now = self.0.clock.now();
        while let Some(&(_, sequence)) = state.leases.first().filter(|(until, _)| *until <= now) {
            self.take_back(&mut state, sequence);
        }
        state
    }

    fn take_back(&self, state: &mut State, sequence: u64) {
        state.set_lease(sequence, None);
        if state
            .stored
            .get(&sequence)
            .is_some_and(|stored| stored.deliveries < self.0.max_deliveries)
        {
            state.ready.insert(sequence);
            self.0.changed.notify(usize::MAX);
        } else if let Some(stored) = state.stored.remove(&sequence) {
            state.store_dead_letter(
                stored.message,
                vec![(REASON, "BROKER:DELIVERY_LIMIT".into())],
            );
        }
    }

    /// Delivers up to `count` messages, and returns when a lease next runs out.
    fn deliver(&self, count: usize, intake: &Intake<Receipt>) -> Time {
        let mut state = self.state();
        for _ in 0..count {
            let Some(sequence) = state.ready.pop_first() else {
                break;
            };
            state.deliveries += 1;
            state.set_lease(sequence, Some(self.0.clock.now() + self.0.lease));
            if let Some(stored) = state.stored.get_mut(&sequence) {
                stored.deliveries += 1;
                let receipt = Receipt {
                    sequence,
                    delivery: stored.deliveries,
                };
                let envelope = Envelope {
                    count: stored.deliveries,
                    ..Envelope::default()
                };
                intake.deliver_with(stored.message.clone(), receipt, envelope);
            }
        }
        state
            .leases
            .first()
            .map_or(Time::NEVER, |(until, _)| *until)
    }

    fn settle(&self, receipt: &Receipt, act: impl FnOnce(&mut State, u64)) -> Done {
        let mut state = self.state();
        if !state.is_current(receipt) {
            return Err(SourceError::new(
                "settle a message",
                "its lease has run out",
            ));
        }
        act(&mut state, receipt.sequence);
        Ok(())
    }
}

impl State {
    fn is_current(&self, receipt: &Receipt) -> bool {
        let stored = self.stored.get(&receipt.sequence);
        stored.is_some_and(|stored| {
            stored.deliveries == receipt.delivery && stored.leased_until.is_some()
        })
    }

    fn set_lease(&mut self, sequence: u64, until: Option<Time>) {
        let Some(stored) = self.stored.get_mut(&sequence) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut stored.leased_until, until) {
            self.leases.remove(&(old, sequence));
        }
        self.leases.extend(until.map(|until| (until, sequence)));
    }

    fn store_dead_letter(&mut self, mut message: Message, added: Vec<(&str, String)>) {
        message
            .headers
            .retain(|(name, _)| !headers::is_replaced(name));
        message.headers.extend(
            added
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        self.last_dead_letter += 1;
        self.dead.insert(self.last_dead_letter, message);
    }
}

impl Source for Queue {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        while let Some(demand) = intake.demand(|demand| demand.wanted > 0).await {
            let changed = self.0.changed.listen();
            let expiry = self.deliver(demand.wanted, intake);
            if self.state().ready.is_empty() {
                let more = select(changed, self.0.clock.sleep_until(expiry));
                select(more, pin!(intake.stopped())).await;
            }
        }
        Ok(())
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        self.settle(receipt, |state, sequence| {
            state.set_lease(sequence, None);
            state.stored.remove(&sequence);
        })
    }

    async fn hand_back(&self, receipt: &Receipt) -> Done {
        self.settle(receipt, |state, sequence| self.take_back(state, sequence))
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        let mut state = self.state();
        if state.refuses_dead_letters {
            return Err(SourceError::new(
                "store a dead letter",
                "the queue refuses them",
            ));
        }
        state.store_dead_letter(
            delivery.message.clone(),
            delivery.dead_letter_headers(reason),
        );
        Ok(())
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.0.lease)
    }

    async fn renew(&self, receipt: &Receipt) -> Done {
        let until = self.0.clock.now() + self.0.lease;
        self.settle(receipt, |state, sequence| {
            state.set_lease(sequence, Some(until))
        })
    }

    fn is_lost(&self, receipt: &Receipt) -> bool {
        !self.state().is_current(receipt)
    }
}
