//! The breaker's rules, each with its own keys.

use fusebox::breaker::{Consecutive, Count, Grade, Hystrix, RuleSettings, Sentinel, SpringRetry};

use crate::support::{assert_finding, clean, millis, secs, yaml};

#[test]
fn each_rule_has_its_own_keys_and_its_own_wait() {
    let slow = Grade::SlowRatio {
        over: millis(200),
        ratio: 0.5,
    };
    let hystrix = Hystrix {
        minimum_calls: 5,
        ..Hystrix::default()
    };
    for (keys, rule, wait) in [
        (
            "errorsThreshold: 3, tripTimeout: 30, tripTimeoutUnit: seconds",
            Consecutive { failures: 3 }.into(),
            30_000,
        ),
        (
            "rule: consecutive, errorsThreshold: 1, tripTimeout: 500",
            Consecutive { failures: 1 }.into(),
            500,
        ),
        (
            "errorsThreshold: 1, tripTimeout: 2m",
            Consecutive { failures: 1 }.into(),
            120_000,
        ),
        (
            "rule: count, failureThreshold: 4, failurePeriod: 9s, successThreshold: 2",
            Count {
                failures: 4,
                period: secs(9),
                successes: 2,
            }
            .into(),
            7000,
        ),
        (
            "rule: hystrix, requestVolumeThreshold: 5, sleepWindowInMilliseconds: 900",
            hystrix.into(),
            900,
        ),
        (
            "rule: sentinel, count: 200, slowRatioThreshold: 0.5, timeWindow: 3",
            Sentinel::new(slow, secs(3)).into(),
            3000,
        ),
        (
            "rule: SPRING_RETRY, maxAttempts: 2, resetTimeout: 8s",
            RuleSettings::from(SpringRetry {
                failures: 2,
                window: secs(5),
            }),
            8000,
        ),
    ] {
        let default = "resilience4j.circuitbreaker.configs.default: {slidingWindowSize: 5, waitDurationInOpenState: 7s}";
        let named = format!("{default}\nfusebox.circuitbreaker.instances.a: {{{keys}}}");
        let inline = format!(
            "{default}\nfusebox.routes.a: {{upstream: 'http://app', circuitBreaker: {{{keys}}}}}"
        );
        for text in [named, inline] {
            let settings = &clean(&yaml(&text)).breakers["a"];
            assert_eq!(
                (&settings.rule, settings.open_wait),
                (&rule, Some(millis(wait).into())),
                "{keys}"
            );
        }
    }
}

#[test]
fn a_rule_must_be_whole_and_another_rules_keys_are_pointed_out() {
    let instance = |keys| yaml(&format!("fusebox.circuitbreaker.instances.a: {{{keys}}}"));
    assert_finding(
        &instance("rule: consecutive"),
        &["error", "needs `errorsThreshold`"],
    );
    assert_finding(
        &instance("failureThreshold: 3"),
        &["warning", "it needs `rule: count`"],
    );
    assert_finding(
        &instance("errorsThreshold: 3, slidingWindowSize: 9"),
        &["warning", "no effect with the rule `consecutive`"],
    );
    assert_finding(
        &instance("errorsThreshold: 3, tripTimeout: 30"),
        &["warning", "add `tripTimeoutUnit: SECONDS`"],
    );
    assert_finding(
        &instance("rule: hystrix, timeInMilliseconds: 5"),
        &["error", "at least 1ms"],
    );
}
