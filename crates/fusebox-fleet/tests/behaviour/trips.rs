use std::num::NonZeroU32;
use std::time::Duration;

use fusebox::breaker::{Cause, State};
use fusebox::{Breaker, ManualClock, Pattern, Registry};
use fusebox_fleet::{Fleet, Settings};

use crate::redis::Redis;
use crate::replica::{LONG, Replica, eventually, everyone_syncs};

#[tokio::test]
async fn one_sick_replica_opens_nobody_and_a_quorum_opens_all() {
    let redis = Redis::start();
    let [a, b, c] = Replica::several(&redis, LONG).await;
    let stranger = Replica::with(Settings::new(redis.url(), "other"), LONG, Registry::new()).await;
    a.trip();
    everyone_syncs(&redis).await;
    assert_eq!(
        [&b, &c].map(|replica| replica.breaker.state()),
        [State::Closed; 2]
    );

    b.trip();
    c.becomes(State::Open).await;
    assert_eq!(
        (
            c.breaker.status().cause,
            c.breaker.metrics().totals.failures
        ),
        (Cause::Adopted, 0)
    );
    assert!(matches!(a.breaker.status().cause, Cause::Tripped(_)));
    assert_eq!(stranger.breaker.state(), State::Closed);
    eventually("three are listed", || {
        a.snapshot().summary.starts_with("3 replicas: ")
    })
    .await;
}

#[tokio::test]
async fn the_quorum_is_a_majority_of_the_live_replicas_that_declare_the_breaker() {
    let redis = Redis::start();
    let [a, b, c, mut leaver, dropped] = Replica::several(&redis, LONG).await;
    let mut indifferent = Vec::new();
    for _ in 0..5 {
        indifferent.push(
            Fleet::join(&Registry::new(), Settings::new(redis.url(), "shop"))
                .await
                .unwrap(),
        );
    }
    a.trip();
    b.trip();
    everyone_syncs(&redis).await;
    assert_eq!(c.breaker.state(), State::Closed);
    leaver.fleet.take().unwrap().leave().await;
    drop(dropped);
    c.becomes(State::Open).await;
    assert_eq!(leaver.breaker.state(), State::Closed);
}

#[tokio::test]
async fn a_late_replica_is_open_at_once_until_the_original_deadline_whatever_its_clock_says() {
    let redis = Redis::start();
    let mut settings = Settings::new(redis.url(), "shop");
    settings.quorum = NonZeroU32::new(1);
    let first = Replica::with(settings.clone(), Duration::from_secs(30), Registry::new()).await;
    let left = |replica: &Replica| {
        replica.breaker.status().probe_at.unwrap() - replica.breaker.clock().now()
    };
    first.trip();
    let is_stored = || redis.cli(&["HLEN", "fusebox:v1:{shop}:trips"]) == "1";
    eventually("the trip is stored, and 2 s old", || {
        is_stored() && left(&first) < Duration::from_secs(28)
    })
    .await;
    let left_before = left(&first);

    let clock = ManualClock::new();
    clock.advance(Duration::from_secs(1_000_000));
    let late = Replica::with(
        settings,
        Duration::from_secs(5),
        Registry::with_clock(&clock),
    )
    .await;
    // The late replica learnt the deadline at some time during its start, however long that took.
    let slack = Duration::from_millis(300);
    let expected = left(&first).saturating_sub(slack)..left_before + slack;
    assert!(expected.contains(&left(&late)), "{:?}", left(&late));
}

#[tokio::test]
async fn a_breaker_that_replaces_an_open_one_follows_the_fleet_in_its_turn() {
    let redis = Redis::start();
    let [a, b, mut c] = Replica::several(&redis, LONG).await;
    a.trip();
    b.trip();
    c.becomes(State::Open).await;
    let settings = c
        .registry
        .remove::<Breaker>("inventory")
        .unwrap()
        .settings();
    c.breaker = c.registry.configure("inventory", settings).unwrap();
    c.becomes(State::Open).await;
}

#[tokio::test]
async fn keys_have_a_version_and_expire_and_what_cannot_be_read_is_skipped() {
    let redis = Redis::start();
    for (key, field, value) in [
        ("trips", "inventory", "{\"since\":"),
        ("trips", "x", "7"),
        (
            "trips",
            "y",
            r#"{"since":1,"probeAt":9000000000000.5,"turnEnds":1,"activeAt":9e12}"#,
        ),
        ("orders", "inventory", "soon"),
    ] {
        redis.cli(&["HSET", &format!("fusebox:v1:{{shop}}:{key}"), field, value]);
    }
    redis.cli(&[
        "SET",
        "fusebox:v1:{shop}:closed:inventory",
        "0.5",
        "EX",
        "60",
    ]);
    let [a, b, c] = Replica::several(&redis, LONG).await;
    assert_eq!(a.breaker.state(), State::Closed);
    a.trip();
    b.trip();
    c.becomes(State::Open).await;
    for key in redis.cli(&["KEYS", "*"]).lines() {
        assert!(key.starts_with("fusebox:v1:{shop}:"), "{key}");
        assert_eq!(
            redis.cli(&["PTTL", key]) == "-1",
            key.ends_with(":orders"),
            "{key}"
        );
    }
}

#[tokio::test]
async fn calls_and_refusals_cost_redis_nothing() {
    let redis = Redis::start();
    let [a, b, c] = Replica::several(&redis, LONG).await;
    let scripts = || {
        let stats = redis.cli(&["INFO", "commandstats"]);
        stats
            .split_once("evalsha:calls=")
            .unwrap()
            .1
            .split(',')
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    a.trip();
    b.trip();
    c.becomes(State::Open).await;
    let before = scripts();
    let started = std::time::Instant::now();
    for _ in 0..200 {
        (0..1000).for_each(|_| drop(c.breaker.try_acquire()));
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    assert!(scripts() - before <= 3 * (3 + 2 * started.elapsed().as_secs() as u32));
}
