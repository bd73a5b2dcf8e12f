use fusebox::PatternKind;
use fusebox::component::HealthIndicator;
use fusebox_config::{InfluxDb, Level};

use crate::support::{clean, yaml};

#[test]
fn health_events_and_tags_reach_the_registry() {
    let config = clean(&yaml(
        "resilience4j.circuitbreaker:
  tags: {app.team: checkout}
  configs.default.registerHealthIndicator: true
  instances: {a: {subscribeForEvents: true}, b: {allowHealthIndicatorToFail: true}}
fusebox.metrics.tags: {application: shop, app.team: all}
",
    ));
    let [a, b] = ["a", "b"].map(|name| &config.breakers[name]);
    assert_eq!((a.health, a.events.routine), (HealthIndicator::Shown, true));
    assert_eq!(
        (b.health, b.events.routine),
        (HealthIndicator::MayFail, false)
    );
    let registry = config.registry().unwrap();
    let team = |pattern| registry.tags(Some(pattern))["app.team"].clone();
    assert_eq!(
        [team(PatternKind::Breaker), team(PatternKind::Retry)],
        ["checkout", "all"]
    );
}

#[test]
fn secrets_are_read_and_never_shown() {
    let loader = yaml(
        "fusebox:
  routes.a.upstream: http://app
  admin: {listen: '0.0.0.0:8099', token: s3cret}
  metrics:
    influxdb: {url: 'https://s3cret@influx', database: d, username: u, password: s3cret}
    applicationInsights.connectionString: InstrumentationKey=s3cret
",
    );
    let config = clean(&loader);
    let report = loader.check();
    assert!(
        matches!(&config.server.influxdb, Some(InfluxDb::V1 { login: Some((_, password)), .. }) if password.0 == "s3cret")
    );
    assert!(!format!("{report}{}{config:?}", report.to_json()).contains("s3cret"));
}

#[test]
fn what_cannot_work_is_explained() {
    for (text, level, expected) in [
        (
            "admin: {listen: '0.0.0.0:1', token: ' '}",
            Level::Error,
            "needs a token",
        ),
        ("admin.token: two words", Level::Error, "no spaces"),
        (
            "metrics.influxdb: {url: 'influx:8086', database: d}",
            Level::Error,
            "needs a `url`",
        ),
        (
            "metrics.influxdb: {url: 'http://influx', org: o, bucket: b}",
            Level::Error,
            "`org`, `bucket` and `token`",
        ),
        (
            "metrics.tags.name: x",
            Level::Warning,
            "such a label already",
        ),
    ] {
        let report = yaml(&format!("fusebox.{text}")).check();
        let [found] = report.diagnostics() else {
            panic!("{text}: {:?}", report.diagnostics())
        };
        assert!(
            found.level == level && found.message.contains(expected),
            "{found}"
        );
    }
}
