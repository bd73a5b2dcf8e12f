use std::future::ready;
use std::thread;
use std::time::Duration;

use fusebox::rate_limiter::{Mode, Settings};
use fusebox::{Error, ManualClock, Pattern, RateLimiter};
use proptest::prelude::*;

use crate::support::{Script, Task, UP, millis, secs, seeded};

fn per_second(limit: u32, mode: Mode, max_wait: Duration) -> (RateLimiter, ManualClock) {
    let clock = ManualClock::skipping_waits();
    let builder = RateLimiter::builder("api")
        .limit(limit, secs(1))
        .mode(mode)
        .max_wait(max_wait);
    (builder.clock(&clock).build().unwrap(), clock)
}

fn passes(limiter: &RateLimiter, calls: usize) -> usize {
    (0..calls)
        .filter(|_| limiter.try_acquire(1).is_ok())
        .count()
}

#[test]
fn fixed_cycles_reserve_as_resilience4j_does_and_refuse_at_once() {
    let (limiter, clock) = per_second(2, Mode::Fixed, millis(1700));
    let backend = Script::new(&clock, [UP]);
    clock.advance(millis(300));
    let call = || Task::new(limiter.call_async(async { backend.call() }));
    let mut calls: Vec<_> = (0..6).map(|_| call()).collect();
    calls.retain_mut(|call| call.run().is_none());

    let Some(Err(Error::RateLimited(refusal))) = call().run() else {
        panic!()
    };
    assert_eq!(
        refusal.to_string(),
        r#"rate limiter "api" is at its limit of 2 in 1s; try again in 2.7s"#
    );
    let metrics = limiter.metrics();
    assert_eq!(
        (
            metrics.available,
            metrics.waiting,
            metrics.granted,
            metrics.refusals
        ),
        (-4, 4, 6, 1)
    );
    for _ in 0..17 {
        clock.advance(millis(100));
        calls.retain_mut(|call| call.run().is_none());
    }
    assert_eq!(
        (backend.calls(), limiter.metrics().waiting),
        (vec![300, 300, 1000, 1000, 2000, 2000], 0)
    );
}

#[test]
fn only_the_smooth_mode_has_no_double_burst_at_a_cycles_edge() {
    for (mode, after_the_edge) in [(Mode::Fixed, 2), (Mode::Smooth, 0)] {
        let (limiter, clock) = per_second(2, mode, secs(0));
        clock.advance(millis(990));
        assert_eq!(passes(&limiter, 2), 2);
        clock.advance(millis(20));
        assert_eq!(passes(&limiter, 2), after_the_edge);
    }
}

#[test]
fn blocking_calls_are_spaced_evenly_in_the_smooth_mode() {
    let (limiter, clock) = per_second(3, Mode::Smooth, secs(5));
    let backend = Script::new(&clock, [UP]);
    (0..7).for_each(|_| assert_eq!(limiter.call(|| backend.call()), Ok(7)));
    assert_eq!(backend.calls(), [0, 0, 0, 333, 666, 1000, 1333]);
}

#[test]
fn a_refused_weight_takes_nothing_and_a_heavy_one_waits_for_several_cycles() {
    let (limiter, clock) = per_second(10, Mode::Fixed, secs(2));
    limiter.try_acquire(7).unwrap();
    assert_eq!(limiter.try_acquire(4).unwrap_err().retry_after(), secs(1));
    assert_eq!(passes(&limiter, 9), 3);
    assert!(limiter.acquire_blocking(u32::MAX).is_err() && limiter.acquire_blocking(21).is_err());
    limiter.acquire_blocking(20).unwrap();
    assert_eq!(clock.now().as_nanos(), 2_000_000_000);
}

#[test]
fn a_cancelled_waiter_stops_waiting_and_keeps_its_reservation() {
    let (limiter, _) = per_second(1, Mode::Fixed, secs(5));
    passes(&limiter, 1);
    drop(Task::waiting(limiter.call_async(ready(UP))));
    drop(Task::waiting(limiter.acquire(2)));
    assert_eq!(
        (limiter.metrics().waiting, limiter.metrics().available),
        (0, -3)
    );
}

#[test]
fn a_new_limit_applies_from_the_next_cycle() {
    let (limiter, clock) = per_second(5, Mode::Fixed, secs(0));
    passes(&limiter, 2);
    limiter
        .reconfigure(Settings {
            limit: 9,
            ..limiter.settings()
        })
        .unwrap();
    assert_eq!(passes(&limiter, 20), 3);
    clock.advance(secs(1));
    assert_eq!(passes(&limiter, 20), 9);
}

#[test]
fn threads_together_get_exactly_the_limit() {
    let (limiter, clock) = per_second(10_000, Mode::Fixed, secs(0));
    for _ in 0..5 {
        let take = |weight| {
            (0..4000)
                .filter(|_| limiter.try_acquire(weight).is_ok())
                .count()
                * weight as usize
        };
        let taken: usize = thread::scope(|scope| {
            [1, 1, 1, 3]
                .map(|weight| scope.spawn(move || take(weight)))
                .map(|thread| thread.join().unwrap())
                .iter()
                .sum()
        });
        assert_eq!(taken, 10_000);
        clock.advance(secs(1));
    }
    assert_eq!(limiter.metrics().granted, 50_000);
}

#[test]
fn extreme_settings_neither_overflow_nor_panic() {
    for mode in [Mode::Fixed, Mode::Smooth] {
        for (limit, period) in [
            (u32::MAX, Duration::from_nanos(1)),
            (1, Duration::MAX),
            (u32::MAX, Duration::MAX),
        ] {
            let clock = ManualClock::new();
            let builder = RateLimiter::builder("api").limit(limit, period).mode(mode);
            let limiter = builder.clock(&clock).build().unwrap();
            limiter.try_acquire(limit).unwrap();
            assert!(limiter.try_acquire(u32::MAX).is_err());
            clock.advance(Duration::MAX);
            assert_eq!(limiter.metrics().available, i64::from(limit));
        }
    }
    assert_eq!(
        RateLimiter::builder("api")
            .limit(0, secs(1))
            .build()
            .unwrap_err()
            .setting,
        "limit"
    );
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn no_stretch_of_time_gets_more_than_its_share_and_one_burst(
        limit in 1..20_u32,
        steps in prop::collection::vec((0..400_u64, 1..6_u32), 1..80),
    ) {
        let (limiter, clock) = per_second(limit, Mode::Smooth, secs(0));
        let mut granted = Vec::new();
        for (pause, weight) in steps {
            clock.advance(millis(pause));
            granted.extend(limiter.try_acquire(weight).map(|()| (clock.now(), weight)));
            let mut total = 0;
            for (at, weight) in granted.iter().rev() {
                total += u128::from(*weight) * 1000;
                prop_assert!(total <= u128::from(limit) * (1000 + (clock.now() - *at).as_millis()));
            }
        }
    }
}

#[test]
fn external_permits_replace_its_own_and_last_only_for_their_span() {
    for mode in [Mode::Fixed, Mode::Smooth] {
        let (limiter, clock) = per_second(100, mode, Duration::ZERO);
        let start = clock.now();
        limiter.lease(start..start + secs(1), |left| left + 5);
        limiter.lease(start + secs(1)..start + secs(2), |left| left + 7);
        assert_eq!(passes(&limiter, 3), 3);
        limiter.lease(start..start + secs(1), |left| left * 2);
        assert_eq!(passes(&limiter, 50), 4);
        clock.advance(secs(1));
        assert_eq!(passes(&limiter, 6), 6);
        clock.advance(secs(1));
        assert_eq!(passes(&limiter, 50), 0);
        limiter.end_leases();
        assert_eq!(passes(&limiter, 1), 1);
    }
}
