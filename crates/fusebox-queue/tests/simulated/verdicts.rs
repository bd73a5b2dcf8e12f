//! When a failing message is dead-lettered, and when it is not.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use fusebox::Clock;
use fusebox::breaker::{Consecutive, State};
use fusebox_queue::Settings;
use fusebox_queue::headers::{
    CONSUMER, DELIVERY_COUNT, FIRST_FAILED, IDEMPOTENCY_KEY, LAST_FAILED,
};

use crate::world::{STEP, World, concurrency, failing_bad_ones, secs, status};

/// Has the message `locked0` get a 503 for a while, among others that succeed.
fn lock_a_row(world: &World, time: Duration) {
    let clock = Clock::from(&world.clock);
    let until = clock.now() + time;
    let is_locked = move |body: &str| body == "locked0" && clock.now() < until;
    world.answer(move |body| {
        if is_locked(body) {
            Err(status(503))
        } else {
            Ok(())
        }
    });
    world.publish("locked", 1);
}

#[test]
fn a_message_that_fails_for_less_than_the_hold_time_on_a_busy_queue_is_handled() {
    for (lock, min_hold_time) in [
        (STEP * 10, None),
        (secs(29), None),
        (secs(2), Some(secs(0))),
    ] {
        let mut world = World::new(1);
        lock_a_row(&world, lock);
        world.publish("good", 20_000);
        world.subscribe(Settings {
            min_hold_time,
            ..concurrency(32)
        });
        world.pass(secs(40));
        assert_eq!(
            (world.handled(), world.dead_letters()),
            (20_001, vec![]),
            "{lock:?}"
        );
    }
}

#[test]
fn a_bad_message_takes_its_strikes_a_retry_interval_apart_and_goes_at_the_hold_time() {
    for (min_hold_time, seconds) in [(None, 30), (Some(secs(10)), 10), (Some(secs(0)), 4)] {
        let mut world = World::new(1);
        world.publish("bad", 1);
        world.publish("good", 300);
        world.answer(failing_bad_ones(500));
        world.subscribe(Settings {
            min_hold_time,
            ..Settings::default()
        });
        world.pass(secs(seconds - 1));
        assert_eq!((world.handled(), world.dead_letters()), (300, vec![]));
        world.pass(secs(1) + STEP * 2);
        assert_eq!(world.dead_letters(), ["bad0 HTTP:500"]);
        let attempts = world.attempts_at("bad0");
        assert!(attempts.len() < 20, "{}", attempts.len());
        assert!(
            attempts[attempts.len() - 4..]
                .windows(2)
                .all(|pair| pair[1] - pair[0] >= secs(1))
        );
    }
}

#[test]
fn retry_after_is_honoured_by_retries_and_probes_and_is_no_strike() {
    for others in [0, 40_000] {
        let mut world = World::new(1);
        world.publish("bad", 1);
        world.publish("good", others);
        let asks_to_wait = |body: &str| match body {
            "bad0" => Err(status(429).wait(Some(secs(10)))),
            _ => Ok(()),
        };
        world.answer(asks_to_wait);
        world.subscribe_by_default(Settings::default(), 1);
        world.pass(secs(125));
        let attempts = world.attempts_at("bad0");
        assert_eq!((attempts.len(), world.dead_letters()), (13, vec![]));
        assert!(
            attempts
                .windows(2)
                .all(|pair| pair[1] - pair[0] >= secs(10))
        );
    }
}

#[test]
fn an_absurd_retry_after_is_cut_to_an_hour() {
    let mut world = World::new(1);
    world.publish("good", 1);
    world.answer(|_| Err(status(503).wait(Some(Duration::MAX))));
    world.subscribe(Settings::default());
    world.pass(secs(3599));
    world.come_back();
    assert_eq!(world.attempts(), 1);
    world.pass(secs(2));
    assert_eq!(world.handled(), 1);
}

#[test]
fn an_outage_that_starts_during_a_row_lock_condemns_nothing() {
    for (error, later_messages) in [(503, 100), (502, 0)] {
        let mut world = World::new(1);
        lock_a_row(&world, secs(2));
        world.publish("good", 400);
        world.subscribe(Settings::default());
        world.pass(secs(2));
        world.answer(move |_| Err(status(error)));
        world.publish("good", later_messages);
        world.pass(secs(300));
        world.come_back();
        world.pass(secs(90));
        assert_eq!(
            (world.dead_letters(), world.queue.backlog()),
            (vec![], 0),
            "{error}"
        );
    }
}

#[test]
fn a_queue_with_many_bad_messages_drains_however_few_may_be_held() {
    for (seed, slots, max_held) in [
        (1, 1, 1000),
        (2, 16, 1000),
        (3, 16, 50),
        (4, 1, 50),
        (5, 64, 100),
    ] {
        for is_regular in [true, false] {
            let mut world = World::new(1);
            let mut random = Rng::with_seed(seed);
            let mut bad = 0;
            for number in 0..2000 {
                let is_bad = if is_regular {
                    number % 4 == 3
                } else {
                    random.f32() < 0.3
                };
                world.publish(if is_bad { "bad" } else { "good" }, 1);
                bad += usize::from(is_bad);
            }
            world.answer(failing_bad_ones(500));
            let settings = Settings {
                max_held: max_held.try_into().unwrap(),
                ..concurrency(slots)
            };
            let monitor = world.subscribe_by_default(settings, seed);
            world.pass(secs(if slots == 1 { 1500 } else { 300 }));
            let case = format!("seed {seed}, {is_regular}: {:?}", monitor.metrics());
            assert_eq!(world.handled(), 2000 - bad, "{case}");
            // The last few have had too few messages after them to be judged.
            assert!(monitor.metrics().held < 130, "{case}");
            world.publish("good", 400);
            world.pass(secs(300));
            assert_eq!(
                (world.dead_letters().len(), world.queue.backlog()),
                (bad, 0),
                "{case}"
            );
        }
    }
}

#[test]
fn the_bad_messages_that_come_back_in_a_run_after_a_restart_do_not_stall_it() {
    for (crashes, max_held) in [(false, 1000), (true, 1000), (false, 300), (true, 300)] {
        let mut world = World::new(2);
        for _ in 0..1500 {
            world.publish("good", 3);
            world.publish("bad", 1);
        }
        world.answer(failing_bad_ones(500));
        let settings = Settings {
            max_held: max_held.try_into().unwrap(),
            ..concurrency(64)
        };
        let monitor = world.subscribe_by_default(settings, 1);
        world.pass(secs(15));
        assert!(
            monitor.metrics().held > 200 && world.handled() < 3000,
            "{:?}",
            monitor.metrics()
        );
        if crashes {
            world.running.clear()
        } else {
            world.is_stopping.store(true, Relaxed);
            world.pass(secs(10));
            assert!(world.running.is_empty() && monitor.metrics().held < 130);
            world.is_stopping.store(false, Relaxed);
        }
        world.pass(secs(10));
        world.subscribe_by_default(settings, 2);
        world.pass(secs(120));
        assert_eq!(world.handled(), 4500, "{crashes} {max_held}");
        assert!(
            world
                .dead_letters()
                .iter()
                .all(|letter| letter == "bad0 HTTP:500")
        );
    }
}

#[test]
fn suspects_make_way_for_a_probe_behind_a_run_of_redeliveries() {
    let mut world = World::new(2);
    let settings = Settings {
        max_held: 200.try_into().unwrap(),
        ..concurrency(64)
    };
    world.answer(failing_bad_ones(500));
    let publish_with_bad = |world: &World, bad| {
        for _ in 0..bad {
            world.publish("good", 3);
            world.publish("bad", 1);
        }
        world.publish("good", 200);
    };
    publish_with_bad(&world, 120);
    world.subscribe_by_default(settings, 1);
    world.pass(secs(6));
    world.running.clear();
    // The next subscriber has suspects of its own by the time that the first one's leases end.
    publish_with_bad(&world, 100);
    let monitor = world.subscribe_by_default(settings, 2);
    world.pass(secs(15));
    world.publish("good", 500);
    world.pass(secs(120));
    assert_eq!(
        (world.handled(), world.queue.backlog()),
        (1560, 0),
        "{:?}",
        monitor.metrics()
    );
}

#[test]
fn a_consumer_that_is_full_of_suspects_when_its_breaker_opens_fetches_a_probe() {
    let mut world = World::new(1);
    for _ in 0..1000 {
        world.publish("good", 3);
        world.publish("bad", 1);
    }
    world.answer(failing_bad_ones(500));
    let breaker = world
        .breaker()
        .rule(Consecutive { failures: 100 })
        .build()
        .unwrap();
    let settings = Settings {
        max_held: 200.try_into().unwrap(),
        retry_interval: secs(20),
        ..concurrency(64)
    };
    let subscriber = fusebox_queue::Subscriber::new(world.queue.clone(), breaker.clone());
    let monitor = world.start(subscriber.settings(settings).seed(1));
    world.pass(secs(15));
    assert!(monitor.metrics().is_full, "{:?}", monitor.metrics());
    breaker.transition_to(State::Open);
    world.pass(secs(62));
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn a_message_that_has_blocked_the_others_for_five_minutes_is_judged_on_fewer_trials() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.publish("good", 22);
    world.publish("bad-later", 1);
    world.publish("good", 100);
    world.answer(failing_bad_ones(500));
    world.subscribe_by_default(
        Settings {
            max_held: 2.try_into().unwrap(),
            ..concurrency(1)
        },
        1,
    );
    world.pass(secs(299));
    assert_eq!((world.handled(), world.dead_letters()), (22, vec![]));
    world.pass(secs(300));
    assert_eq!((world.handled(), world.dead_letters().len()), (122, 2));
}

#[test]
fn at_max_held_the_oldest_go_before_the_hold_time_but_not_in_an_outage() {
    for (ends_in_outage, goes_early) in [(false, true), (true, false)] {
        let mut world = World::new(1);
        world.publish("bad", 1);
        world.publish("good", 200);
        world.answer(failing_bad_ones(500));
        let breaker = world
            .breaker()
            .initial_state(State::Disabled)
            .build()
            .unwrap();
        let settings = Settings {
            max_held: 8.try_into().unwrap(),
            ..concurrency(4)
        };
        let subscriber = fusebox_queue::Subscriber::new(world.queue.clone(), breaker);
        world.start(subscriber.settings(settings).seed(1));
        world.pass(secs(10));
        for _ in 0..7 {
            world.publish("good", if ends_in_outage { 0 } else { 4 });
            world.publish("bad-later", 1);
        }
        world.pass(secs(10));
        assert_eq!(
            world.dead_letters().contains(&"bad0 HTTP:500".into()),
            goes_early
        );
    }
}

#[test]
fn on_a_quiet_queue_a_bad_message_is_judged_within_forty_others() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.answer(failing_bad_ones(500));
    world.subscribe_by_default(Settings::default(), 1);
    for _ in 0..40 {
        world.publish("good", 1);
        world.pass(secs(60));
    }
    assert_eq!(world.dead_letters(), ["bad0 HTTP:500"]);
}

#[test]
fn a_dead_letter_says_whose_it_is_and_when_it_failed() {
    let mut world = World::new(1);
    world
        .queue
        .publish("bad0", &[(CONSUMER, "earlier"), (DELIVERY_COUNT, "9")])
        .unwrap();
    world.answer(failing_bad_ones(500));
    let settings = Settings {
        give_up_after: Some(secs(2)),
        ..Settings::default()
    };
    let subscriber = fusebox_queue::Subscriber::new(world.queue.clone(), world.default_breaker());
    let monitor = world.start(subscriber.name("orders").settings(settings));
    world.pass(secs(2));
    let held = monitor.held();
    assert_eq!(
        (
            held.len(),
            held[0].history.failures,
            &*held[0].history.reason
        ),
        (1, 2, "HTTP:500")
    );
    world.pass(secs(2));

    let letter = &world.queue.dead_letters()[0];
    let header = |name| str::from_utf8(letter.header(name).unwrap()).unwrap();
    assert_eq!(
        [CONSUMER, DELIVERY_COUNT, IDEMPOTENCY_KEY].map(header),
        ["orders", "1", "0"]
    );
    let [first, last] =
        [FIRST_FAILED, LAST_FAILED].map(|name| header(name).parse::<jiff::Timestamp>().unwrap());
    assert_eq!(
        first.as_millisecond(),
        jiff::Timestamp::try_from(held[0].history.first_failed)
            .unwrap()
            .as_millisecond()
    );
    assert!(first <= last);
    assert_eq!(monitor.held(), []);
}
