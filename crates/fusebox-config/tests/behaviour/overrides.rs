//! Which source wins: profiles, later files and the environment.

use fusebox::ErrorType;
use fusebox_config::Loader;

use crate::support::{NESTED, assert_finding, clean, properties, yaml};

const PROFILES: &str = "\
resilience4j.retry.instances.a.maxAttempts: 1
---
spring.config.activate.on-profile: dev, test
resilience4j.retry.instances.a.maxAttempts: 2
---
spring:
  profiles: legacy
resilience4j.retry.instances.a.maxAttempts: 3
---
spring.config.activate.on-profile: 'prod & !(eu | uk)'
resilience4j.retry.instances.a.maxAttempts: 4
";

#[test]
fn profiles_choose_the_documents() {
    let attempts = |loader: Loader| clean(&loader).retries["a"].max_attempts;
    let as_properties = PROFILES
        .replace("---", "#---")
        .replace("spring:\n  ", "spring.")
        .replace('\'', "");
    for loader in [yaml(PROFILES), properties(&as_properties)] {
        for (profiles, expected) in [
            (&[][..], 1),
            (&["test"], 2),
            (&["legacy"], 3),
            (&["prod"], 4),
            (&["prod", "uk"], 1),
        ] {
            assert_eq!(
                attempts(
                    profiles
                        .iter()
                        .copied()
                        .fold(loader.clone(), Loader::profile)
                ),
                expected
            );
        }
    }
    let chosen = yaml(PROFILES).text(
        "more.yml",
        "spring.profiles: {active: '${STAGE:local}', group.local: [dev]}",
    );
    assert_eq!(attempts(chosen.clone()), 2);
    assert_eq!(
        attempts(
            chosen
                .clone()
                .environment([("SPRING_PROFILES_ACTIVE", "prod")])
        ),
        4
    );
    assert_eq!(attempts(chosen.profile("legacy")), 3);
    assert_finding(
        &yaml(PROFILES).profile("prdo"),
        &["warning: no document is for the profile `prdo`"],
    );
}

#[test]
fn a_later_files_list_replaces_an_earlier_ones() {
    let later = "resilience4j.circuitbreaker.instances.backendA.recordExceptions[0]=HTTP:429";
    assert_eq!(
        clean(&yaml(NESTED).text("b.properties", later)).breakers["backendA"]
            .errors
            .record,
        [ErrorType::http(429)]
    );
}

#[test]
fn a_profile_may_have_a_file_a_group_or_a_placeholder() {
    let attempts = |loader: Loader| clean(&loader).retries["a"].max_attempts;
    let own_file = yaml(PROFILES).text(
        "application-eu.yml",
        "fusebox.retry.instances.a.maxAttempts: 9",
    );
    assert_eq!(attempts(own_file.clone().profile("eu")), 9);
    assert_finding(
        &own_file.profile("dev"),
        &["application-eu.yml:1: warning", "`eu` is not active"],
    );

    let groups = yaml(PROFILES).text("b.yml", "spring.profiles.group: {a: [b], b: [a, legacy]}");
    assert_eq!(attempts(groups.profile("a")), 3);

    let indirect = yaml(PROFILES).text("b.yml", "spring.profiles.active: ${app.stage}");
    assert_finding(
        &indirect,
        &["b.yml:1: warning: `spring.profiles.active` is not applied"],
    );
    assert_eq!(attempts(indirect.text("c.yml", "app.stage: prod")), 4);
}

#[test]
fn the_environment_overrides_in_each_of_springs_ways() {
    let config = clean(
        &yaml("fusebox.retry.instances.backendA.maxAttempts: 1").environment([
            (
                "HYSTRIX_COMMAND_B_EXECUTION_ISOLATION_THREAD_TIMEOUTINMILLISECONDS",
                "3000",
            ),
            ("resilience4j.retry.instances.backendA.maxAttempts", "2"),
            (
                "SPRING_APPLICATION_JSON",
                r#"{"resilience4j.retry.instances": {"c": {"maxAttempts": 4}}}"#,
            ),
            ("RESILIENCE4J_RETRY_INSTANCES_C_MAXATTEMPTS", "5"),
        ]),
    );
    assert_eq!(config.time_limiters["b"].limit.as_secs(), 3);
    assert_eq!(
        (
            config.retries["backendA"].max_attempts,
            config.retries["c"].max_attempts
        ),
        (2, 4)
    );
}
