//! Each mistake gets one finding, on its line, that says what was meant.

use crate::support::{assert_finding, clean, findings, json, properties, yaml};

#[test]
fn keys_in_the_wrong_place() {
    for (text, advice) in [
        (
            "resilience4j.retry.instances.a:\n  maxAttempt: 3",
            "did you mean `maxAttempts`?",
        ),
        (
            "resilience4j.circuitbreaker:\n  backendA:\n    slidingWindowSize: 5",
            "write `resilience4j.circuitbreaker.instances.backendA`",
        ),
        (
            "resilience4j.circuitbreaker:\n  slidingWindowSize: 5",
            "or `resilience4j.circuitbreaker.configs.default.slidingWindowSize`",
        ),
        (
            "resilience4j.retry.instances.a:\n  wait-duration.seconds: 2",
            "is not applied: write it as `2s`",
        ),
        (
            "resilience4j.retry.instances.a:\n  waitDuration: {minutes: 1, seconds: 30}",
            "write it as `1m30s`",
        ),
        (
            "resilience4j.retry.instances:\n  maxAttempts: 3\n  a:",
            "write `resilience4j.retry.instances.NAME.maxAttempts`",
        ),
        (
            "resilience4j.circuitbreaker:\n  timelimiter:\n    instances.a:",
            "belongs at `resilience4j.timelimiter`",
        ),
        (
            "resilience4j.retry.configs:\n  instances:\n    a: {maxAttempts: 3}",
            "belongs at `resilience4j.retry.instances`",
        ),
        (
            "resilience4j:\n  resilience4j:\n    retry: {}\n  retry: {}",
            "in the path twice",
        ),
        (
            "resilience4j.bulkhead.instances.a:\n  queueCapacity: 3",
            "a key only of `threadpoolbulkhead`",
        ),
        (
            "resilience4j.retry.instances:\n  eu.api.maxAttempts: 3",
            r#"as in `"[eu.api]"`"#,
        ),
        (
            "resilience4j.retry: {}\nretry:\n  instances.a:",
            "belongs at `resilience4j.retry`",
        ),
        (
            "resilience4j.retry: {}\nresilence4j.retry.instances.a:",
            "did you mean `resilience4j`?",
        ),
        (
            "spring:\n  resilience4j.retry.instances.a:\nresilience4j.retry: {}",
            "belongs at the top level",
        ),
    ] {
        assert_finding(&yaml(text), &["app.yml:2: warning", advice]);
    }
    let route = "fusebox.routes.a:\n  maxAttempts: 3\n  upstream: http://app";
    assert_finding(
        &yaml(route),
        &[
            "app.yml:2: error",
            "belongs at `fusebox.routes.a.retry.maxAttempts`",
        ],
    );
}

#[test]
fn duplicate_keys() {
    let retry = "resilience4j.retry.instances.a";
    assert_finding(
        &yaml(&format!("{retry}:\n  maxAttempts: 3\n  maxAttempts: 4")),
        &["app.yml:3: error: duplicate key"],
    );
    assert_finding(
        &yaml(&format!("{retry}: {{}}\n{retry}: {{}}")),
        &["app.yml:2: error: duplicate key"],
    );
    clean(&yaml(&format!("theirs: 1\ntheirs: 2\n{retry}:")));
    clean(&properties(&format!(
        "{retry}.maxAttempts=3\n{retry}.max-attempts=3"
    )));
    for (second, winner, verdict) in [
        ("4", 4, "this one wins"),
        ("four", 3, "this value is not valid"),
    ] {
        let loader = properties(&format!(
            "{retry}.maxAttempts=3\n{retry}.max-attempts={second}"
        ));
        assert_finding(
            &loader,
            &[
                "app.properties:2: warning: duplicate key",
                "app.properties:1",
                verdict,
            ],
        );
        assert_eq!(loader.load().unwrap().retries["a"].max_attempts, winner);
    }
}

#[test]
fn settings_that_defeat_themselves() {
    let slow = "resilience4j.timelimiter.instances.a:\nresilience4j.circuitbreaker.instances.a.slowCallDurationThreshold: 2s";
    for (text, advice) in [
        (
            "resilience4j.retry.instances.a:\n  exponentialBackoffMultiplier: 2",
            "no effect, since `enableExponentialBackoff`",
        ),
        (
            "resilience4j.retry.configs.unused:\n  randomizedWaitFactor: 0.2",
            "no effect, since `enableRandomizedWait`",
        ),
        (slow, "the time limiter ends it after 1s"),
        (
            "resilience4j.ratelimiter.instances:\n  a: {limitForPeriod: 5}",
            "the default of 500ns",
        ),
        (
            "resilience4j.circuitbreaker.instances.a:\n  waitDurationInOpenState: 5",
            "write `5s` for seconds",
        ),
        (
            "resilience4j.timelimiter.instances.a:\n  timeoutDuration: 5",
            "write `5s` for seconds",
        ),
    ] {
        assert_finding(&yaml(text), &["app.yml:2: warning", advice]);
    }
    assert_finding(
        &yaml("server.port: 80"),
        &["app.yml: warning: there is nothing for Fusebox in this file"],
    );
}

#[test]
fn what_is_meant_raises_no_alarm() {
    clean(&yaml(
        "resilience4j:
           retry:
             configs.default: {waitDuration: 10, enableExponentialBackoff: true, exponentialBackoffMultiplier: 2}
             instances.flat: {enableExponentialBackoff: false}
           ratelimiter.configs.default.registerHealthIndicator: true
           timelimiter.instances.a:
           circuitbreaker.instances.a: {waitDurationInOpenState: 5ms}
retry: {enabled: true}",
    ));
}

#[test]
fn keys_for_the_jvm_get_a_note() {
    for key in [
        "circuitbreaker.instances.a.writableStackTraceEnabled",
        "thread-pool-bulkhead.instances.a.contextPropagators",
    ] {
        assert_finding(
            &yaml(&format!("resilience4j.{key}: x")),
            &["note", "only makes sense on the JVM"],
        );
    }
}

#[test]
fn a_diagnostic_shows_its_source_line() {
    let error = yaml("fusebox:\n  retry.instances.a:\n    max-attempts: 0  # never\n")
        .load()
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "app.yml:3: error: `fusebox.retry.instances.a.maxAttempts` must be a whole number from 1 to 2147483647\n    3 |     max-attempts: 0"
    );
}

#[test]
fn a_wrong_indent_that_is_not_yaml_names_its_line() {
    let loader = yaml(
        "resilience4j:\n  retry:\n    instances:\n      a:\n        maxAttempts: 3\n         waitDuration: 1s\n",
    );
    assert_finding(
        &loader,
        &["app.yml:6: error: invalid YAML: mapping values are not allowed"],
    );
    assert_finding(
        &yaml("a:\n\tb: 1"),
        &["app.yml:2: error: invalid YAML", "tab"],
    );
}

#[test]
fn the_json_has_the_same_shape_whatever_is_wrong() {
    let loader = yaml(
        "resilience4j.circuitbreaker.instances.a:\n  waitDurationInOpenState: 5s\n  slidingWindowSize: 0\n  x: 1",
    );
    let report = json(&loader);
    let instance = &report["circuitbreaker"]["instances"]["a"];
    assert_eq!(
        instance["waitDurationInOpenState"],
        serde_json::json!({"value": 5000, "from": "app.yml:2"})
    );
    assert_eq!(
        instance["failureRateThreshold"],
        serde_json::json!({"value": 50, "from": "default"})
    );
    for module in [
        "retry",
        "ratelimiter",
        "bulkhead",
        "threadpoolbulkhead",
        "timelimiter",
    ] {
        assert_eq!(
            report[module],
            serde_json::json!({"configs": {}, "instances": {}})
        );
    }
    let place = |index: usize| {
        ["level", "file", "line"].map(|field| report["diagnostics"][index][field].to_string())
    };
    assert_eq!(
        [place(0), place(1)],
        [
            [r#""error""#, r#""app.yml""#, "3"],
            [r#""warning""#, r#""app.yml""#, "4"]
        ]
    );
    assert_eq!(findings(&loader).len(), 2);
}

#[test]
fn names_stay_text_in_a_terminal() {
    let report = yaml("resilience4j.retry.instances: {\"a\\e[2J\\n\": {oops: 1}}").check();
    let printed = format!("{report}{}", report.diagnostics()[0]);
    assert!(
        printed.contains("a\\u{1b}") && !printed.contains('\u{1b}'),
        "{printed}"
    );
}

#[test]
fn two_spellings_of_a_list_are_not_spliced() {
    for first in ["['HTTP:500', 'HTTP:502']", "HTTP:500, HTTP:502"] {
        let second = first
            .replace("500", "503")
            .replace(", 'HTTP:502'", "")
            .replace(", HTTP:502", "");
        let loader = yaml(&format!(
            "resilience4j.retry.instances.a:\n  retryExceptions: {first}\n  retry-exceptions: {second}"
        ));
        assert_finding(&loader, &["app.yml:3: warning: duplicate key", "app.yml:2"]);
        assert_eq!(
            loader.load().unwrap().retries["a"].errors.record,
            [fusebox::ErrorType::http(503)]
        );
    }
}

#[test]
fn slips_of_syntax_are_named() {
    let quoted = crate::support::properties("fusebox.retry.instances.a.maxAttempts=\"3\"");
    assert_finding(
        &quoted,
        &["error", "the quotes are read as part of the value"],
    );
    assert_finding(
        &yaml("```yaml\nfusebox: {}\n```"),
        &["error", "Markdown code fence"],
    );
    let case = yaml("fusebox.retry: {configs.shared: {}, instances.a.baseConfig: Shared}");
    assert_finding(&case, &["error", "names `Shared`", "there is `shared`"]);
    assert_finding(
        &yaml("fusebox: {workers:2}"),
        &["error", "a colon and a space"],
    );
    assert_finding(
        &yaml("fusebox.retry.instances:\n  {{ name }}: {}"),
        &["app.yml:2: error: a name"],
    );
}
