//! The ways that people write and save one and the same thing.

use std::time::Duration;

use fusebox::ErrorType;
use fusebox::breaker::Window;
use fusebox_config::Loader;

use crate::support::{NESTED, assert_finding, clean, file, millis, properties, rate, secs, yaml};

const FLAT: &str = "\
resilience4j.circuitbreaker.instances.backendA.sliding-window-type=time-based
resilience4j.circuitbreaker.instances.backendA.sliding-window-size : 30  
! A comment.
resilience4j.circuitbreaker.instances[backendA].automatic-transition-from-open-to-half-open-enabled on
resilience4j.circuitbreaker.instances.backendA.record-exceptions=HTTP:500,\\
    HTTP:503
";

#[track_caller]
fn assert_same_as_nested(loader: &Loader) {
    assert_eq!(clean(loader).breakers, clean(&yaml(NESTED)).breakers);
}

#[test]
fn the_nested_form_has_the_right_values() {
    let config = clean(&yaml(NESTED));
    let settings = &config.breakers["backendA"];
    assert_eq!(
        (
            rate(&config, "backendA").window,
            settings.automatic_half_open
        ),
        (Window::Seconds(30), true)
    );
    assert_eq!(settings.errors.record, [500, 503].map(ErrorType::http));
}

#[test]
fn every_spelling_means_the_same() {
    assert_same_as_nested(&properties(FLAT));
    assert_same_as_nested(&yaml(
        "version: @project.version@
resilience4j.circuit-breaker:
  backends.backendA:
    sliding_window_type: timeBased
    SLIDING_WINDOW_SIZE: '30'
    automatic-transition-from-open-to-half-open-enabled: Yes
    record-exceptions[1]: HTTP:503
    record-exceptions[0]: HTTP:500
    minimumNumberOfCalls:
    ignoreExceptions: ~
",
    ));
    assert_same_as_nested(&yaml(
        "shared: &timed {slidingWindowType: TIME_BASED, slidingWindowSize: 5}
eager: &eager {automaticTransitionFromOpenToHalfOpenEnabled: 1, slidingWindowSize: 6}
errors: &errors [HTTP:500, HTTP:503]
fusebox.circuitbreaker.instances:
  backendA:
    <<: [*timed, *eager]
    slidingWindowSize: 30
    recordExceptions: *errors
",
    ));
    assert_same_as_nested(&file(
        "app.json",
        r#"{"resilience4j.circuitbreaker": {"instances": {"backendA": {
             "slidingWindowType": "TIME_BASED", "slidingWindowSize": 30, // seconds
             "automaticTransitionFromOpenToHalfOpenEnabled": true, "recordExceptions": "HTTP:500, HTTP:503"}}}}"#,
    ));
}

#[test]
fn every_way_of_saving_it_means_the_same() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("app.yml", NESTED), ("APP.PROPERTIES", FLAT)] {
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let latin1 = [b"# caf\xe9\n", text.as_bytes()].concat();
        for bytes in [
            text.replace('\n', "\r\n").into(),
            format!("\u{feff}{text}").into(),
            text.trim_end().into(),
            utf16,
            latin1,
        ] {
            let path = folder.path().join(name);
            std::fs::write::<_, Vec<u8>>(&path, bytes).unwrap();
            assert_same_as_nested(&yaml("").file(path));
        }
    }
}

#[test]
fn a_value_or_a_name_that_is_not_utf8_is_refused_and_not_misread() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.yml");
    for bytes in [
        &b"resilience4j.retry.instances.caf\xe9: {}"[..],
        b"fusebox.routes.a: {upstream: 'http://app', fallback.body: caf\xe9}",
    ] {
        std::fs::write(&path, bytes).unwrap();
        assert_finding(&yaml("").file(&path), &["app.yml:1: error", "UTF-8"]);
    }
}

#[test]
fn durations_are_read_as_spring_reads_them_and_a_little_more() {
    let wait = |text| {
        yaml(&format!(
            "resilience4j.retry.instances.a.waitDuration: {text}"
        ))
    };
    for (text, expected) in [
        ("250", millis(250)),
        ("+250", millis(250)),
        ("10_000", secs(10)),
        ("0", secs(0)),
        ("500ns", Duration::from_nanos(500)),
        ("1500us", Duration::from_micros(1500)),
        ("250MS", millis(250)),
        ("5S", secs(5)),
        ("2m", secs(120)),
        ("2M", secs(120)),
        ("1h", secs(3600)),
        ("1d", secs(86_400)),
        ("PT5S", secs(5)),
        ("pt0.5s", millis(500)),
        ("P1DT1M", secs(86_460)),
        ("1.5s", millis(1500)),
        ("1m30s", secs(90)),
        ("5 s", secs(5)),
    ] {
        let waits = fusebox::retry::Waits::Backoff(expected.into());
        assert_eq!(clean(&wait(text)).retries["a"].waits, waits, "{text}");
    }
    for text in [
        "-5s",
        "-1",
        "5x",
        "1.5",
        "P1M",
        "1y",
        "1,500s",
        "1:30",
        "99999999999999999999d",
    ] {
        assert_finding(&wait(text), &["error", "must be a duration"]);
    }
}

#[test]
fn names_keep_their_case_and_a_name_with_dots_is_in_brackets() {
    let config = clean(&yaml(
        r#"resilience4j.retry.instances: {Api: {}, api: {}, "[eu.api]": {}, "Api#get(int)": {}}"#,
    ));
    assert_eq!(
        config.retries.keys().collect::<Vec<_>>(),
        ["Api", "Api#get(int)", "api", "eu.api"]
    );
}

#[test]
fn older_keys_apply_with_a_warning_that_names_todays() {
    for (module, older, today, value) in [
        (
            "circuitbreaker",
            "ringBufferSizeInClosedState",
            "slidingWindowSize",
            "7",
        ),
        (
            "circuitbreaker",
            "ringBufferSizeInHalfOpenState",
            "permittedNumberOfCallsInHalfOpenState",
            "7",
        ),
        (
            "circuitbreaker",
            "waitInterval",
            "waitDurationInOpenState",
            "7000",
        ),
        ("retry", "maxRetryAttempts", "maxAttempts", "7"),
        ("bulkhead", "maxWaitTime", "maxWaitDuration", "7"),
        (
            "ratelimiter",
            "limitRefreshPeriodInMillis",
            "limitRefreshPeriod",
            "1",
        ),
        ("ratelimiter", "timeoutInMillis", "timeoutDuration", "1"),
    ] {
        let instance = format!("resilience4j.{module}.instances.a");
        let period = "resilience4j.ratelimiter.configs.default.limitRefreshPeriod=1s";
        let loader = properties(&format!("{instance}.{older}={value}\n{period}"));
        assert_finding(
            &loader,
            &["app.properties:1: warning", older, &format!("as `{today}`")],
        );
        assert_eq!(
            crate::support::json(&loader)[module]["instances"]["a"][today]["value"].to_string(),
            value
        );
    }
    let both = yaml("resilience4j.retry.instances.a: {maxAttempts: 4, maxRetryAttempts: 9}");
    assert_eq!(both.load().unwrap().retries["a"].max_attempts, 4);
}

#[test]
fn a_properties_file_is_read_as_java_reads_it() {
    let config = clean(&properties(
        "# C:\\users\\x
fusebox.routes.a.upstream=http://app
fusebox.routes.a.fallback.body=\\ud83d\\ude00 \\\\ud83d \\u00e9\\u00e8\\
  #1
#---
spring.config.activate.on-profile=prod
# ---
fusebox.workers=1
#---
# A banner
#---
fusebox.workers=2",
    ));
    assert_eq!(
        config.routes[0]
            .fallback
            .clone()
            .unwrap()
            .fixed
            .unwrap()
            .body,
        "😀 \\ud83d éè#1".as_bytes()
    );
    assert_eq!(config.server.workers, None);
}

#[test]
fn yaml_may_hold_build_tokens_and_bare_brackets() {
    let config = clean(&yaml(
        "tags: [@env@]
version: @project.version@ # it's filled in
fusebox.retry.instances:
  [eu.api]: {maxAttempts: 5, waitDuration: NULL}
fusebox.routes.a:
  upstream: http://app
  fallback.body: |
    contact: @ops or ops@shop.example
",
    ));
    assert_eq!(config.retries["eu.api"].max_attempts, 5);
    assert_eq!(
        config.routes[0]
            .fallback
            .clone()
            .unwrap()
            .fixed
            .unwrap()
            .body,
        b"contact: @ops or ops@shop.example\n"[..]
    );
}
