//! What became of each order that a broker confirmed.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::broker::DeadLetter;
use crate::orders::{Confirmed, Kind, Order};
use crate::service::Handled;

const DELIVERY_LIMIT: &str = "FUSEBOX:DELIVERY_LIMIT";

/// Each confirmed order is in exactly one of the fields from `handled` on.
#[derive(Default)]
pub(crate) struct Fates {
    confirmed: usize,
    /// How many times an order was handled after its first time.
    duplicates: u64,
    handled: usize,
    bad_dead_lettered: usize,
    bad_held: usize,
    /// By error type. An order that was handled as well is counted here.
    good_dead_lettered: BTreeMap<String, Vec<Confirmed>>,
    good_held: Vec<Confirmed>,
    /// Left with the broker, by a consumer that has stalled.
    queued: Vec<Confirmed>,
    lost: Vec<Confirmed>,
}

impl Fates {
    pub(crate) const HEADER: &str = "\
        | broker | confirmed | handled | duplicates | bad, dead-lettered | bad, held \
        | good, dead-lettered | good, held | queued | lost |\n|---|---|---|---|---|---|---|---|---|---|";

    pub(crate) fn new(
        confirmed: Vec<Confirmed>,
        handled: &Handled,
        letters: &[DeadLetter],
        held_ids: &HashSet<&str>,
        queued_ids: &HashSet<String>,
    ) -> Self {
        let error_types = error_types(letters);
        let mut fates = Self {
            confirmed: confirmed.len(),
            ..Self::default()
        };
        for message in confirmed {
            let times_handled = handled.get(&message.order).copied().unwrap_or(0);
            let is_good = message.order.kind == Kind::Good;
            let is_held = held_ids.contains(message.id.as_str());
            fates.duplicates += times_handled.saturating_sub(1);
            match error_types.get(&message.order) {
                Some(&error_type) if is_good => {
                    fates
                        .good_dead_lettered
                        .entry(error_type.into())
                        .or_default()
                        .push(message);
                }
                Some(_) => fates.bad_dead_lettered += 1,
                None if times_handled > 0 => fates.handled += 1,
                None if is_held && is_good => fates.good_held.push(message),
                None if is_held => fates.bad_held += 1,
                None if queued_ids.contains(&message.id) => fates.queued.push(message),
                None => fates.lost.push(message),
            }
        }
        fates
    }

    pub(crate) fn row(&self, broker: &str) -> String {
        let Self {
            confirmed,
            handled,
            duplicates,
            bad_dead_lettered,
            bad_held,
            ..
        } = self;
        let by_type = self.good_dead_lettered.iter();
        let by_type: Vec<_> = by_type
            .map(|(error_type, orders)| format!("{} {error_type}", orders.len()))
            .collect();
        let good_dead_lettered = if by_type.is_empty() {
            "0".into()
        } else {
            by_type.join(", ")
        };
        format!(
            "| {broker} | {confirmed} | {handled} | {duplicates} | {bad_dead_lettered} \
             | {bad_held} | {good_dead_lettered} | {} | {} | {} |",
            self.good_held.len(),
            self.queued.len(),
            self.lost.len()
        )
    }

    /// The reasons to fail the run, each with a few orders to look for in the log.
    pub(crate) fn failures(&self) -> Vec<String> {
        let mut failures = Vec::new();
        if self.handled == 0 {
            failures.push("no order was handled".into());
        }
        failures.extend(describe(&self.lost, "orders are lost"));
        failures.extend(describe(&self.queued, "orders are still queued"));
        failures.extend(describe(&self.good_held, "good orders are still held"));
        for (error_type, orders) in &self.good_dead_lettered {
            if error_type != DELIVERY_LIMIT {
                let fate = format!("good orders were dead-lettered as {error_type:?}");
                failures.extend(describe(orders, &fate));
            }
        }
        failures
    }
}

/// An order may have several dead letters. One for the delivery limit does not hide another.
fn error_types(letters: &[DeadLetter]) -> HashMap<Order, &str> {
    let mut error_types = HashMap::new();
    for letter in letters {
        let error_type = letter.reason.split(' ').next().unwrap_or_default();
        let known = error_types.entry(letter.order).or_insert(error_type);
        if *known == DELIVERY_LIMIT {
            *known = error_type;
        }
    }
    error_types
}

fn describe(orders: &[Confirmed], fate: &str) -> Option<String> {
    let example = |message: &Confirmed| format!("{} ({:?})", message.id, message.order.kind);
    let examples: Vec<_> = orders.iter().take(20).map(example).collect();
    (!orders.is_empty()).then(|| format!("{} {fate}: {}", orders.len(), examples.join(", ")))
}
