//! Mule's rule: a number of failures in a row.

use std::time::Duration;

use fusebox::breaker::Consecutive;

use super::keys::{derive_open_wait, require};
use crate::bind::kind::{AMOUNT, COUNT, choice};
use crate::bind::{Amount, Block, choices, key, keys};
use crate::diagnostic::Findings;
use crate::patterns::shared::Policy;
use crate::patterns::shared::wording::plural;

/// One of Java's units of time, by its length in seconds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TimeUnit(f64);

const MILLISECOND: TimeUnit = TimeUnit(1e-3);

choices! {
    TimeUnit:
    "NANOSECONDS" => TimeUnit(1e-9),
    "MICROSECONDS" => TimeUnit(1e-6),
    "MILLISECONDS" => MILLISECOND,
    "SECONDS" => TimeUnit(1.0),
    "MINUTES" => TimeUnit(60.0),
    "HOURS" => TimeUnit(3600.0),
    "DAYS" => TimeUnit(86_400.0),
}

keys! {
    pub(super) const KEYS;
    FAILURES: u32 = key("errorsThreshold", COUNT, "How many failures in a row open the breaker. Required.");
    TRIP_TIMEOUT: Amount = key("tripTimeout", AMOUNT, "How long the breaker stays open.");
    TRIP_TIMEOUT_UNIT: TimeUnit = key("tripTimeoutUnit", choice(), "The unit of a `tripTimeout` that has none."),
        default MILLISECOND;
}

pub(super) fn derive_shared_keys(block: &mut Block, findings: &mut Findings) {
    derive_open_wait(block, TRIP_TIMEOUT, trip_timeout(block, findings));
}

fn trip_timeout(block: &Block, findings: &mut Findings) -> Option<Duration> {
    let TimeUnit(seconds) = block.get(TRIP_TIMEOUT_UNIT)?;
    let units = match block.get(TRIP_TIMEOUT)? {
        Amount::Duration(duration) => return Some(duration),
        Amount::Units(units) => units,
    };
    if units <= 60.0 && !block.is_written(TRIP_TIMEOUT_UNIT) {
        let message = format!(
            "`{TRIP_TIMEOUT}` is {units} milliseconds; for seconds, add `{TRIP_TIMEOUT_UNIT}: SECONDS`"
        );
        findings.warning(&block.location(TRIP_TIMEOUT), message);
    }
    Some(Duration::from_nanos((units * seconds * 1e9).round() as u64))
}

pub(super) fn build(policy: &Policy, findings: &mut Findings) -> Option<Consecutive> {
    require(&policy.block, FAILURES, &policy.location, findings);
    Some(Consecutive {
        failures: policy.block.get(FAILURES)?,
    })
}

pub(super) fn opens_on(rule: Consecutive) -> String {
    format!("{} in a row", plural(rule.failures, "failure"))
}
