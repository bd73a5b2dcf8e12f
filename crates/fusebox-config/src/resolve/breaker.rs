use std::time::Duration;

use fusebox::breaker::{HalfOpenLimit, Rate, Settings, SlowCalls, State, Window};
use fusebox::events::EventSettings;
use fusebox::{Backoff, ErrorFilter, ErrorType, InvalidErrorType};

use crate::diagnostic::Findings;
use crate::value::{Block, Setting};

/// There are none if a value is invalid, which has been reported.
pub(super) fn settings(block: &Block, findings: &mut Findings) -> Option<Settings> {
    let errors = ErrorFilter {
        record: error_types(block.list("recordExceptions"), findings),
        ignore: error_types(block.list("ignoreExceptions"), findings),
        ignore_unlisted: false,
    };
    let half_open_limit = HalfOpenLimit {
        after: block.duration("maxWaitDurationInHalfOpenState")?,
        then: state(block.text("transitionToStateAfterWaitDuration")?)?,
    };
    Some(Settings {
        rule: rate(block)?.into(),
        open_wait: Some(open_wait(block)?),
        automatic_half_open: block.flag("automaticTransitionFromOpenToHalfOpenEnabled"),
        half_open_limit: Some(half_open_limit).filter(|it| it.after >= Duration::from_millis(1)),
        probe_timeout: block.duration("probeTimeout")?,
        initial_state: state(block.text("initialState")?)?,
        errors,
        events: EventSettings { buffer: block.count("eventConsumerBufferSize")?, routine: false },
        latency: false,
    })
}

fn rate(block: &Block) -> Option<Rate> {
    let size = block.count("slidingWindowSize")?;
    Some(Rate {
        window: match block.text("slidingWindowType")? {
            "TIME_BASED" => Window::Seconds(size),
            _ => Window::Calls(size),
        },
        minimum_calls: block.count("minimumNumberOfCalls")?,
        failure_rate: block.number("failureRateThreshold")? as f32,
        slow_calls: Some(SlowCalls {
            over: block.duration("slowCallDurationThreshold")?,
            rate: block.number("slowCallRateThreshold")? as f32,
        }),
        probes: block.count("permittedNumberOfCallsInHalfOpenState")?,
    })
}

fn open_wait(block: &Block) -> Option<Backoff> {
    let mut wait = Backoff::fixed(block.duration("waitDurationInOpenState")?);
    if block.flag("enableExponentialBackoff") {
        wait.multiplier = block.number("exponentialBackoffMultiplier")?;
        wait.max = block.duration("exponentialMaxWaitDurationInOpenState");
    }
    if block.flag("enableRandomizedWait") {
        wait.jitter = block.number("randomizedWaitFactor")?;
    }
    Some(wait)
}

fn state(name: &str) -> Option<State> {
    State::ALL.into_iter().find(|state| state.as_str() == name)
}

fn error_types(list: &[Setting], findings: &mut Findings) -> Vec<ErrorType> {
    let parse = |item: &Setting| {
        let text = item.text()?;
        let report =
            |error: InvalidErrorType| findings.error(&item.origin, error.to_string()).showing(text);
        text.parse().map_err(report).ok()
    };
    list.iter().filter_map(parse).collect()
}
