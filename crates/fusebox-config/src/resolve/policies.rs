//! The blocks of the modules other than the breaker, to their settings. There are none if a value
//! is invalid, which has been reported.

use fusebox::rate_limiter::Mode;
use fusebox::retry::{Budget, Waits};
use fusebox::{bulkhead, rate_limiter, retry, thread_pool, time_limiter};

use super::backoff::Schedule;
use super::error_types::FilterKeys;
use super::inherit::Policy;
use super::{Context, events, health};
use crate::Origin;
use crate::value::{Block, Value};

const SCHEDULE: Schedule = Schedule {
    wait: "waitDuration",
    cap: "exponentialMaxWaitDuration",
    keeps_parents: true,
};

const FILTER: FilterKeys = FilterKeys {
    record: &["retryExceptions"],
    record_predicate: "retryExceptionPredicate",
    result_predicate: "resultPredicate",
};

pub(super) fn retry(
    Policy { block, .. }: &Policy,
    context: &mut Context<'_>,
) -> Option<retry::Settings> {
    let errors = context.error_types.filter(block, &FILTER, context.findings);
    if block.has("intervalBiFunction") {
        let message = "`intervalBiFunction` is not applied: it is a Java class, so `waitDuration` and the backoff keys set the waits";
        context
            .findings
            .warning(&block.origin("intervalBiFunction"), message);
    }
    let percent = block.number("budgetPercent");
    let floor = block.count("budgetFloorPerSecond");
    let usual = Budget::default();
    let budget = Budget {
        percent: percent.unwrap_or(usual.percent),
        floor_per_second: floor.unwrap_or(usual.floor_per_second),
    };
    Some(retry::Settings {
        waits: Waits::Backoff(SCHEDULE.backoff(block, context.findings)?),
        max_attempts: block.count("maxAttempts")?,
        max_retry_after: block.duration("maxRetryAfter")?,
        budget: (percent.is_some() || floor.is_some()).then_some(budget),
        errors,
        fail_when_exhausted: block.flag("failAfterMaxAttempts"),
        events: events(block)?,
    })
}

pub(super) fn rate_limiter(
    Policy { block, .. }: &Policy,
    _: &mut Context<'_>,
) -> Option<rate_limiter::Settings> {
    Some(rate_limiter::Settings {
        limit: block.count("limitForPeriod")?,
        period: block.duration("limitRefreshPeriod")?,
        max_wait: block.duration("timeoutDuration")?,
        mode: if block.text("mode")? == "SMOOTH" {
            Mode::Smooth
        } else {
            Mode::Fixed
        },
        events: events(block)?,
        is_shared: block.flag("shared"),
        health: health(block),
    })
}

pub(super) fn bulkhead(
    Policy { block, .. }: &Policy,
    _: &mut Context<'_>,
) -> Option<bulkhead::Settings> {
    Some(bulkhead::Settings {
        max_calls: block.count("maxConcurrentCalls")?,
        max_wait: block.duration("maxWaitDuration")?,
        max_waiting: block.count("maxWaitingCalls")?,
        events: events(block)?,
    })
}

pub(super) fn time_limiter(
    Policy { block, .. }: &Policy,
    context: &mut Context<'_>,
) -> Option<time_limiter::Settings> {
    if !block.flag("cancelRunningFuture") {
        let message = "`cancelRunningFuture: false` is not applied: a future that runs out of time is always dropped";
        context
            .findings
            .note(&block.origin("cancelRunningFuture"), message);
    }
    let limit = block.duration("timeoutDuration")?;
    if limit.is_zero() {
        context.findings.warning(
            &block.origin("timeoutDuration"),
            "a `timeoutDuration` of 0 ends every call that has to wait",
        );
    }
    Some(time_limiter::Settings {
        limit,
        events: events(block)?,
    })
}

/// Fills in the sizes that are unset, or set to a value that means unset. Their defaults depend on
/// the machine, and yield to the size that is given.
pub(super) fn complete_thread_pool(block: &mut Block, usual: thread_pool::Settings) {
    let given = |key, least| block.number(key).filter(|size| *size >= least);
    let core = given("coreThreadPoolSize", 1.0);
    let max = given("maxThreadPoolSize", 1.0);
    let queue = given("queueCapacity", 0.0);
    for (key, given, default) in [
        (
            "coreThreadPoolSize",
            core,
            f64::from(usual.core_threads).min(max.unwrap_or(f64::MAX)),
        ),
        (
            "maxThreadPoolSize",
            max,
            f64::from(usual.max_threads).max(core.unwrap_or(0.0)),
        ),
        ("queueCapacity", queue, usual.queue.into()),
    ] {
        if given.is_none() {
            block.set(key, Value::Number(default), Origin::default());
        }
    }
}

pub(super) fn thread_pool(
    Policy { block, .. }: &Policy,
    context: &mut Context<'_>,
) -> Option<thread_pool::Settings> {
    let core_threads = block.count("coreThreadPoolSize")?;
    let max_threads = block.count("maxThreadPoolSize")?;
    if max_threads < core_threads {
        let message = format!(
            "`maxThreadPoolSize` must be at least `coreThreadPoolSize`, which is {core_threads}"
        );
        context
            .findings
            .error(&block.origin("maxThreadPoolSize"), message);
        return None;
    }
    let queue = block.count("queueCapacity")?;
    let keep_alive = block.duration("keepAliveDuration")?;
    Some(thread_pool::Settings {
        core_threads,
        max_threads,
        queue,
        keep_alive,
        events: events(block)?,
    })
}
