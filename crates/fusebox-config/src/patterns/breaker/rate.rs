//! Resilience4j's rule: a rate of failures or of slow calls in a sliding window.

use std::time::Duration;

use fusebox::breaker::{Rate, SlowCalls, Window};

use crate::bind::kind::{COUNT, NANOS_UP, ONE_UP, PERCENT, choice};
use crate::bind::{Block, choices, key, keys};
use crate::patterns::shared::wording::plural;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WindowType {
    Calls,
    Seconds,
}

choices! { WindowType: "COUNT_BASED" => WindowType::Calls, "TIME_BASED" => WindowType::Seconds }

keys! {
    pub(super) const KEYS;
    WINDOW_TYPE: WindowType = key("slidingWindowType", choice(), "Whether the window is of calls or of seconds."),
        default type_and_size(Rate::default().window).0;
    WINDOW_SIZE: u32 = key("slidingWindowSize", COUNT, "The window's size, in calls or seconds.").formerly("ringBufferSizeInClosedState"),
        default type_and_size(Rate::default().window).1;
    MINIMUM_CALLS: u32 = key("minimumNumberOfCalls", ONE_UP, "The fewest calls to judge by."),
        default Rate::default().minimum_calls;
    FAILURE_RATE: f64 = key("failureRateThreshold", PERCENT, "The percentage of failures that opens the breaker."),
        default Rate::default().failure_rate.into();
    SLOW_CALL_RATE: f64 = key("slowCallRateThreshold", PERCENT, "The percentage of slow calls that opens the breaker."),
        default 100.0;
    SLOW_CALL_DURATION: Duration = key("slowCallDurationThreshold", NANOS_UP, "A call that takes longer is slow.").too_few_millis(10),
        default Duration::from_secs(60);
    PROBES: u32 = key("permittedNumberOfCallsInHalfOpenState", COUNT, "How many probes pass.").formerly("ringBufferSizeInHalfOpenState"),
        default Rate::default().probes;
}

fn type_and_size(window: Window) -> (WindowType, u32) {
    match window {
        Window::Calls(size) => (WindowType::Calls, size),
        Window::Seconds(size) => (WindowType::Seconds, size),
    }
}

pub(super) fn build(block: &Block) -> Option<Rate> {
    let size = block.get(WINDOW_SIZE)?;
    Some(Rate {
        window: match block.get(WINDOW_TYPE)? {
            WindowType::Calls => Window::Calls(size),
            WindowType::Seconds => Window::Seconds(size),
        },
        minimum_calls: block.get(MINIMUM_CALLS)?,
        failure_rate: block.get(FAILURE_RATE)? as f32,
        slow_calls: Some(SlowCalls {
            over: block.get(SLOW_CALL_DURATION)?,
            rate: block.get(SLOW_CALL_RATE)? as f32,
        }),
        probes: block.get(PROBES)?,
    })
}

pub(super) fn opens_on(rate: &Rate) -> String {
    let window = match rate.window {
        Window::Calls(size) => plural(size, "call"),
        Window::Seconds(size) => plural(size, "second"),
    };
    let slow = rate
        .slow_calls
        .map(|slow| format!(", or {}% slower than {:?},", slow.rate, slow.over))
        .unwrap_or_default();
    format!(
        "{}% failures{slow} in the last {window}, once it has seen {}",
        rate.failure_rate,
        plural(rate.effective_minimum(), "call")
    )
}

pub(super) fn recovery(rate: &Rate) -> String {
    let probes = plural(rate.probes, "probe");
    format!("lets {probes} through, and closes if they stay under those rates")
}
