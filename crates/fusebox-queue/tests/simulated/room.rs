//! A consumer that holds as many messages as it may. It must neither stall nor dead-letter a good one.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use fusebox::breaker::{Consecutive, State};
use fusebox_queue::{Settings, Subscriber};

use crate::world::{World, concurrency, failing_bad_ones, secs, status};

#[test]
fn a_message_that_was_locked_as_an_outage_filled_the_consumer_outlasts_the_outage() {
    for forced_state in [None, Some(State::ForcedOpen), Some(State::Disabled)] {
        // After 2 s the locked message is a suspect, and after 10 s it also has all its strikes.
        for lock_time in [secs(2), secs(10)] {
            let case = format!("{forced_state:?}, {lock_time:?}");
            let mut world = World::new(1);
            world.lock_row("locked0", lock_time);
            world.publish("locked", 1);
            world.publish("good", 400);
            let breaker = world.default_breaker();
            let settings = Settings {
                max_held: 16.try_into().unwrap(),
                ..Settings::default()
            };
            let subscriber = Subscriber::new(world.queue.clone(), breaker.clone());
            let monitor = world.start(subscriber.settings(settings).seed(1));
            world.pass(lock_time);

            world.respond(|_| Err(status(503)));
            world.publish("good", 100);
            world.pass(secs(15));
            assert!(monitor.metrics().is_full, "{case}");
            if let Some(state) = forced_state {
                breaker.transition_to(state);
            }
            world.pass(secs(1200));
            assert_eq!(world.dead_letters(), [""; 0], "{case}");

            world.come_back();
            breaker.reset();
            world.pass(secs(60));
            assert_eq!((world.handled(), world.queue.backlog()), (501, 0), "{case}");
        }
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
            world.respond(failing_bad_ones(500));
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
        world.respond(failing_bad_ones(500));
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
    world.respond(failing_bad_ones(500));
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
    world.respond(failing_bad_ones(500));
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
    let subscriber = Subscriber::new(world.queue.clone(), breaker.clone());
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
    world.respond(failing_bad_ones(500));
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
        world.respond(failing_bad_ones(500));
        let breaker = world
            .breaker()
            .initial_state(State::Disabled)
            .build()
            .unwrap();
        let settings = Settings {
            max_held: 8.try_into().unwrap(),
            ..concurrency(4)
        };
        let subscriber = Subscriber::new(world.queue.clone(), breaker);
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
fn short_runs_of_bad_messages_do_not_pass_for_an_outage_in_a_small_consumer() {
    for seed in 0..30 {
        let mut world = World::new(1);
        let mut random = Rng::with_seed(seed);
        let mut good = 0;
        for _ in 0..800 {
            if random.f32() < 0.02 {
                world.publish("bad", 5);
            } else {
                world.publish("good", 1);
                good += 1;
            }
        }
        world.respond(failing_bad_ones(500));
        let settings = Settings {
            max_held: 50.try_into().unwrap(),
            ..Settings::default()
        };
        world.subscribe_by_default(settings, seed);
        world.pass(secs(300));
        assert_eq!(world.handled(), good, "seed {seed}");
    }
}
