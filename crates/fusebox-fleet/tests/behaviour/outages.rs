//! Redis itself is down, slow, restarted or emptied.

use std::time::Duration;

use fusebox::breaker::{Override, State};
use fusebox::component::Health;
use rustix::process::Signal;
use tokio::time::Instant;

use crate::redis::Redis;
use crate::replica::{LONG, Replica, eventually};

#[tokio::test]
async fn each_carries_on_alone_and_says_so_and_then_sharing_resumes() {
    let mut redis = Redis::start();
    let [a, b, mut c] = Replica::several(&redis, Duration::from_secs(1)).await;
    a.trip();
    b.trip();
    c.becomes(State::Open).await;
    redis.kill();
    c.has_health(Health::Degraded).await;
    assert!(c.snapshot().summary.starts_with("on its own") && c.snapshot().figures[0].value == 0);
    c.keep_calling();
    c.becomes(State::Closed).await;

    redis.restart(&[]);
    for replica in [&a, &b, &c] {
        replica.has_health(Health::Up).await;
    }
    a.trip();
    b.trip();
    c.becomes(State::Open).await;
}

#[tokio::test(start_paused = true)]
async fn a_redis_that_hangs_delays_a_start_by_no_more_than_a_second() {
    let redis = Redis::start();
    redis.signal(Signal::STOP);
    let started = Instant::now();
    let replica = Replica::new(&redis, LONG).await;
    assert!(started.elapsed() <= Duration::from_secs(1));
    assert_eq!(replica.snapshot().health, Some(Health::Degraded));
}

#[tokio::test]
async fn a_redis_that_hangs_holds_no_probe_back() {
    let redis = Redis::start();
    let [a, b, mut c] = Replica::several(&redis, Duration::from_secs(1)).await;
    a.trip();
    b.trip();
    c.becomes(State::Open).await;
    redis.signal(Signal::STOP);
    c.keep_calling();
    let late = Replica::new(&redis, LONG).await;
    assert_eq!(late.snapshot().health, Some(Health::Degraded));
    c.becomes(State::Closed).await;
    redis.signal(Signal::CONT);
    late.has_health(Health::Up).await;
}

#[tokio::test]
async fn an_override_is_put_back_in_an_emptied_redis_and_one_given_meanwhile_follows() {
    let mut redis = Redis::start();
    let [a, b] = Replica::several(&redis, LONG).await;
    a.steer(Override::ForceOpen);
    b.becomes(State::ForcedOpen).await;
    redis.cli(&["FLUSHALL"]);
    eventually("the override is back", || {
        redis
            .cli(&["HGET", "fusebox:v1:{shop}:orders", "inventory"])
            .contains("open")
    })
    .await;
    assert_eq!(
        Replica::new(&redis, LONG).await.breaker.state(),
        State::ForcedOpen
    );

    redis.kill();
    b.steer(Override::Disable);
    redis.restart(&[]);
    a.becomes(State::Disabled).await;
}
