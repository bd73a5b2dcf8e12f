//! Phrases that several patterns' sentences use.

use std::time::Duration;

/// A number with its noun, such as "1 call" or "2 calls".
pub(crate) fn plural(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What happens to the calls over a limit.
pub(crate) fn excess_calls(max_wait: Duration) -> String {
    if max_wait.is_zero() {
        "any more are refused at once".into()
    } else {
        format!("any more wait for up to {max_wait:?}, or are refused")
    }
}
