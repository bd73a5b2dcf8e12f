//! Shared limits from end to end. Their periods are so long that no result depends on the speed of
//! the test. The tests of rates are in `src/limits/tests`, on a manual clock.

use std::time::Duration;

use fusebox::component::Health;
use fusebox::{Builder, ManualClock, RateLimiter, Registry};
use fusebox_fleet::Settings;
use rustix::process::Signal;

use crate::redis::{Redis, free_port};
use crate::replica::{LONG, Replica, eventually, everyone_syncs};

/// A replica with a shared rate limiter.
struct Limited {
    replica: Replica,
    limiter: RateLimiter,
}

fn yearly(permits: u32) -> Builder<RateLimiter> {
    RateLimiter::builder("quota")
        .limit(permits, Duration::from_secs(365 * 86_400))
        .max_wait(Duration::ZERO)
        .shared(true)
}

impl Limited {
    async fn join(settings: &Settings, limiter: Builder<RateLimiter>) -> Self {
        let registry = Registry::new();
        let limiter = limiter.build().unwrap();
        registry.insert(limiter.clone()).unwrap();
        let replica = Replica::with(settings.clone(), LONG, registry).await;
        Self { replica, limiter }
    }

    async fn three(settings: &Settings, permits: u32) -> [Self; 3] {
        let join = || Self::join(settings, yearly(permits));
        [join().await, join().await, join().await]
    }

    async fn leave(&mut self) {
        self.replica.fleet.take().unwrap().leave().await;
    }
}

/// Makes calls, so many at a time on each replica, until `limit` are granted and every replica has
/// since synced again and again. Returns how many were granted by then.
async fn use_up(redis: &Redis, all: &[Limited; 3], calls: [u32; 3], limit: u64) -> u64 {
    let call = || {
        for (limited, count) in all.iter().zip(calls) {
            (0..count).for_each(|_| _ = limited.limiter.try_acquire(1));
        }
        all.iter()
            .map(|limited| limited.limiter.metrics().granted)
            .sum::<u64>()
    };
    eventually("the whole limit is granted", || call() >= limit).await;
    tokio::select! {
        () = everyone_syncs(redis) => {}
        () = eventually("every replica has synced", || call() > limit) => {}
    }
    call()
}

#[tokio::test]
async fn no_window_ever_gives_more_than_the_limit() {
    let redis = Redis::start();
    let all = Limited::three(&Settings::new(redis.url(), "shop"), 500).await;
    assert_eq!(use_up(&redis, &all, [30, 2, 1], 500).await, 500);
}

#[tokio::test]
async fn leaving_gives_a_limiter_its_own_limit_back() {
    let redis = Redis::start();
    let mut limited = Limited::join(&Settings::new(redis.url(), "shop"), yearly(10)).await;
    let has_leased = || (1..10).contains(&limited.limiter.metrics().available);
    eventually("the limiter has a lease", has_leased).await;
    limited.limiter.try_acquire(1).unwrap();
    limited.leave().await;
    assert_eq!(limited.limiter.metrics().available, 10);
}

#[tokio::test]
async fn with_redis_down_from_the_start_the_share_is_of_the_expected_replicas() {
    let mut settings = Settings::new(format!("redis://127.0.0.1:{}", free_port()), "shop");
    settings.expected_replicas = 4.try_into().unwrap();
    let limited = Limited::join(&settings, yearly(100).clock(&ManualClock::new())).await;
    assert_eq!(limited.limiter.metrics().available, 25);
}

#[tokio::test]
async fn restarts_and_a_pause_of_redis_neither_use_up_a_quota_nor_add_to_it() {
    let redis = Redis::start();
    let settings = Settings::new(redis.url(), "shop");
    for _ in 0..6 {
        Limited::join(&settings, yearly(600)).await.leave().await;
    }
    let all = Limited::three(&settings, 600).await;
    redis.signal(Signal::STOP);
    for Limited { replica, .. } in &all {
        let is_alone = || replica.snapshot().summary.starts_with("on its own:");
        eventually("the replica has lost its connection", is_alone).await;
    }
    // The pause outlasts an attempt to reconnect, so the requests that wait in Redis have lapsed.
    let errors = all[0].replica.errors();
    eventually("reconnecting has failed", || {
        all[0].replica.errors() > errors
    })
    .await;
    redis.signal(Signal::CONT);
    for Limited { replica, .. } in &all {
        replica.has_health(Health::Up).await;
    }
    assert_eq!(use_up(&redis, &all, [10; 3], 600).await, 600);
}
