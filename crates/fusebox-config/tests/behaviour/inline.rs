//! An inline block changes only the keys that it names.

use fusebox::Backoff;
use fusebox::breaker::{Consecutive, Count, Hystrix, RuleSettings, SpringRetry, Window};
use fusebox_config::Config;

use crate::support::{assert_finding, clean, consumer, json, properties, rate, route, secs, yaml};

/// A breaker's window, minimum, probes and wait.
fn shape(config: &Config, breaker: &str) -> (Window, u32, u32, Option<Backoff>) {
    let rate = rate(config, breaker);
    let wait = config.breakers[breaker].open_wait;
    (rate.window, rate.minimum_calls, rate.probes, wait)
}

#[test]
fn an_empty_block_changes_nothing() {
    let bare = clean(&route(""));
    let empty = clean(&route("circuitBreaker: {}, bulkhead: {}, timeLimiter: {}"));
    assert_eq!(empty.breakers, bare.breakers);
    assert_eq!(empty.bulkheads, bare.bulkheads);
    assert_eq!(empty.time_limiters, bare.time_limiters);
    assert_eq!(
        clean(&consumer("circuitBreaker: {}")).breakers,
        clean(&consumer("")).breakers
    );
}

#[test]
fn a_route_keeps_its_other_values_in_every_format() {
    let in_yaml = route(
        "bulkhead: {maxWaitDuration: 1s}, timeLimiter: {eventConsumerBufferSize: 5}, \
         circuitBreaker: {waitDurationInOpenState: 5s}, rateLimiter: {limitForPeriod: 10}",
    );
    let in_properties = properties(
        "fusebox.routes.home.upstream=http://app
         fusebox.routes.home.bulkhead.max-wait-duration=1s
         fusebox.routes.home.time-limiter.event-consumer-buffer-size=5
         fusebox.routes.home.circuit-breaker.wait-duration-in-open-state=5s
         fusebox.routes.home.rate-limiter.limit-for-period=10",
    );
    let in_environment = route("").environment([
        ("FUSEBOX_ROUTES_HOME_BULKHEAD_MAXWAITDURATION", "1s"),
        (
            "FUSEBOX_ROUTES_HOME_TIMELIMITER_EVENTCONSUMERBUFFERSIZE",
            "5",
        ),
        (
            "FUSEBOX_ROUTES_HOME_CIRCUITBREAKER_WAITDURATIONINOPENSTATE",
            "5s",
        ),
        ("FUSEBOX_ROUTES_HOME_RATELIMITER_LIMITFORPERIOD", "10"),
    ]);
    for loader in [in_yaml, in_properties, in_environment] {
        let config = clean(&loader);
        assert_eq!(config.bulkheads["home"].max_calls, 1024);
        assert_eq!(config.bulkheads["home"].max_wait, secs(1));
        assert_eq!(config.time_limiters["home"].limit, secs(30));
        assert_eq!(config.rate_limiters["home"].period, secs(1));
        assert_eq!(
            shape(&config, "home"),
            (Window::Calls(20), 10, 3, Some(secs(5).into()))
        );

        let report = loader.check().to_string();
        for part in [
            "Lets 1024 calls run",
            "last 20 calls, once it has seen 10",
            "10 calls start every 1s",
        ] {
            assert!(report.contains(part), "{part}: {report}");
        }
        let limit = &json(&loader)["bulkhead"]["instances"]["home"]["maxConcurrentCalls"];
        assert_eq!(limit["from"], "default");
    }
}

#[test]
fn a_consumers_blocks_set_no_limit_that_they_do_not_name() {
    let config = clean(&consumer(
        "concurrency: 10000, bulkhead: {maxWaitDuration: 1s}, timeLimiter: {}, rateLimiter: {limitForPeriod: 10}",
    ));
    assert_eq!(config.bulkheads["home"].max_calls, 10_000);
    assert_eq!(config.time_limiters["home"].limit, secs(30));
    assert_eq!(config.rate_limiters["home"].period, secs(1));
}

#[test]
fn a_wait_or_a_rate_threshold_selects_the_rate_rule() {
    for owner in [route, consumer] {
        for (keys, wait) in [
            ("waitDurationInOpenState: 5s", 5),
            ("failureRateThreshold: 30", 10),
            ("slowCallRateThreshold: 30", 10),
            ("rule: rate", 10),
        ] {
            let config = clean(&owner(&format!("circuitBreaker: {{{keys}}}")));
            let expected = (Window::Calls(20), 10, 3, Some(secs(wait).into()));
            assert_eq!(shape(&config, "home"), expected, "{keys}");
        }
    }
}

#[test]
fn a_key_of_another_rule_selects_that_rule() {
    let count = Count {
        failures: 4,
        ..Count::default()
    };
    let hystrix = Hystrix {
        minimum_calls: 4,
        ..Hystrix::default()
    };
    let spring = SpringRetry {
        failures: 4,
        ..SpringRetry::default()
    };
    let consecutive = Consecutive { failures: 4 };
    for owner in [route, consumer] {
        for (keys, rule, wait) in [
            ("failureThreshold: 4", RuleSettings::from(count), 10),
            (
                "failureThreshold: 4, waitDurationInOpenState: 7s",
                count.into(),
                7,
            ),
            ("requestVolumeThreshold: 4", hystrix.into(), 5),
            ("maxAttempts: 4", spring.into(), 20),
            ("errorsThreshold: 4, tripTimeout: 2s", consecutive.into(), 2),
            (
                "errorsThreshold: 4, waitDurationInOpenState: 2s",
                consecutive.into(),
                2,
            ),
        ] {
            let config = clean(&owner(&format!("circuitBreaker: {{{keys}}}")));
            assert_eq!(config.breakers["home"].rule, rule, "{keys}");
            assert_eq!(
                config.breakers["home"].open_wait,
                Some(secs(wait).into()),
                "{keys}"
            );
        }
        let mixed = owner("circuitBreaker: {failureRateThreshold: 30, failureThreshold: 4}");
        assert_finding(&mixed, &["warning", "it needs `rule: count`"]);
    }
    let config = clean(&route("circuitBreaker: {errorsThreshold: 4}"));
    assert_eq!(config.breakers["home"].open_wait, Some(secs(10).into()));
    assert_finding(
        &route("circuitBreaker: {tripTimeout: 5s}"),
        &["error", "needs `errorsThreshold`"],
    );
}

#[test]
fn a_consumers_wait_still_grows_and_is_never_cut_below_the_named_one() {
    for (keys, failures, wait, cap) in [
        ("errorsThreshold: 4", 4, 1, 30),
        ("tripTimeout: 5s", 10, 5, 30),
        ("tripTimeout: 2m", 10, 120, 120),
    ] {
        let config = clean(&consumer(&format!("circuitBreaker: {{{keys}}}")));
        let backoff = Backoff::exponential(secs(wait), 2.0).max(secs(cap));
        assert_eq!(
            config.breakers["home"].rule,
            Consecutive { failures }.into()
        );
        assert_eq!(config.breakers["home"].open_wait, Some(backoff), "{keys}");
    }
}

#[test]
fn a_block_with_a_parent_or_a_window_inherits_as_an_instance_does() {
    for (module, key, configs, keys) in [
        (
            "circuitbreaker",
            "circuitBreaker",
            "",
            "slidingWindowSize: 100",
        ),
        (
            "circuitbreaker",
            "circuitBreaker",
            "",
            "minimumNumberOfCalls: 4",
        ),
        (
            "circuitbreaker",
            "circuitBreaker",
            "base: {}",
            "baseConfig: base",
        ),
        (
            "circuitbreaker",
            "circuitBreaker",
            "default: {}",
            "failureRateThreshold: 30",
        ),
        ("bulkhead", "bulkhead", "base: {}", "baseConfig: base"),
        (
            "timelimiter",
            "timeLimiter",
            "default: {}",
            "eventConsumerBufferSize: 5",
        ),
    ] {
        let declared =
            format!("fusebox.{module}: {{configs: {{{configs}}}, instances.twin: {{{keys}}}}}");
        for owner in [route, consumer] {
            let report = json(&owner(&format!("{key}: {{{keys}}}")).text("more.yml", &declared));
            let instances = &report[module]["instances"];
            for (name, setting) in instances["twin"].as_object().unwrap() {
                if name != "registerHealthIndicator" {
                    assert_eq!(
                        instances["home"][name]["value"], setting["value"],
                        "{keys}: {name}"
                    );
                }
            }
        }
    }
}

#[test]
fn keyed_policies_and_each_upstreams_copy_keep_the_same_values() {
    let bare = clean(&route(""));
    let keyed = clean(&route(
        "circuitBreaker.keyBy: clientAddress, rateLimiter: {keyBy: clientAddress, limitForPeriod: 5}",
    ));
    assert_eq!(
        keyed.keyed_breakers["home"].settings.each,
        bare.breakers["home"]
    );
    assert_eq!(
        keyed.keyed_rate_limiters["home"].settings.each.period,
        secs(1)
    );

    let several = clean(&yaml(
        "fusebox.routes.home: {upstream: 'http://a, http://b', fallback.upstream: 'http://c', \
         circuitBreaker.waitDurationInOpenState: 5s, bulkhead.maxWaitDuration: 1s}",
    ));
    for copy in ["home/a", "home/b", "home/fallback"] {
        assert_eq!(
            shape(&several, copy),
            (Window::Calls(20), 10, 3, Some(secs(5).into()))
        );
    }
    assert_eq!(several.bulkheads["home/fallback"].max_calls, 1024);
}

#[test]
fn a_block_starts_from_the_namesake_that_its_route_would_have_had() {
    let blocks = route("bulkhead.maxWaitDuration: 1s, circuitBreaker.waitDurationInOpenState: 5s");
    for (root, limit) in [("fusebox", 7), ("resilience4j", 1024)] {
        let declared = format!(
            "{root}: {{bulkhead.instances.home.maxConcurrentCalls: 7, circuitbreaker.instances.home.slidingWindowSize: 200}}"
        );
        let config = clean(&blocks.clone().text("more.yml", declared));
        assert_eq!(config.bulkheads["home-route"].max_calls, limit);
        assert_eq!(config.bulkheads["home"].max_wait, secs(0));
        assert_eq!(
            shape(&config, "home-route"),
            (Window::Calls(200), 100, 10, Some(secs(5).into()))
        );
    }
}

#[test]
fn a_block_starts_from_the_limit_of_its_routes_hystrix_command() {
    let command = "hystrix.command.home.execution.isolation.thread.timeoutInMilliseconds: 4000";
    let config = clean(&route("timeLimiter: {}").text("more.yml", command));
    assert_eq!(config.time_limiters["home-route"].limit, secs(4));
}
