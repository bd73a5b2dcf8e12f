use std::time::Duration;

use fusebox::breaker::{Rate, RuleSettings};
use fusebox_config::{Config, Diagnostic, Loader};

/// A file in its plainest form, which tests spell in other ways and override.
pub(crate) const NESTED: &str = "\
resilience4j:
  circuitbreaker:
    instances:
      backendA:
        slidingWindowType: TIME_BASED
        slidingWindowSize: 30
        automaticTransitionFromOpenToHalfOpenEnabled: true
        recordExceptions:
          - HTTP:500
          - HTTP:503
";

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn yaml(text: &str) -> Loader {
    file("app.yml", text)
}

pub(crate) fn properties(text: &str) -> Loader {
    file("app.properties", text)
}

pub(crate) fn file(name: &str, text: &str) -> Loader {
    Loader::new().text(name, text).environment::<&str, &str>([])
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// What `fusebox check --json` prints.
pub(crate) fn json(loader: &Loader) -> serde_json::Value {
    serde_json::from_str(&loader.check().to_json()).unwrap()
}

/// Loads text that must have no findings at all.
#[track_caller]
pub(crate) fn clean(loader: &Loader) -> Config {
    let config = loader.load().unwrap();
    assert!(
        config.diagnostics.is_empty(),
        "{:#?}",
        lines(&config.diagnostics)
    );
    config
}

/// The first line of each finding, whether it loads or not.
pub(crate) fn findings(loader: &Loader) -> Vec<String> {
    lines(loader.check().diagnostics())
}

fn lines(diagnostics: &[Diagnostic]) -> Vec<String> {
    diagnostics
        .iter()
        .map(|finding| finding.to_string().lines().next().unwrap().into())
        .collect()
}

/// Checks that there is exactly one finding, and that it holds every one of `parts`.
#[track_caller]
pub(crate) fn assert_finding(loader: &Loader, parts: &[&str]) {
    let found = findings(loader);
    let matches = found.len() == 1 && parts.iter().all(|part| found[0].contains(part));
    assert!(
        matches,
        "expected one finding with {parts:?}, but got {found:#?}"
    );
}

#[track_caller]
pub(crate) fn rate(config: &Config, breaker: &str) -> Rate {
    let RuleSettings::Rate(rate) = config.breakers[breaker].rule else {
        panic!("another rule")
    };
    rate
}

/// The route `home`, with these further keys.
pub(crate) fn route(keys: &str) -> Loader {
    yaml(&format!(
        "fusebox.routes.home: {{upstream: 'http://app', {keys}}}"
    ))
}

/// The consumer `home`, with these further keys.
pub(crate) fn consumer(keys: &str) -> Loader {
    yaml(&format!(
        "fusebox.consumers.home: {{source: {{type: nats, url: 'nats://broker', stream: S, consumer: c}}, \
         deliverTo: 'http://app', deadLetter: dead, {keys}}}"
    ))
}
