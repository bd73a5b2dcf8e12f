use fusebox_config::Loader;

use crate::support::{assert_finding, clean, json, yaml};

fn attempts(value: &str) -> Loader {
    let others =
        "app: {max-tries: 5, alias: '${app.maxTries}', loop: '${app.loop}', unread: '${NOT_SET}'}";
    yaml(&format!(
        "resilience4j.retry.instances.my-Api.maxAttempts: '{value}'\n{others}"
    ))
}

#[test]
fn a_placeholder_comes_from_the_environment_then_from_a_key_then_from_its_default() {
    for (value, expected) in [
        ("${TRIES}", 4),
        ("${TRIES:9}", 4),
        ("${UNSET:9}", 9),
        ("${UNSET:${TRIES:9}}", 4),
        ("${app.alias}", 5),
        ("${app.other-tries}", 6),
        ("1${TRIES}", 14),
        ("${UNSET:}", 3),
    ] {
        let loader = attempts(value).environment([("TRIES", "4"), ("APP_OTHERTRIES", "6")]);
        assert_eq!(
            clean(&loader).retries["my-Api"].max_attempts,
            expected,
            "{value}"
        );
    }
}

#[test]
fn one_that_cannot_be_resolved_is_an_error() {
    assert_finding(
        &attempts("${UNSET}"),
        &["app.yml:1: error", "nothing sets `${UNSET}`"],
    );
    assert_finding(&attempts("${app.loop}"), &["error", "refer to themselves"]);
    assert_finding(&attempts("${UNSET"), &["error", "closing `}`"]);
}

#[test]
fn a_backslash_keeps_one_as_text() {
    let config = clean(&yaml(
        r"fusebox.routes.a: {upstream: 'http://app', fallback.body: 'costs \${price}'}",
    ));
    assert_eq!(
        config.routes[0]
            .fallback
            .clone()
            .unwrap()
            .fixed
            .unwrap()
            .body,
        b"costs ${price}"[..]
    );
}

#[test]
fn the_environment_overrides_the_files_and_an_option_overrides_that() {
    for name in [
        "RESILIENCE4J_RETRY_INSTANCES_MYAPI_MAXATTEMPTS",
        "RESILIENCE4J_RETRY_INSTANCES_MY_API_MAX_ATTEMPTS",
    ] {
        let loader = attempts("2").environment([(name, "8")]);
        let instances = &json(&loader)["retry"]["instances"];
        assert_eq!(
            instances["my-Api"]["maxAttempts"],
            serde_json::json!({"value": 8, "from": format!("${name}")})
        );
        assert_eq!(instances.as_object().unwrap().len(), 1);
        let set = loader.set(
            "--tries",
            "resilience4j.retry.instances.my-Api.maxAttempts",
            "9",
        );
        assert_eq!(clean(&set).retries["my-Api"].max_attempts, 9);
    }
}

#[test]
fn variables_can_declare_and_those_that_name_no_key_are_left_alone() {
    let config = clean(&attempts("2").environment([
        (
            "RESILIENCE4J_THREAD_POOL_BULKHEAD_INSTANCES_NEW_QUEUECAPACITY",
            "7",
        ),
        ("FUSEBOX_ADMIN_LISTEN", "127.0.0.1:1"),
        ("FUSEBOX_PORT", "tcp://192.0.2.1:80"),
        ("RESILIENCE4J_DEFAULT_RATE_LIMIT", "10"),
    ]));
    assert_eq!(
        (
            config.thread_pools["new"].queue,
            config.server.admin_listen.port()
        ),
        (7, 1)
    );
    let mistyped = attempts("2").environment([("RESILIENCE4J_RETRY_INSTANCES_A_MAXATTEMPT", "7")]);
    assert_finding(
        &mistyped,
        &[
            "$RESILIENCE4J_RETRY_INSTANCES_A_MAXATTEMPT: warning",
            "names no key",
        ],
    );
}
