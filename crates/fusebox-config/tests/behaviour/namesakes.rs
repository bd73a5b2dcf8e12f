//! What a policy's root decides: whether the route of its name gets it, and a limiter's period.

use std::time::Duration;

use fusebox::PatternKind;

use crate::support::{assert_finding, clean, consumer, findings, properties, route, secs, yaml};

/// Each stage but the breaker, with its module, its key in a route, and a setting.
const STAGES: [(PatternKind, &str, &str, &str); 4] = [
    (
        PatternKind::TimeLimiter,
        "timelimiter",
        "timeLimiter",
        "timeoutDuration: 2s",
    ),
    (
        PatternKind::Bulkhead,
        "bulkhead",
        "bulkhead",
        "maxConcurrentCalls: 7",
    ),
    (PatternKind::Retry, "retry", "retry", "maxAttempts: 2"),
    (
        PatternKind::RateLimiter,
        "ratelimiter",
        "rateLimiter",
        "limitRefreshPeriod: 2s",
    ),
];

#[test]
fn a_route_gets_its_namesakes_under_fusebox_as_if_it_named_them() {
    for (stage, module, key, setting) in STAGES {
        for level in ["instances", "configs"] {
            let declared = format!("fusebox.{module}.{level}.home.{setting}");
            let implied = clean(&route("").text("more.yml", &declared));
            let named = clean(&route(&format!("{key}: home")).text("more.yml", &declared));
            assert_eq!(implied.routes, named.routes);
            assert_eq!(implied.retries, named.retries);
            assert_eq!(implied.bulkheads, named.bulkheads);
            assert_eq!(implied.routes[0].policies.get(stage), Some("home"));
            assert_eq!(
                implied.routes[0].declares_time_limiter,
                stage == PatternKind::TimeLimiter
            );
        }
    }
}

#[test]
fn a_namesake_comes_from_any_format_and_outranks_hystrixs_default() {
    let declared = "fusebox.timelimiter.instances.home.timeoutDuration=2s";
    let hystrix = "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds: 4000";
    for loader in [
        route("").text("more.properties", declared),
        route("").environment([("FUSEBOX_TIMELIMITER_INSTANCES_HOME_TIMEOUTDURATION", "2s")]),
        route("")
            .text("more.properties", declared)
            .text("hystrix.yml", hystrix),
        route("")
            .text("more.properties", declared)
            .text("app.yml", "resilience4j.timelimiter.instances.home: {}"),
    ] {
        let config = clean(&loader);
        assert_eq!(
            config.routes[0].policies.get(PatternKind::TimeLimiter),
            Some("home")
        );
        assert_eq!(config.time_limiters["home"].limit, secs(2));
    }
}

#[test]
fn a_namesake_under_resilience4j_is_not_applied_and_is_warned_of() {
    for (stage, module, key, setting) in STAGES {
        let declared = format!("resilience4j.{module}.instances.home.{setting}");
        let loader = route("").text("more.yml", &declared);
        assert_finding(
            &loader,
            &["more.yml:1: warning", &format!("add `{key}: home`")],
        );
        let config = loader.load().unwrap();
        assert_ne!(config.routes[0].policies.get(stage), Some("home"));
        assert!(!config.routes[0].declares_time_limiter);
        clean(&route(&format!("{key}: home")).text("more.yml", &declared));
        clean(&yaml(&declared));
    }
}

#[test]
fn a_policy_that_only_shares_a_consumers_name_is_noted() {
    for root in ["fusebox", "resilience4j"] {
        let loader = consumer("").text("more.yml", format!("{root}.retry.instances.home: {{}}"));
        assert_finding(&loader, &["more.yml:1: note", "add `retry: home`"]);
    }
}

#[test]
fn a_default_config_that_applies_to_no_route_is_warned_of() {
    for (_, module, key, setting) in STAGES {
        for root in ["fusebox", "resilience4j"] {
            let default = format!("{root}.{module}.configs.default.{setting}");
            let with_default = |loader: fusebox_config::Loader| loader.text("more.yml", &default);
            let advice = format!("`{key}: {{}}`");
            assert_finding(
                &with_default(route("")),
                &["more.yml:1: warning", "applies to no route", &advice],
            );
            clean(&with_default(route(&format!("{key}: {{}}"))));
            clean(&with_default(route(&format!("{key}: default"))));
            clean(&with_default(route("").text(
                "own.yml",
                format!("fusebox.{module}.instances.home: {{}}"),
            )));
            clean(&with_default(
                consumer(&format!("{key}: {{}}"))
                    .text("route.yml", "fusebox.routes.a.upstream: http://app"),
            ));
            clean(&with_default(consumer("")));
            clean(&yaml(&default));
        }
    }
    let configs = "fusebox.circuitbreaker.configs: {default: {}, other: {}}";
    clean(&route("").text("more.yml", configs));
    assert_finding(
        &route("circuitBreaker: other").text("more.yml", configs),
        &["warning", "applies to no route"],
    );
}

#[test]
fn a_rate_limiters_period_is_a_second_except_under_resilience4j() {
    for (root, period, warnings) in [
        ("fusebox", secs(1), 0),
        ("resilience4j", Duration::from_nanos(500), 1),
    ] {
        let variable = format!(
            "{}_RATELIMITER_INSTANCES_A_LIMITFORPERIOD",
            root.to_uppercase()
        );
        for loader in [
            yaml(&format!(
                "{root}.ratelimiter.instances.a.limitForPeriod: 10"
            )),
            properties(&format!(
                "{root}.ratelimiter.limiters.a.limit-for-period=10"
            )),
            route("rateLimiter: a").environment([(&*variable, "10")]),
            route("rateLimiter: a").text(
                "more.yml",
                format!("{root}.ratelimiter.configs.a.limitForPeriod: 10"),
            ),
            yaml(&format!(
                "resilience4j.ratelimiter.configs.default.limitForPeriod: 10\n{root}.ratelimiter.instances.a: {{}}"
            )),
        ] {
            assert_eq!(loader.load().unwrap().rate_limiters["a"].period, period);
            assert_eq!(findings(&loader).len(), warnings, "{root}");
        }
    }
}
