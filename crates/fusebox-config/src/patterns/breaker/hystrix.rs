//! Hystrix's rule: a volume of calls and a percentage of errors in a rolling window.

use std::time::Duration;

use fusebox::breaker::{Hystrix, State};

use super::keys::{INITIAL_STATE, derive_open_wait};
use crate::bind::kind::{COUNT, FLAG, MILLIS_UP, ZERO_UP, whole};
use crate::bind::{Block, Keys, key, keys};

keys! {
    /// The keys that Hystrix has under `metrics.rollingStats`.
    pub(crate) const WINDOW_KEYS;
    WINDOW: Duration = key("timeInMilliseconds", MILLIS_UP, "The length of the rolling window.").in_millis(),
        default Hystrix::default().window;
    BUCKETS: u32 = key("numBuckets", COUNT, "In how many steps the window rolls."),
        default Hystrix::default().buckets;
}

keys! {
    /// The keys that Hystrix has under `circuitBreaker`.
    pub(crate) const BREAKER_KEYS;
    MINIMUM_CALLS: u32 = key("requestVolumeThreshold", ZERO_UP, "The fewest calls to judge by."),
        default Hystrix::default().minimum_calls;
    FAILURE_RATE: u32 = key("errorThresholdPercentage", whole(1, 100), "The percentage of failures that opens the breaker."),
        default Hystrix::default().failure_rate;
    SLEEP_WINDOW: Duration = key("sleepWindowInMilliseconds", MILLIS_UP, "How long the breaker stays open.").in_millis(),
        default Duration::from_secs(5);
    ENABLED: bool = key("enabled", FLAG, "If false, the breaker starts `DISABLED`."),
        default true;
    FORCE_OPEN: bool = key("forceOpen", FLAG, "Start the breaker `FORCED_OPEN`."),
        default false;
    FORCE_CLOSED: bool = key("forceClosed", FLAG, "Start the breaker `METRICS_ONLY`."),
        default false;
}

pub(crate) const KEYS: Keys = &[WINDOW_KEYS, BREAKER_KEYS];

pub(super) fn derive_shared_keys(block: &mut Block) {
    derive_open_wait(block, SLEEP_WINDOW, block.get(SLEEP_WINDOW));
    // A later entry outranks an earlier one.
    for (key, when, state) in [
        (FORCE_CLOSED, true, State::MetricsOnly),
        (FORCE_OPEN, true, State::ForcedOpen),
        (ENABLED, false, State::Disabled),
    ] {
        if block.get(key) == Some(when) {
            block.set(INITIAL_STATE, state, block.location(key));
        }
    }
}

pub(super) fn build(block: &Block) -> Option<Hystrix> {
    Some(Hystrix {
        minimum_calls: block.get(MINIMUM_CALLS)?,
        failure_rate: block.get(FAILURE_RATE)?,
        window: block.get(WINDOW)?,
        buckets: block.get(BUCKETS)?,
    })
}

pub(super) fn opens_on(rule: &Hystrix) -> String {
    format!(
        "{}% failures among {} or more calls in the last {:?}",
        rule.failure_rate, rule.minimum_calls, rule.window
    )
}
