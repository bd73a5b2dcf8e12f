//! How much of a shared limit gets through. These tests assert rates, so they run on a manual clock,
//! which the public interface cannot give to Redis.

#[path = "../../../tests/behaviour/redis.rs"]
#[expect(dead_code, reason = "the behaviour tests use more of it")]
mod server;
mod simulation;

use std::time::Duration;

use fusebox::rate_limiter::Mode;
use fusebox::{Builder, RateLimiter};
use futures_util::future::join_all;

use self::simulation::{SECOND, Simulation};

fn per_second(permits: u32) -> Builder<RateLimiter> {
    RateLimiter::builder("quota")
        .limit(permits, SECOND)
        .max_wait(Duration::ZERO)
        .shared(true)
}

#[test]
fn under_uneven_load_the_fleet_gets_nearly_all_of_its_limit_and_no_more() {
    for (mode, rates) in [
        (Mode::Fixed, [2000, 500, 50]),
        (Mode::Fixed, [1100, 0, 0]),
        (Mode::Smooth, [2000, 500, 50]),
        (Mode::Fixed, [900, 900, 900]),
    ] {
        let mut fleet = Simulation::new(&per_second(1000).mode(mode), 3);
        fleet.offer(&rates, SECOND);
        let granted = fleet.offer(&rates, 5 * SECOND);
        let case = format!("{mode:?} {rates:?}: {granted:?}");
        // A stretch of whole seconds cuts a window at each end, and those need not be alike.
        assert!(
            (900..=1030).contains(&(granted.iter().sum::<u32>() / 5)),
            "{case}"
        );
        assert!(granted[2] / 5 >= rates[2].min(100) / 2, "{case}");
    }
}

#[test]
fn load_under_the_limit_is_not_refused_when_redis_dies_and_the_rest_falls_back_to_shares() {
    let mut fleet = Simulation::new(&per_second(900), 3);
    let rates = [200, 100, 10];
    // A few calls may be refused while the replicas learn their rates.
    let refused = 620 - fleet.offer(&rates, 2 * SECOND).iter().sum::<u32>();
    assert!(refused < 10, "{refused}");
    fleet.redis.kill();
    assert_eq!(fleet.offer(&rates, 2 * SECOND), [400, 200, 20]);

    fleet.offer(&[2000; 3], SECOND);
    for granted in fleet.offer(&[2000; 3], 2 * SECOND) {
        assert!((270..=330).contains(&(granted / 2)), "{granted}");
    }
}

#[test]
fn a_call_may_wait_for_a_later_window() {
    let mut fleet = Simulation::new(&per_second(10).max_wait(3 * SECOND), 1);
    let limiter = fleet.limiters[0].clone();
    let started = fleet.now();
    while limiter.metrics().granted < 30 {
        _ = fleet.wait_for(limiter.acquire(1));
        fleet.pass(Duration::from_millis(20));
        assert!(limiter.metrics().refusals < 10, "{:?}", limiter.metrics());
    }
    assert!(fleet.now() - started > SECOND);
}

#[test]
fn a_rare_call_passes_a_small_limit() {
    let mut fleet = Simulation::new(&per_second(5), 3);
    fleet.pass(3 * SECOND);
    for limiter in &fleet.limiters {
        assert!(limiter.try_acquire(1).is_ok());
    }
}

#[test]
fn a_burst_on_a_quiet_replica_waits_for_later_windows() {
    let mut fleet = Simulation::new(&per_second(50).max_wait(5 * SECOND), 3);
    fleet.pass(3 * SECOND);
    let limiter = fleet.limiters[0].clone();
    let results = fleet.wait_for(join_all((0..25).map(|_| limiter.acquire(1))));
    assert!(results.iter().all(Result::is_ok));
}
