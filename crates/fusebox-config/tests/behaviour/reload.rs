//! Applying a configuration to a registry that is in use.

use fusebox::breaker::State;
use fusebox::{
    Breaker, Bulkhead, Keyed, ManualClock, Outcome, RateLimiter, Registry, Retry, ThreadPool,
    TimeLimiter,
};

use crate::support::{clean, secs, yaml};

#[test]
fn a_threshold_edited_while_open_applies_once_the_old_timer_has_run() {
    let load = |keys| {
        let probes = "permittedNumberOfCallsInHalfOpenState: 3, waitDurationInOpenState: 10s";
        clean(&yaml(&format!(
            "resilience4j.circuitbreaker.instances: {{a: {{{probes}, {keys}}}}}"
        )))
    };
    let clock = ManualClock::new();
    let registry = Registry::with_clock(&clock);
    let old = load("failureRateThreshold: 50");
    old.apply(&registry).unwrap();
    let breaker: Breaker = registry.get("a").unwrap();
    breaker.transition_to(State::Open);
    let opened = breaker.status();
    clock.advance(secs(4));
    load("failureRateThreshold: 30")
        .replace(&old, &registry)
        .unwrap();
    assert_eq!(breaker.status(), opened);

    clock.advance(secs(7));
    for outcome in [Outcome::Success, Outcome::Success, Outcome::Failure] {
        breaker.try_acquire().unwrap().record(outcome);
    }
    assert_eq!(breaker.state(), State::Open);
    load("initialState: DISABLED").apply(&registry).unwrap();
    assert_eq!(breaker.state(), State::Disabled);
    clean(&yaml("resilience4j.retry.instances.b:"))
        .replace(&old, &registry)
        .unwrap();
    assert!(registry.get::<Breaker>("a").is_err());
}

#[test]
fn replacing_removes_the_policies_of_every_pattern_that_only_the_old_file_has() {
    let load = |name: &str| {
        clean(&yaml(&format!(
            "fusebox:
  circuitbreaker.instances: {{{name}: {{}}, {name}-keyed: {{keyBy: clientAddress}}}}
  ratelimiter.configs.default.limitRefreshPeriod: 1s
  ratelimiter.instances: {{{name}: {{}}, {name}-keyed: {{keyBy: clientAddress}}}}
  retry.instances.{name}:
  bulkhead.instances.{name}:
  threadpoolbulkhead.instances.{name}:
  timelimiter.instances.{name}:"
        )))
    };
    let old = load("old");
    let registry = old.registry().unwrap();
    let present = |name: &str| {
        let keyed = format!("{name}-keyed");
        [
            registry.get::<Breaker>(name).is_ok(),
            registry.get::<Keyed<Breaker>>(&keyed).is_ok(),
            registry.get::<RateLimiter>(name).is_ok(),
            registry.get::<Keyed<RateLimiter>>(&keyed).is_ok(),
            registry.get::<Retry>(name).is_ok(),
            registry.get::<Bulkhead>(name).is_ok(),
            registry.get::<ThreadPool>(name).is_ok(),
            registry.get::<TimeLimiter>(name).is_ok(),
        ]
    };
    old.replace(&old, &registry).unwrap();
    assert_eq!(present("old"), [true; 8]);
    load("new").replace(&old, &registry).unwrap();
    assert_eq!(present("old"), [false; 8]);
    assert_eq!(present("new"), [true; 8]);
}
