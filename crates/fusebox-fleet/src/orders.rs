//! Operators' overrides, as the fleet remembers them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fusebox::breaker::{Override, State, Status};
use fusebox::{Breaker, Pattern, Registry};

use crate::protocol::Given;
use crate::standing::Standing;

const WORDS: [(&str, Override); 4] = [
    ("open", Override::ForceOpen),
    ("disable", Override::Disable),
    ("close", Override::Close),
    ("reset", Override::Reset),
];

/// An older order to close lifts an override, and leaves alone a breaker that has since tripped.
const CLOSE_HOLDS_FOR: Duration = Duration::from_secs(5);
/// A trip this soon after an order to close rests on calls from before it.
const CROSSING: Duration = Duration::from_millis(250);

/// Stored as `STAMP WORD REPLICA`.
#[derive(Clone, Debug)]
struct Order {
    stamp: u64,
    what: Override,
    by: String,
}

impl Order {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, ' ');
        let stamp = parts
            .next()?
            .parse()
            .ok()
            .filter(|it| *it < 10_u64.pow(14))?;
        let word = parts.next()?;
        Some(Self {
            stamp,
            what: WORDS.iter().find(|it| it.0 == word)?.1,
            by: parts.next()?.into(),
        })
    }

    fn binds(&self) -> bool {
        matches!(self.what, Override::ForceOpen | Override::Disable)
    }
}

fn word(order: Override) -> &'static str {
    WORDS.iter().find(|it| it.1 == order).map_or("", |it| it.0)
}

#[derive(Debug, Default)]
pub(crate) struct Orders {
    pub(crate) version: String,
    known: HashMap<String, Order>,
    /// Those that Redis does not have, since it has lost its data.
    lost: Vec<String>,
    /// When this replica first heard from Redis, by the clock of Redis.
    joined_at: Option<u64>,
    sent: HashMap<String, (Override, Instant)>,
}

impl Orders {
    /// A lost override is put back only once the replicas have settled, so that any of them who know
    /// that it was lifted can say so first.
    pub(crate) fn outgoing(
        &mut self,
        registry: &Registry,
        standing: &Standing,
        is_settled: bool,
    ) -> HashMap<String, Given> {
        let mut unsent = standing.unsent.lock();
        // A key's own breaker is this replica's alone.
        unsent.retain(|name, _| registry.get::<Breaker>(name).is_ok());
        self.sent.clone_from(&unsent);
        let lost = self.lost.iter().filter_map(|name| {
            let order = self
                .known
                .get(name)
                .filter(|it| is_settled || !it.binds())?;
            Some((
                name.clone(),
                Given {
                    order: word(order.what),
                    by: order.by.clone(),
                    ms_ago: 0,
                    stamp: Some(order.stamp),
                },
            ))
        });
        let new = self.sent.iter().map(|(name, (order, at))| {
            (
                name.clone(),
                Given {
                    order: word(*order),
                    by: standing.me.clone(),
                    ms_ago: at.elapsed().as_millis() as u64,
                    stamp: None,
                },
            )
        });
        lost.chain(new).collect()
    }

    /// Obeys what is new among `stored`, and gives the names of what cannot be read.
    pub(crate) fn hear(
        &mut self,
        stored: Option<HashMap<String, String>>,
        now: u64,
        registry: &Registry,
        standing: &Standing,
    ) -> Vec<String> {
        let mut unsent = standing.unsent.lock();
        unsent.retain(|name, given| self.sent.get(name) != Some(given));
        let joined_at = *self.joined_at.get_or_insert(now);
        let mut unreadable = Vec::new();
        let Some(stored) = stored else {
            return unreadable;
        };
        let is_lost = |name: &&String| {
            stored
                .get(*name)
                .and_then(|it| Order::parse(it))
                .is_none_or(|it| it.stamp < self.known[*name].stamp)
        };
        self.lost = self.known.keys().filter(is_lost).cloned().collect();

        for (name, text) in stored {
            let Some(order) = Order::parse(&text) else {
                unreadable.push(format!("the override of {name}"));
                continue;
            };
            if self
                .known
                .get(&name)
                .is_some_and(|known| known.stamp >= order.stamp)
            {
                continue;
            }
            if let Ok(breaker) = registry.get::<Breaker>(&name) {
                let lifts = self.known.get(&name).is_some_and(Order::binds)
                    || self.sent.contains_key(&name);
                let age = Duration::from_millis(now.saturating_sub(order.stamp));
                let Status { state, since, .. } = breaker.status();
                let has_tripped_since =
                    state == State::Open && breaker.clock().now() - since + CROSSING < age;
                let is_recent =
                    order.stamp > joined_at && age < CLOSE_HOLDS_FOR && !has_tripped_since;
                let is_done_here = order.by == standing.me || unsent.contains_key(&name);
                if !is_done_here && (order.binds() || lifts || is_recent) {
                    breaker.obey(order.what);
                }
            }
            self.known.insert(name, order);
        }
        unreadable
    }

    /// For a breaker that was declared after the order came.
    pub(crate) fn bind(&self, breaker: &Breaker) {
        if let Some(order) = self.known.get(breaker.name()).filter(|it| it.binds()) {
            breaker.obey(order.what);
        }
    }
}
