//! The rule of a number of failures in a sliding period.

use std::time::Duration;

use fusebox::breaker::Count;

use crate::bind::kind::{COUNT, MILLIS_UP};
use crate::bind::{Block, key, keys};
use crate::patterns::shared::wording::plural;

keys! {
    pub(super) const KEYS;
    FAILURES: u32 = key("failureThreshold", COUNT, "How many failures open the breaker."),
        default Count::default().failures;
    PERIOD: Duration = key("failurePeriod", MILLIS_UP, "How long a failure counts for.").too_few_millis(60),
        default Count::default().period;
    SUCCESSES: u32 = key("successThreshold", COUNT, "How many good probes in a row close the breaker."),
        default Count::default().successes;
}

pub(super) fn build(block: &Block) -> Option<Count> {
    Some(Count {
        failures: block.get(FAILURES)?,
        period: block.get(PERIOD)?,
        successes: block.get(SUCCESSES)?,
    })
}

pub(super) fn opens_on(rule: &Count) -> String {
    format!(
        "{} within {:?}",
        plural(rule.failures, "failure"),
        rule.period
    )
}

pub(super) fn recovery(rule: &Count) -> String {
    format!(
        "closes after {} in a row",
        plural(rule.successes, "good probe")
    )
}
