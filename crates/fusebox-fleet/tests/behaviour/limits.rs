use std::time::{Duration, Instant};

use fusebox::component::Health;
use fusebox::rate_limiter::Mode;
use fusebox::{Builder, RateLimiter, Registry};
use fusebox_fleet::Settings;
use rustix::process::Signal;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::redis::{Redis, free_port};
use crate::replica::{LONG, Replica};

const SECOND: Duration = Duration::from_secs(1);

fn limit(permits: u32, period: Duration) -> Builder<RateLimiter> {
    RateLimiter::builder("quota")
        .limit(permits, period)
        .max_wait(Duration::ZERO)
        .shared(true)
}

async fn replicas(
    settings: &Settings,
    builder: &Builder<RateLimiter>,
    count: usize,
) -> Vec<(Replica, RateLimiter)> {
    let mut all = Vec::new();
    for _ in 0..count {
        let registry = Registry::new();
        let limiter = builder.clone().build().unwrap();
        registry.insert(limiter.clone()).unwrap();
        all.push((
            Replica::with(settings.clone(), LONG, registry).await,
            limiter,
        ));
    }
    all
}

/// Offers each its calls a second, and gives how many a second each was granted after the first.
async fn granted(all: &[(Replica, RateLimiter)], rates: &[u32], seconds: u32) -> Vec<u32> {
    let started = Instant::now();
    let mut offered = vec![0; all.len()];
    let mut granted = vec![0; all.len()];
    while let elapsed = started.elapsed()
        && elapsed < SECOND * (seconds + 1)
    {
        for (index, (_, limiter)) in all.iter().enumerate() {
            let due = (f64::from(rates[index]) * elapsed.as_secs_f64()) as u32;
            let passed = (std::mem::replace(&mut offered[index], due)..due)
                .filter(|_| limiter.try_acquire(1).is_ok())
                .count();
            granted[index] += if elapsed >= SECOND { passed as u32 } else { 0 };
        }
        sleep(Duration::from_millis(2)).await;
    }
    granted.iter().map(|it| it / seconds).collect()
}

#[tokio::test]
async fn under_uneven_load_the_fleet_gets_nearly_all_of_its_limit_and_no_more() {
    let run = async |mode, rates: [u32; 3]| {
        let redis = Redis::start();
        let all = replicas(
            &Settings::new(redis.url(), "shop"),
            &limit(1000, SECOND).mode(mode),
            3,
        )
        .await;
        let granted = granted(&all, &rates, 5).await;
        // A stretch of whole seconds cuts a window at each end, and those need not be alike.
        assert!(
            (900..=1030).contains(&granted.iter().sum::<u32>()),
            "{mode:?} {rates:?}: {granted:?}"
        );
        assert!(
            granted[2] >= rates[2].min(100) / 2,
            "{mode:?} {rates:?}: {granted:?}"
        );
    };
    tokio::join!(
        run(Mode::Fixed, [2000, 500, 50]),
        run(Mode::Fixed, [1100, 0, 0]),
        run(Mode::Smooth, [2000, 500, 50]),
        run(Mode::Fixed, [900, 900, 900])
    );
}

#[tokio::test]
async fn no_window_ever_gives_more_than_the_limit() {
    let redis = Redis::start();
    let all = replicas(
        &Settings::new(redis.url(), "shop"),
        &limit(500, SECOND * 86_400 * 365),
        3,
    )
    .await;
    granted(&all, &[3000, 200, 100], 2).await;
    assert_eq!(
        all.iter().map(|it| it.1.metrics().granted).sum::<u64>(),
        500
    );
}

#[tokio::test]
async fn load_under_the_limit_is_not_refused_when_redis_dies_and_the_rest_falls_back_to_shares() {
    let mut redis = Redis::start();
    let all = replicas(&Settings::new(redis.url(), "shop"), &limit(900, SECOND), 3).await;
    let killed = async {
        sleep(SECOND * 2).await;
        let refusals: u64 = all.iter().map(|it| it.1.metrics().refusals).sum();
        redis.kill();
        refusals
    };
    let (steady, refused_before) = tokio::join!(granted(&all, &[200, 100, 10], 3), killed);
    assert_eq!(
        all.iter().map(|it| it.1.metrics().refusals).sum::<u64>(),
        refused_before,
        "{steady:?}"
    );
    assert!(refused_before < 10, "{refused_before}");
    for share in granted(&all, &[2000; 3], 2).await {
        assert!((270..=330).contains(&share), "{share}");
    }
}

#[tokio::test]
async fn a_call_may_wait_for_a_later_window_and_leaving_gives_the_limit_back() {
    let redis = Redis::start();
    let waiting = limit(10, SECOND).max_wait(SECOND * 3);
    let (mut replica, limiter) = replicas(&Settings::new(redis.url(), "shop"), &waiting, 1)
        .await
        .remove(0);
    let started = Instant::now();
    while limiter.metrics().granted < 30 {
        _ = limiter.acquire(1).await;
        sleep(Duration::from_millis(20)).await;
    }
    assert!(
        started.elapsed() > SECOND && limiter.metrics().refusals < 10,
        "{:?}",
        limiter.metrics()
    );
    replica.fleet.take().unwrap().leave().await;
    assert_eq!(limiter.metrics().available, 10);
}

#[tokio::test]
async fn with_redis_down_from_the_start_the_share_is_of_the_expected_replicas() {
    let mut settings = Settings::new(format!("redis://127.0.0.1:{}", free_port()), "shop");
    settings.expected_replicas = 4.try_into().unwrap();
    let all = replicas(&settings, &limit(100, SECOND * 3600), 1).await;
    assert!((24..=25).contains(&all[0].1.metrics().available));
}

#[tokio::test]
async fn a_rare_call_passes_a_small_limit_and_a_burst_waits_its_turn() {
    let redis = Redis::start();
    let other_redis = Redis::start();
    let small = replicas(&Settings::new(redis.url(), "shop"), &limit(5, SECOND), 3).await;
    let patient = limit(50, SECOND).max_wait(SECOND * 5);
    let usual = replicas(&Settings::new(other_redis.url(), "shop"), &patient, 3).await;
    sleep(SECOND * 3).await;
    assert!(small.iter().all(|it| it.1.try_acquire(1).is_ok()));
    let burst = (0..25)
        .map(|_| usual[0].1.clone())
        .map(|it| async move { it.acquire(1).await });
    assert!(
        JoinSet::from_iter(burst)
            .join_all()
            .await
            .iter()
            .all(Result::is_ok)
    );
}

#[tokio::test]
async fn restarts_and_a_pause_of_redis_neither_use_up_a_quota_nor_add_to_it() {
    let redis = Redis::start();
    let settings = Settings::new(redis.url(), "shop");
    let yearly = limit(600, SECOND * 86_400 * 365);
    for _ in 0..6 {
        replicas(&settings, &yearly, 1)
            .await
            .remove(0)
            .0
            .fleet
            .take()
            .unwrap()
            .leave()
            .await;
    }
    let all = replicas(&settings, &yearly, 3).await;
    redis.signal(Signal::STOP);
    for (replica, _) in &all {
        replica.has_health(Health::Degraded).await;
    }
    sleep(SECOND * 3).await;
    redis.signal(Signal::CONT);
    for (replica, _) in &all {
        replica.has_health(Health::Up).await;
    }
    granted(&all, &[1000; 3], 2).await;
    assert_eq!(
        all.iter().map(|it| it.1.metrics().granted).sum::<u64>(),
        600
    );
}
