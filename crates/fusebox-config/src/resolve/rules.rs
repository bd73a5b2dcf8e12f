//! Each rule's own keys, as its users know them.

use std::time::Duration;

use fusebox::breaker::{
    Consecutive, Count, Grade, Hystrix, Rate, RuleSettings, Sentinel, SlowCalls, SpringRetry,
    Window,
};

use super::breaker::WAIT;
use crate::diagnostic::Findings;
use crate::schema::breaker::SENTINEL;
use crate::value::{Block, Setting, Value};
use crate::{Origin, bind};

/// Sets the wait and the initial state from a rule's own keys for them.
pub(super) fn derive_shared_keys(block: &mut Block, findings: &mut Findings) {
    let waits = [
        ("tripTimeout", trip_timeout(block, findings)),
        (
            "timeWindow",
            block
                .count("timeWindow")
                .map(|seconds| Duration::from_secs(seconds.into())),
        ),
        (
            "sleepWindowInMilliseconds",
            block.duration("sleepWindowInMilliseconds"),
        ),
        ("resetTimeout", block.duration("resetTimeout")),
    ];
    for (key, wait) in waits
        .into_iter()
        .filter_map(|(key, wait)| Some((key, wait?)))
    {
        if block.is_written(key) || !block.is_written(WAIT) {
            let setting = Setting {
                value: Value::Duration(wait),
                ..block.0[key].clone()
            };
            block.0.insert(WAIT.into(), setting);
        } else {
            block.0.remove(key);
        }
    }
    let overrides = [
        ("forceClosed", true, "METRICS_ONLY"),
        ("forceOpen", true, "FORCED_OPEN"),
        ("enabled", false, "DISABLED"),
    ];
    for (key, when, state) in overrides {
        if matches!(block.value(key), Some(Value::Flag(flag)) if *flag == when) {
            block.set("initialState", Value::Text(state.into()), block.origin(key));
        }
    }
}

fn trip_timeout(block: &Block, findings: &mut Findings) -> Option<Duration> {
    let seconds_in_a_unit = match block.text("tripTimeoutUnit")? {
        "NANOSECONDS" => 1e-9,
        "MICROSECONDS" => 1e-6,
        "MILLISECONDS" => 1e-3,
        "SECONDS" => 1.0,
        "MINUTES" => 60.0,
        "HOURS" => 3600.0,
        _ => 86_400.0,
    };
    let Some(amount) = block.number("tripTimeout") else {
        return block.duration("tripTimeout");
    };
    if amount <= 60.0 && !block.is_written("tripTimeoutUnit") {
        let message = format!(
            "`tripTimeout` is {amount} milliseconds; for seconds, add `tripTimeoutUnit: SECONDS`"
        );
        findings.warning(&block.origin("tripTimeout"), message);
    }
    Some(Duration::from_nanos(
        (amount * seconds_in_a_unit * 1e9).round() as u64,
    ))
}

pub(super) fn rule(
    block: &Block,
    origin: &Origin,
    findings: &mut Findings,
) -> Option<RuleSettings> {
    Some(match block.text("rule")? {
        "consecutive" => {
            require(block, &["errorsThreshold"], origin, findings);
            Consecutive {
                failures: block.count("errorsThreshold")?,
            }
            .into()
        }
        "count" => Count {
            failures: block.count("failureThreshold")?,
            period: block.duration("failurePeriod")?,
            successes: block.count("successThreshold")?,
        }
        .into(),
        "hystrix" => Hystrix {
            minimum_calls: block.count("requestVolumeThreshold")?,
            failure_rate: block.count("errorThresholdPercentage")?,
            window: block.duration("timeInMilliseconds")?,
            buckets: block.count("numBuckets")?,
        }
        .into(),
        "sentinel" => {
            let more = block
                .block("moreRules")
                .blocks()
                .map(|(_, rule, origin)| (rule, origin));
            let rules: Vec<_> = [(block, origin)]
                .into_iter()
                .chain(more)
                .map(|it| sentinel(it.0, it.1, findings))
                .collect();
            RuleSettings::Sentinel(rules.into_iter().collect::<Option<_>>()?)
        }
        "spring-retry" => SpringRetry {
            failures: block.count("maxAttempts")?,
            window: block.duration("openTimeout")?,
        }
        .into(),
        _ => rate(block)?.into(),
    })
}

fn require(block: &Block, keys: &[&str], origin: &Origin, findings: &mut Findings) {
    for key in keys.iter().filter(|key| !block.has(key)) {
        findings.error(origin, format!("this rule needs `{key}`"));
    }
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

fn sentinel(written: &Block, origin: &Origin, findings: &mut Findings) -> Option<Sentinel> {
    require(written, &["count", "timeWindow"], origin, findings);
    let block = bind::with_defaults(written, &[SENTINEL]);
    let count = block.number("count")?;
    let grade = match block.count("grade")? {
        0 => Grade::SlowRatio {
            over: Duration::from_millis(count.round() as u64),
            ratio: block.number("slowRatioThreshold")?,
        },
        1 if count > 1.0 => {
            findings.error(
                &block.origin("count"),
                "with grade 1, `count` is a ratio from 0 to 1",
            );
            return None;
        }
        1 => Grade::ErrorRatio(count),
        _ => Grade::ErrorCount(count as u32),
    };
    if grade == Grade::ErrorRatio(1.0) {
        findings.warning(
            &block.origin("count"),
            "this rule can never trip: the ratio must go above `count`",
        );
    }
    Some(Sentinel {
        grade,
        open_wait: Duration::from_secs(block.count("timeWindow")?.into()),
        minimum_calls: block.count("minRequestAmount")?,
        interval: block.duration("statIntervalMs")?,
    })
}
