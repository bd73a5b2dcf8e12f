//! The modules other than the breaker.

use std::time::Duration;

use fusebox::events::EventSettings;
use fusebox::retry::{Budget, Waits};
use fusebox::{Backoff, PatternKind, bulkhead, rate_limiter, retry, thread_pool, time_limiter};

use crate::support::{assert_finding, clean, findings, millis, secs, yaml};

#[test]
fn the_defaults_are_resilience4js() {
    let modules = [
        "retry",
        "ratelimiter",
        "bulkhead",
        "thread-pool-bulkhead",
        "timelimiter",
    ];
    let config = yaml(
        &modules
            .map(|module| format!("resilience4j.{module}.instances.a:\n"))
            .concat(),
    )
    .load()
    .unwrap();
    assert_eq!(config.retries["a"], retry::Settings::default());
    let period = Duration::from_nanos(500);
    assert_eq!(
        config.rate_limiters["a"],
        rate_limiter::Settings {
            period,
            ..Default::default()
        }
    );
    assert_eq!(config.bulkheads["a"], bulkhead::Settings::default());
    assert_eq!(config.thread_pools["a"], thread_pool::Settings::default());
    assert_eq!(config.time_limiters["a"], time_limiter::Settings::default());
}

#[test]
fn every_key_applies() {
    let config = clean(&yaml(
        "resilience4j:
           retry.backends.a:
             {maxAttempts: 5, waitDuration: 1s, enableExponentialBackoff: true, exponentialBackoffMultiplier: 2,
              exponentialMaxWaitDuration: 9s, enableRandomizedWait: true, randomizedWaitFactor: 0.1,
              failAfterMaxAttempts: true, maxRetryAfter: 4s, budgetPercent: 5}
           ratelimiter.limiters.a:
             {limitForPeriod: 6, limitRefreshPeriod: 2s, timeoutDuration: 0, mode: smooth, subscribeForEvents: true}
           bulkhead.backends.a: {maxConcurrentCalls: 3, maxWaitDuration: 10, maxWaitingCalls: 8}
           thread-pool-bulkhead.backends:
             a: {coreThreadPoolSize: 2, maxThreadPoolSize: 4, queueCapacity: 0, keepAliveDuration: 1s}
             unset: {coreThreadPoolSize: 0, maxThreadPoolSize: -1, queueCapacity: -1}
           timelimiter.instances.a: {timeoutDuration: 3s, eventConsumerBufferSize: 9}",
    ));
    let retry = retry::Settings {
        max_attempts: 5,
        waits: Waits::Backoff(Backoff::exponential(secs(1), 2.0).jitter(0.1).max(secs(9))),
        max_retry_after: secs(4),
        budget: Some(Budget {
            percent: 5.0,
            floor_per_second: 10,
        }),
        fail_when_exhausted: true,
        ..Default::default()
    };
    assert_eq!(config.retries["a"], retry);
    let limiter = config.rate_limiters["a"];
    let bulkhead = config.bulkheads["a"];
    let pool = config.thread_pools["a"];
    assert_eq!(
        (limiter.limit, limiter.period, limiter.max_wait),
        (6, secs(2), secs(0))
    );
    assert_eq!(
        (limiter.mode, limiter.events.routine),
        (rate_limiter::Mode::Smooth, true)
    );
    assert_eq!(
        (bulkhead.max_calls, bulkhead.max_wait, bulkhead.max_waiting),
        (3, millis(10), 8)
    );
    assert_eq!(
        (
            pool.core_threads,
            pool.max_threads,
            pool.queue,
            pool.keep_alive
        ),
        (2, 4, 0, secs(1))
    );
    assert_eq!(
        config.thread_pools["unset"],
        thread_pool::Settings::default()
    );
    let events = EventSettings {
        buffer: 9,
        routine: false,
    };
    assert_eq!(
        config.time_limiters["a"],
        time_limiter::Settings {
            limit: secs(3),
            events
        }
    );
}

#[test]
fn configs_inherit_the_default_and_a_namesake_is_not_consulted() {
    let config = clean(&yaml(
        "resilience4j.retry:
           configs:
             default: {baseConfig: root, maxAttempts: 4}
             root: {waitDuration: 2s}
             other: {}
             a: {maxAttempts: 9}
           instances: {a: {}, other: {baseConfig: other}}",
    ));
    for name in ["a", "other"] {
        assert_eq!(
            (
                config.retries[name].max_attempts,
                &config.retries[name].waits
            ),
            (4, &Waits::Backoff(secs(2).into()))
        );
    }
}

#[test]
fn an_instance_with_its_own_wait_and_backoff_grows_from_that_wait() {
    let config = clean(&yaml(
        "resilience4j.retry:
           configs.default.waitDuration: 1s
           instances.a: {waitDuration: 2s, enableExponentialBackoff: true, exponentialBackoffMultiplier: 2}",
    ));
    let Waits::Backoff(backoff) = config.retries["a"].waits else {
        panic!()
    };
    assert_eq!([backoff.wait(1), backoff.wait(2)], [secs(2), secs(4)]);
}

#[test]
fn backoff_keys_inherit_one_by_one_and_check_says_where_resilience4j_would_not() {
    let grow = "enableExponentialBackoff: true";
    let retry_wait = "waitDuration: 2s";
    let open_wait = "waitDurationInOpenState: 2s";
    let capped = format!("{retry_wait}, {grow}, exponentialMaxWaitDuration: 9s");
    for (module, parent, child, why) in [
        (
            "retry",
            retry_wait,
            grow,
            Some("its block does not set `waitDuration`"),
        ),
        ("retry", grow, retry_wait, None),
        (
            "retry",
            "",
            &capped,
            Some("`exponentialBackoffMultiplier` is not set"),
        ),
        (
            "circuitbreaker",
            &format!("{grow}, waitDurationInOpenState: 1s"),
            open_wait,
            Some("sets its own `waitDurationInOpenState`"),
        ),
        ("circuitbreaker", &format!("{grow}, {open_wait}"), "", None),
    ] {
        let loader = yaml(&format!(
            "resilience4j.{module}: {{configs.default: {{{parent}}}, instances.a: {{{child}}}}}"
        ));
        match why {
            Some(why) => assert_finding(
                &loader,
                &["note", "is applied here, though Resilience4j drops it", why],
            ),
            None => assert_eq!(findings(&loader), [""; 0]),
        }
        let config = loader.load().unwrap();
        let of_retry = config.retries.get("a").map(|retry| {
            if let Waits::Backoff(backoff) = retry.waits {
                backoff
            } else {
                panic!()
            }
        });
        assert_eq!(
            of_retry
                .or_else(|| config.breakers["a"].open_wait)
                .unwrap()
                .wait(2),
            secs(3)
        );
    }
}

#[test]
fn aspect_orders_set_the_order_of_the_stages() {
    use PatternKind::{Breaker, Bulkhead, RateLimiter, Retry, TimeLimiter};
    assert_eq!(
        clean(&yaml("resilience4j.retry.instances.a:")).order,
        [Retry, Breaker, RateLimiter, TimeLimiter, Bulkhead]
    );
    let moved = "resilience4j: {circuitbreaker.circuit-breaker-aspect-order: 1, bulkhead.bulkheadAspectOrder: 2}";
    assert_eq!(
        clean(&yaml(moved)).order,
        [Breaker, Bulkhead, Retry, RateLimiter, TimeLimiter]
    );
}
