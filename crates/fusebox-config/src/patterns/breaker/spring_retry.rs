//! Spring Retry's rule: a number of failures in a fixed window.

use std::time::Duration;

use fusebox::breaker::SpringRetry;

use super::keys::derive_open_wait;
use crate::bind::kind::{COUNT, MILLIS_UP};
use crate::bind::{Block, key, keys};
use crate::patterns::shared::wording::plural;

keys! {
    pub(super) const KEYS;
    FAILURES: u32 = key("maxAttempts", COUNT, "How many failures open the breaker."),
        default SpringRetry::default().failures;
    WINDOW: Duration = key("openTimeout", MILLIS_UP, "The window that failures are counted in.").too_few_millis(60),
        default SpringRetry::default().window;
    RESET_TIMEOUT: Duration = key("resetTimeout", MILLIS_UP, "How long the breaker stays open.").too_few_millis(60),
        default Duration::from_secs(20);
}

pub(super) fn derive_shared_keys(block: &mut Block) {
    derive_open_wait(block, RESET_TIMEOUT, block.get(RESET_TIMEOUT));
}

pub(super) fn build(block: &Block) -> Option<SpringRetry> {
    Some(SpringRetry {
        failures: block.get(FAILURES)?,
        window: block.get(WINDOW)?,
    })
}

pub(super) fn opens_on(rule: &SpringRetry) -> String {
    format!(
        "{} in a window of {:?}",
        plural(rule.failures, "failure"),
        rule.window
    )
}
