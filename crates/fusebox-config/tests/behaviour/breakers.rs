use fusebox::breaker::{HalfOpenLimit, Rate, Settings, SlowCalls, State, Window};
use fusebox::events::EventSettings;
use fusebox::{Backoff, ErrorFilter, ErrorType};

use crate::support::{assert_finding, clean, findings, json, rate, secs, yaml};

#[test]
fn an_empty_instance_has_resilience4js_defaults() {
    let config = clean(&yaml("resilience4j.circuitbreaker.instances.a:"));
    let slow_calls = Some(SlowCalls {
        over: secs(60),
        rate: 100.0,
    });
    let rule = Rate {
        slow_calls,
        ..Rate::default()
    }
    .into();
    let open_wait = Some(secs(60).into());
    assert_eq!(
        config.breakers["a"],
        Settings {
            rule,
            open_wait,
            latency: true,
            ..Settings::default()
        }
    );
}

#[test]
fn every_key_applies() {
    let config = clean(&yaml(
        "resilience4j.circuitbreaker.instances.a:
           slidingWindowType: TIME_BASED
           slidingWindowSize: 30
           minimumNumberOfCalls: 7
           failureRateThreshold: 66.666667
           slowCallRateThreshold: 80
           slowCallDurationThreshold: 2s
           permittedNumberOfCallsInHalfOpenState: 4
           waitDurationInOpenState: 3000
           enableExponentialBackoff: true
           exponentialBackoffMultiplier: 2
           exponentialMaxWaitDurationInOpenState: 1m
           automaticTransitionFromOpenToHalfOpenEnabled: true
           maxWaitDurationInHalfOpenState: PT9S
           transitionToStateAfterWaitDuration: CLOSED
           probeTimeout: 8s
           initialState: METRICS_ONLY
           recordExceptions: [HTTP:503]
           ignoreExceptions: HTTP:501
           eventConsumerBufferSize: 10",
    ));
    let rule = Rate {
        window: Window::Seconds(30),
        minimum_calls: 7,
        failure_rate: 200.0 / 3.0,
        slow_calls: Some(SlowCalls {
            over: secs(2),
            rate: 80.0,
        }),
        probes: 4,
    };
    let expected = Settings {
        rule: rule.into(),
        open_wait: Some(Backoff::exponential(secs(3), 2.0).max(secs(60))),
        automatic_half_open: true,
        half_open_limit: Some(HalfOpenLimit {
            after: secs(9),
            then: State::Closed,
        }),
        probe_timeout: secs(8),
        initial_state: State::MetricsOnly,
        errors: ErrorFilter {
            record: vec![ErrorType::http(503)],
            ignore: vec![ErrorType::http(501)],
            ..ErrorFilter::default()
        },
        events: EventSettings {
            buffer: 10,
            routine: false,
        },
        latency: true,
        health: fusebox::component::HealthIndicator::Off,
    };
    assert_eq!(config.breakers["a"], expected);
}

#[test]
fn an_instance_inherits_from_its_base_or_its_namesake_or_the_default() {
    let config = clean(&yaml(
        "resilience4j.circuitbreaker:
           configs:
             default: {slidingWindowSize: 1, minimumNumberOfCalls: 1}
             shared: {slidingWindowSize: 2}
             chained: {baseConfig: shared, minimumNumberOfCalls: 3}
           instances:
             plain: {}
             shared: {}
             based: {baseConfig: chained}
             own: {baseConfig: default, slidingWindowSize: 4}",
    ));
    for (name, size, minimum) in [
        ("plain", 1, 1),
        ("shared", 2, 100),
        ("based", 2, 3),
        ("own", 4, 1),
    ] {
        let rate = rate(&config, name);
        assert_eq!(
            (rate.window, rate.minimum_calls),
            (Window::Calls(size), minimum),
            "{name}"
        );
    }
}

#[test]
fn a_later_file_overrides_key_by_key_under_either_root() {
    let first =
        "fusebox.circuitbreaker.instances.a: {slidingWindowSize: 5, minimumNumberOfCalls: 2}";
    let second = "resilience4j.circuitbreaker.instances.a.sliding-window-size: 9";
    let rate = rate(&clean(&yaml(first).text("later.yml", second)), "a");
    assert_eq!((rate.window, rate.minimum_calls), (Window::Calls(9), 2));
}

#[test]
fn every_bad_value_is_reported_in_one_run() {
    let found = findings(&yaml(
        "resilience4j.circuitbreaker.instances.a:
           slidingWindowSize: 0
           failureRateThreshold: 150
           waitDurationInOpenState: soon
           slidingWindowType: ROLLING",
    ));
    let path = "error: `resilience4j.circuitbreaker.instances.a";
    let expected = [
        format!("app.yml:2: {path}.slidingWindowSize` must be a whole number from 1 to 10000000"),
        format!("app.yml:3: {path}.failureRateThreshold` must be a number from 1 to 100"),
        format!(
            "app.yml:4: {path}.waitDurationInOpenState` must be a duration that is not negative, such as `500ms`, `5s` or `PT1M`"
        ),
        format!("app.yml:5: {path}.slidingWindowType` must be one of COUNT_BASED, TIME_BASED"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn an_unknown_key_is_an_error_only_under_fusebox() {
    for (root, level) in [("resilience4j", "warning"), ("fusebox", "error")] {
        let loader = yaml(&format!(
            "server.port: 80\n{root}.circuitbreaker.configs.default.slidingWindow: 5"
        ));
        assert_finding(
            &loader,
            &["app.yml:2", level, "did you mean `slidingWindowSize`?"],
        );
    }
}

#[test]
fn a_base_config_must_exist_and_end() {
    let unknown = "resilience4j.circuitbreaker.instances.a.baseConfig: nope";
    assert_finding(&yaml(unknown), &["error", "`nope`, which is not declared"]);
    let circular = "resilience4j.circuitbreaker.configs.a.baseConfig: a";
    assert_finding(&yaml(circular), &["error", "circular"]);
}

#[test]
fn a_config_starts_from_the_built_in_values_and_a_namesakes_base_is_not_followed() {
    let loader = yaml(
        "resilience4j.circuitbreaker:
           configs:
             default: {slidingWindowSize: 1, eventConsumerBufferSize: 7}
             bare: {}
             a: {baseConfig: default}
           instances: {a: {}, b: {baseConfig: bare}}",
    );
    assert_finding(
        &loader,
        &[
            "app.yml:5: warning",
            "the instance `a` does not follow this `baseConfig`",
        ],
    );
    let config = loader.load().unwrap();
    for name in ["a", "b"] {
        assert_eq!(
            (
                rate(&config, name).window,
                config.breakers[name].events.buffer
            ),
            (Window::Calls(100), 7)
        );
    }
}

#[test]
fn an_instances_list_replaces_its_bases_and_check_shows_its_location() {
    let report = json(&yaml(
        "resilience4j.circuitbreaker:
           configs.default.ignoreExceptions: [APP:A]
           instances.a.ignoreExceptions: [APP:B]",
    ));
    let expected = serde_json::json!({"value": ["APP:B"], "from": "app.yml:3"});
    assert_eq!(
        report["circuitbreaker"]["instances"]["a"]["ignoreExceptions"],
        expected
    );
}
