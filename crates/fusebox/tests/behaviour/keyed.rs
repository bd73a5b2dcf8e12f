use fusebox::breaker::{Consecutive, State};
use fusebox::events::Interest;
use fusebox::keyed::Settings;
use fusebox::{Breaker, Keyed, ManualClock, Pattern, RateLimiter, Registry, breaker};

use crate::support::{DOWN, UP, secs};

fn hosts(max_keys: u32) -> (Keyed<Breaker>, ManualClock) {
    let clock = ManualClock::new();
    let model = Breaker::builder("hosts")
        .rule(Consecutive { failures: 1 })
        .clock(&clock)
        .build()
        .unwrap();
    (
        Keyed::like(&model).max_keys(max_keys).build().unwrap(),
        clock,
    )
}

fn visit(hosts: &Keyed<Breaker>, keys: std::ops::Range<u32>) {
    keys.for_each(|key| assert_eq!(hosts.get(&key.to_string()).call(|| UP), Ok(7)));
}

#[test]
fn a_million_keys_stay_flat_under_the_cap_and_open_breakers_outlast_them() {
    let (hosts, _) = hosts(10_000);
    hosts.get("sick").call(|| DOWN).unwrap_err();
    let full = allocation_counter::measure(|| visit(&hosts, 0..50_000)).bytes_current;
    let grown = allocation_counter::measure(|| visit(&hosts, 50_000..1_000_000)).bytes_current;
    assert!(grown < full / 10, "{full} bytes, and then {grown} more");
    assert_eq!(
        (hosts.metrics().keys, hosts.metrics().evictions),
        (10_000, 990_001)
    );
    assert!(
        hosts
            .get("sick")
            .call(|| UP)
            .unwrap_err()
            .to_string()
            .starts_with(r#"breaker "hosts/sick" is OPEN"#)
    );
}

#[test]
fn a_key_in_use_outlasts_idle_ones() {
    let (hosts, _) = hosts(10);
    let in_flight = hosts.get("slow");
    for round in 0..100 {
        hosts.get("busy").call(|| UP).unwrap();
        visit(&hosts, round * 3..round * 3 + 3);
    }
    in_flight.call(|| UP).unwrap();
    assert_eq!(
        ["busy", "slow"].map(|key| hosts.get(key).metrics().totals.successes),
        [100, 1]
    );
}

#[test]
fn the_cap_holds_when_all_are_open_and_abandoned_ones_are_let_go() {
    let (hosts, clock) = hosts(10);
    (0..100).for_each(|key| drop(hosts.get(&format!("sick{key}")).call(|| DOWN)));
    assert_eq!(hosts.metrics().keys, 10);
    clock.advance(secs(3600));
    visit(&hosts, 0..100);
    assert!(
        hosts
            .all()
            .iter()
            .all(|(_, breaker)| breaker.state() == State::Closed)
    );
}

#[test]
fn a_limiter_that_is_owed_is_not_forgotten_for_new_keys() {
    let model = RateLimiter::builder("tenants")
        .limit(1, secs(60))
        .clock(&ManualClock::new());
    let tenants = Keyed::like(&model.build().unwrap())
        .max_keys(10)
        .build()
        .unwrap();
    tenants.get("greedy").try_acquire(1).unwrap();
    (0..100).for_each(|key| drop(tenants.get(&key.to_string())));
    assert!(tenants.get("greedy").try_acquire(1).is_err());
}

#[test]
fn long_keys_stay_apart_and_take_little_room() {
    let (hosts, _) = hosts(10);
    let [one, other] = ["1", "2"].map(|end| "é".repeat(100_000) + end);
    hosts.get(&one).call(|| DOWN).unwrap_err();
    assert_eq!(
        [&one, &other].map(|key| hosts.get(key).state()),
        [State::Open, State::Closed]
    );
    assert!(hosts.get(&one).name().len() < 256);
}

#[test]
fn it_lives_in_the_registry_with_events_and_reloads() {
    let (hosts, _) = hosts(10);
    let registry = Registry::new();
    let events = registry.subscribe(Interest::Changes);
    registry.insert(hosts.clone()).unwrap();
    visit(&hosts, 0..5);
    hosts.get("sick").call(|| DOWN).unwrap_err();
    assert_eq!(events.try_next().unwrap().name(), "hosts/sick");

    let each = breaker::Settings {
        latency: true,
        ..hosts.settings().each
    };
    registry
        .configure::<Keyed<Breaker>>("hosts", Settings { each, max_keys: 2 })
        .unwrap();
    assert_eq!(hosts.metrics().keys, 2);
    assert!(
        ["sick", "new"]
            .iter()
            .all(|key| hosts.get(key).settings().latency)
    );
}
