//! Operators' overrides, as the fleet remembers them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fusebox::breaker::{Override, State, Status};
use fusebox::{Breaker, Pattern, Registry};

use crate::protocol::OverrideUpdate;
use crate::state::ReplicaState;

const ACTIONS: [(&str, Override); 4] = [
    ("open", Override::ForceOpen),
    ("disable", Override::Disable),
    ("close", Override::Close),
    ("reset", Override::Reset),
];

/// A `close` that is older than this only lifts an override, and leaves a tripped breaker alone.
const CLOSE_HOLDS_FOR: Duration = Duration::from_secs(5);
/// A trip this soon after a `close` rests on calls from before it.
const IN_FLIGHT_GRACE: Duration = Duration::from_millis(250);

/// An override, which Redis stores as `TIMESTAMP ACTION REPLICA`.
#[derive(Clone, Debug)]
struct OverrideRecord {
    timestamp: u64,
    action: Override,
    by: String,
}

impl OverrideRecord {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, ' ');
        let timestamp = parts
            .next()?
            .parse()
            .ok()
            .filter(|timestamp| *timestamp < 10_u64.pow(14))?;
        let name = parts.next()?;
        Some(Self {
            timestamp,
            action: ACTIONS.iter().find(|entry| entry.0 == name)?.1,
            by: parts.next()?.into(),
        })
    }

    fn is_lasting(&self) -> bool {
        matches!(self.action, Override::ForceOpen | Override::Disable)
    }
}

fn action_name(action: Override) -> &'static str {
    ACTIONS
        .iter()
        .find(|entry| entry.1 == action)
        .map_or("", |entry| entry.0)
}

#[derive(Debug, Default)]
pub(crate) struct Overrides {
    pub(crate) version: String,
    known: HashMap<String, OverrideRecord>,
    /// The breakers whose overrides Redis does not have, since it has lost its data.
    lost: Vec<String>,
    /// When this replica first heard from Redis, by the clock of Redis.
    joined_at: Option<u64>,
    sent: HashMap<String, (Override, Instant)>,
}

impl Overrides {
    /// Returns the overrides to send to Redis. A lost override is put back only once the replicas
    /// have settled, so that any of them that knows that it was lifted can say so first.
    pub(crate) fn outgoing(
        &mut self,
        registry: &Registry,
        replica: &ReplicaState,
        is_settled: bool,
    ) -> HashMap<String, OverrideUpdate> {
        let mut unsent = replica.unsent.lock();
        // Keyed breakers are not shared.
        unsent.retain(|name, _| registry.get::<Breaker>(name).is_ok());
        self.sent.clone_from(&unsent);
        let lost = self.lost.iter().filter_map(|name| {
            let record = self
                .known
                .get(name)
                .filter(|record| is_settled || !record.is_lasting())?;
            Some((
                name.clone(),
                OverrideUpdate {
                    action: action_name(record.action),
                    by: record.by.clone(),
                    ms_ago: 0,
                    timestamp: Some(record.timestamp),
                },
            ))
        });
        let new = self.sent.iter().map(|(name, (action, at))| {
            (
                name.clone(),
                OverrideUpdate {
                    action: action_name(*action),
                    by: replica.name.clone(),
                    ms_ago: at.elapsed().as_millis() as u64,
                    timestamp: None,
                },
            )
        });
        lost.chain(new).collect()
    }

    /// Applies the overrides in `stored` that are new, and returns the names of the unreadable
    /// ones.
    pub(crate) fn apply(
        &mut self,
        stored: Option<HashMap<String, String>>,
        now: u64,
        registry: &Registry,
        replica: &ReplicaState,
    ) -> Vec<String> {
        let mut unsent = replica.unsent.lock();
        unsent.retain(|name, entry| self.sent.get(name) != Some(entry));
        let joined_at = *self.joined_at.get_or_insert(now);
        let mut unreadable = Vec::new();
        let Some(stored) = stored else {
            return unreadable;
        };
        let is_lost = |name: &&String| {
            stored
                .get(*name)
                .and_then(|text| OverrideRecord::parse(text))
                .is_none_or(|record| record.timestamp < self.known[*name].timestamp)
        };
        self.lost = self.known.keys().filter(is_lost).cloned().collect();

        for (name, text) in stored {
            let Some(record) = OverrideRecord::parse(&text) else {
                unreadable.push(format!("the override of {name}"));
                continue;
            };
            if self
                .known
                .get(&name)
                .is_some_and(|known| known.timestamp >= record.timestamp)
            {
                continue;
            }
            if let Ok(breaker) = registry.get::<Breaker>(&name) {
                let lifts = self
                    .known
                    .get(&name)
                    .is_some_and(OverrideRecord::is_lasting)
                    || self.sent.contains_key(&name);
                let age = Duration::from_millis(now.saturating_sub(record.timestamp));
                let Status { state, since, .. } = breaker.status();
                let has_tripped_since =
                    state == State::Open && breaker.clock().now() - since + IN_FLIGHT_GRACE < age;
                let is_recent =
                    record.timestamp > joined_at && age < CLOSE_HOLDS_FOR && !has_tripped_since;
                let is_done_here = record.by == replica.name || unsent.contains_key(&name);
                if !is_done_here && (record.is_lasting() || lifts || is_recent) {
                    breaker.obey(record.action);
                }
            }
            self.known.insert(name, record);
        }
        unreadable
    }

    /// Applies a lasting override to a breaker that was declared after the override came.
    pub(crate) fn apply_lasting(&self, breaker: &Breaker) {
        if let Some(record) = self
            .known
            .get(breaker.name())
            .filter(|record| record.is_lasting())
        {
            breaker.obey(record.action);
        }
    }
}
