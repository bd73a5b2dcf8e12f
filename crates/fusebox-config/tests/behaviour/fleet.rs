use fusebox::Pattern;

use crate::support::{assert_finding, clean, yaml};

const ROUTE: &str = "fusebox.routes.a.upstream: http://app\n";

#[test]
fn a_fleet_is_read_and_its_credentials_are_never_shown() {
    let loader = yaml(&format!(
        "{ROUTE}fusebox.fleet: {{redis: 'redis://:s3cret@redis', password: s3cret, namespace: shop, quorum: 3}}
fusebox.routes.a.rateLimiter: all
resilience4j.ratelimiter.configs.default.limitRefreshPeriod: 1s
resilience4j.ratelimiter.instances: {{all: {{shared: true}}, own: {{}}}}"
    ));
    let config = clean(&loader);
    let report = loader.check();
    let fleet = config.server.fleet.as_ref().unwrap();
    assert_eq!(
        (&*fleet.urls[0].0, &*fleet.namespace),
        ("redis://:s3cret@redis", "shop")
    );
    assert_eq!(
        (fleet.quorum.unwrap().get(), fleet.expected_replicas.get()),
        (3, 1)
    );
    let registry = config.registry().unwrap();
    let is_shared = |name| {
        registry
            .get::<fusebox::RateLimiter>(name)
            .unwrap()
            .settings()
            .is_shared
    };
    assert_eq!(["all", "own"].map(is_shared), [true, false]);
    assert!(!format!("{report}{}{config:?}", report.to_json()).contains("s3cret"));
}

#[test]
fn what_cannot_work_is_explained() {
    for (fleet, expected) in [
        ("redis: 'redis://r'", "needs a `namespace`"),
        (
            "redis: 'redis://r', namespace: 'a}b'",
            "needs a `namespace`",
        ),
        ("namespace: shop", "needs `redis`"),
        ("namespace: shop, redis: 'redis:6379'", "needs `redis`"),
        (
            "namespace: shop, redis: ['redis://a', 'redis://b']",
            "several URLs",
        ),
        (
            "namespace: shop, redis: 'redis://a', cluster: true, sentinelMaster: m",
            "not both",
        ),
    ] {
        assert_finding(
            &yaml(&format!("{ROUTE}fusebox.fleet: {{{fleet}}}")),
            &["error", expected],
        );
    }
    let unshared = format!(
        "{ROUTE}resilience4j.ratelimiter.instances.b: {{shared: true, limitRefreshPeriod: 1s}}"
    );
    assert_finding(&yaml(&unshared), &["warning", "whole limit to itself"]);
}
