//! Numbered orders, and a steady flow of them in which a changing share is bad.

use std::ops::RangeInclusive;
use std::str;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::broker::Broker;

pub(crate) const BAD_PERCENT: RangeInclusive<u8> = 1..=30;
const BETWEEN_ORDERS: Duration = Duration::from_millis(10);
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Good,
    /// The service responds 422.
    Refused,
    /// The service responds 500, as it does in an outage.
    Failing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Order {
    pub(crate) number: u64,
    pub(crate) kind: Kind,
}

impl Order {
    /// The first order. Its dead letter makes a consumer open every connection that it keeps.
    pub(crate) const WARM_UP: Self = Self {
        number: 0,
        kind: Kind::Refused,
    };

    pub(crate) fn body(self) -> String {
        format!("{} {:?}", self.number, self.kind)
    }

    pub(crate) fn parse(body: &[u8]) -> Self {
        let (number, kind) = str::from_utf8(body).unwrap().split_once(' ').unwrap();
        let kind = match kind {
            "Good" => Kind::Good,
            "Refused" => Kind::Refused,
            "Failing" => Kind::Failing,
            other => panic!("no order was published with the kind {other:?}"),
        };
        Self {
            number: number.parse().unwrap(),
            kind,
        }
    }
}

/// An order that the broker has taken responsibility for.
#[derive(Clone, Debug)]
pub(crate) struct Confirmed {
    pub(crate) order: Order,
    /// The broker's id for the message.
    pub(crate) id: String,
}

/// Publishes to one broker, and records what the broker confirms.
pub(crate) struct Producer {
    pub(crate) broker: Broker,
    pub(crate) bad_percent: AtomicU8,
    pub(crate) confirmed: Mutex<Vec<Confirmed>>,
}

impl Producer {
    pub(crate) fn new(broker: Broker) -> Arc<Self> {
        let bad_percent = AtomicU8::new(*BAD_PERCENT.start());
        Arc::new(Self {
            broker,
            bad_percent,
            confirmed: Mutex::default(),
        })
    }

    /// An unconfirmed order is not sent again, so every duplicate is the consumer's or the broker's.
    pub(crate) async fn publish(&self, order: Order) {
        if let Ok(Ok(id)) = timeout(CONFIRM_TIMEOUT, self.broker.publish(order)).await {
            self.confirmed.lock().push(Confirmed { order, id });
        }
    }

    pub(crate) async fn run(self: Arc<Self>, mut random: Rng) {
        let mut ticks = interval(BETWEEN_ORDERS);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        for number in 1..=u64::MAX {
            ticks.tick().await;
            let is_bad = random.u8(..100) < self.bad_percent.load(Relaxed);
            let bad_kind = if random.bool() {
                Kind::Refused
            } else {
                Kind::Failing
            };
            self.publish(Order {
                number,
                kind: if is_bad { bad_kind } else { Kind::Good },
            })
            .await;
        }
    }
}
