use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{assert_finding, clean, file, findings, properties, yaml};

#[test]
fn a_file_above_16_mb_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge.yml");
    std::fs::File::create(&path)
        .unwrap()
        .set_len(16 * 1024 * 1024 + 1)
        .unwrap();
    assert_finding(&yaml("").file(path), &["huge.yml: error", "limit of 16 MB"]);
}

#[test]
fn deep_nesting_is_refused() {
    let brackets = "[".repeat(100_000);
    for loader in [
        yaml(&format!("a: {brackets}")),
        yaml(&"- ".repeat(100_000)),
        file("a.json", &brackets),
    ] {
        assert_finding(&loader, &[":1: error"]);
    }
    let through_aliases = (1..100).fold("a0: &a0 x\n".to_owned(), |text, n| {
        text + &format!("a{n}: &a{n} [*a{}]\n", n - 1)
    });
    assert_finding(
        &yaml(&through_aliases),
        &["error", "nest more than 64 deep"],
    );
    assert_finding(
        &properties(&format!("fusebox{}=1", ".a".repeat(100_000))),
        &["error", "unknown key `a`"],
    );
}

#[test]
fn an_alias_bomb_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let bomb = "a0: &a0 x\n".to_owned() + &(1..30).map(level).collect::<String>();
    assert_finding(&yaml(&bomb), &["error", "with its aliases expanded"]);
}

#[test]
fn a_placeholder_bomb_is_refused_even_if_it_expands_to_nothing() {
    for seed in ["x", ""] {
        let level = |n: usize| format!("a{n}={}\n", format!("${{a{}}}", n - 1).repeat(9));
        let bomb = format!(
            "a0={seed}\n{}resilience4j.retry.instances.a.maxAttempts=${{a19}}",
            (1..20).map(level).collect::<String>()
        );
        assert_finding(
            &properties(&bomb),
            &["app.properties:21: error", "expand to too much"],
        );
    }
}

#[test]
fn ten_thousand_instances_load_and_a_flood_of_findings_is_cut_short() {
    let instances = |key: &str| {
        let mut text = "resilience4j.retry.instances:\n".to_owned();
        (0..10_000).for_each(|index| writeln!(text, "  a{index}: {{{key}: 2}}").unwrap());
        text
    };
    assert_eq!(
        clean(&yaml(&instances("maxAttempts"))).retries.len(),
        10_000
    );
    let flood = yaml(&(instances("oops") + "fusebox.workers: 0"));
    assert_eq!(findings(&flood).len(), 1002);
    assert!(flood.load().is_err());
}

fn keys() -> impl Strategy<Value = String> {
    let roots = "(resilience4j|fusebox)\\.(circuitbreaker|retry|ratelimiter|bulkhead|thread-pool-bulkhead|timelimiter)\\.(configs|instances)\
                 |fusebox\\.routes|hystrix\\.(command|threadpool)";
    let page = fusebox_config::reference_page();
    let known: Vec<_> = page
        .lines()
        .filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.to_owned()))
        .collect();
    let tail = prop::collection::vec(prop::sample::select(known), 1..3);
    (
        prop::string::string_regex(roots).unwrap(),
        "a|b|default",
        tail,
    )
        .prop_map(|(root, name, tail)| format!("{root}.{name}.{}", tail.join(".")))
}

const VALUES: &str = "-?[0-9]{1,3}|[0-9]{9,22}|0\\.[0-9]{1,9}|[0-9]{1,12}(ns|ms|s|d)|1e308|true|a|b|default|hystrix|sentinel|count|consecutive|DAYS\
                      |http://app|\\$\\{[a-z.:${}]{0,6}|\\PC{0,8}";

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_panics(text in "(resilience4j|fusebox|[-:#&*!\\[\\]{}<>|'\"@$.,=\\\\ \n\r\t0-9a-cé]| @|---|<<: ){0,60}") {
        for name in ["a.yml", "a.properties", "a.json"] {
            let report = file(name, &text).check();
            prop_assert!(serde_json::from_str::<serde_json::Value>(&report.to_json()).is_ok());
        }
    }

    #[test]
    fn no_setting_panics_and_whatever_loads_can_be_applied(settings in prop::collection::vec((keys(), VALUES), 1..6)) {
        let report = properties(&settings.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("\n")).check();
        prop_assert!(!report.to_json().is_empty() && report.to_string().len() < 100_000);
        if let Ok(config) = report.into_config() {
            prop_assert!(config.registry().is_ok());
        }
    }
}
