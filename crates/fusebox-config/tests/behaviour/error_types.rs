use fusebox::{ErrorType, Outcome};
use fusebox_config::Loader;

use crate::support::{assert_finding, clean, findings, yaml};

const RAISED: [&str; 6] = [
    "HTTP:CONNECTIVITY",
    "FUSEBOX:TIMEOUT",
    "HTTP:404",
    "HTTP:500",
    "HTTP:503",
    "APP:OUT_OF_STOCK",
];

fn breaker(keys: &str) -> Loader {
    yaml(&format!(
        "resilience4j.circuitbreaker.instances.a: {{{keys}}}"
    ))
}

/// One letter for each of [`RAISED`]: `x` if it is a failure.
fn failures(loader: &Loader) -> String {
    let errors = &clean(loader).breakers["a"].errors;
    RAISED
        .iter()
        .map(|name| {
            if errors.is_failure(&Outcome::from(name.parse::<ErrorType>().unwrap())) {
                'x'
            } else {
                '.'
            }
        })
        .collect()
}

#[test]
fn well_known_classes_stand_for_error_types() {
    for (class, expected) in [
        ("java.lang.Exception", "xxxxxx"),
        ("java.io.IOException", "xx...."),
        ("IOException", "xx...."),
        ("java.net.ConnectException", "x....."),
        ("java.util.concurrent.TimeoutException", ".x...."),
        (
            "org.springframework.web.client.HttpServerErrorException",
            "...xx.",
        ),
        (
            "org.springframework.web.client.HttpServerErrorException$ServiceUnavailable",
            "....x.",
        ),
        (
            "org.springframework.web.reactive.function.client.WebClientResponseException",
            "..xxx.",
        ),
        ("feign.FeignException.NotFound", "..x..."),
        ("feign.FeignException$FeignServerException", "...xx."),
        ("feign.RetryableException", "xx...."),
    ] {
        assert_eq!(
            failures(&breaker(&format!("recordExceptions: '{class}'"))),
            expected,
            "{class}"
        );
    }
    assert_eq!(
        failures(&breaker("ignoreExceptions: java.io.IOException")),
        "...xxx"
    );
    assert_eq!(
        failures(&breaker(
            "onErrorTypes: 'HTTP:SERVICE_UNAVAILABLE, APP:OUT_OF_STOCK'"
        )),
        "....xx"
    );
}

#[test]
fn a_teams_own_class_needs_a_mapping_even_if_its_name_is_well_known() {
    let own = breaker("recordExceptions: com.shop.TimeoutException");
    assert_finding(
        &own,
        &["warning", r#"`"[com.shop.TimeoutException]": HTTP:503`"#],
    );
    assert!(
        !own.load().unwrap().breakers["a"]
            .errors
            .is_failure(&Outcome::of_status(500))
    );
    for key in [
        r#""[com.shop.TimeoutException]""#,
        "com.shop.TimeoutException",
    ] {
        let mapped = own.clone().text(
            "b.yml",
            format!("fusebox.errorTypes:\n  {key}: APP:OUT_OF_STOCK, HTTP:503"),
        );
        assert_eq!(failures(&mapped), "....xx");
    }
    assert_finding(
        &breaker("recordExceptions: 'HTTP:'"),
        &["error", "`NAMESPACE:NAME`"],
    );
}

#[test]
fn a_routes_breaker_that_could_never_trip_is_an_error_with_the_mapping_to_add() {
    let on_a_route = |keys| breaker(keys).text("b.yml", "fusebox.routes.a.upstream: http://app");
    let found = findings(&on_a_route("recordExceptions: com.shop.Down"));
    assert!(
        found[1].starts_with("app.yml:1: error: the breaker `a` could never trip"),
        "{found:?}"
    );
    assert!(found[1].contains(r#"add `"[com.shop.Down]": HTTP:5XX`"#));
    assert_finding(
        &on_a_route("ignoreExceptions: java.lang.Exception"),
        &["error", "could never trip"],
    );
    assert!(
        on_a_route("recordExceptions: [com.shop.Down, java.io.IOException]")
            .load()
            .is_ok()
    );
}

#[test]
fn a_predicate_gets_a_warning_unless_rust_code_stands_in_for_it() {
    let is_404_or_503 = |error: &ErrorType| [404, 503].map(ErrorType::http).contains(error);
    for (keys, expected) in [
        ("recordFailurePredicate: com.shop.P", "..x.x."),
        (
            "recordFailurePredicate: com.shop.P, recordExceptions: HTTP:500, ignoreExceptions: HTTP:503",
            "..xx..",
        ),
        ("ignoreExceptionPredicate: com.shop.P", "xx.x.x"),
        ("recordResultPredicate: com.shop.P", "xxxxxx"),
    ] {
        assert_finding(&breaker(keys), &["warning", "Predicate` is not applied"]);
        assert_eq!(
            failures(&breaker(keys).predicate("com.shop.P", is_404_or_503)),
            expected,
            "{keys}"
        );
    }
    let inherited =
        "resilience4j.circuitbreaker.configs.default.recordFailurePredicate: com.shop.P";
    assert_eq!(
        failures(&breaker("recordExceptions: HTTP:500").text("b.yml", inherited)),
        "...x.."
    );
}
