//! When a failing message is dead-lettered, and when it is not.

use std::time::Duration;

use fusebox_queue::headers::{
    CONSUMER, DELIVERY_COUNT, FIRST_FAILED, IDEMPOTENCY_KEY, LAST_FAILED,
};
use fusebox_queue::{Settings, Subscriber};

use crate::world::{STEP, World, concurrency, failing_bad_ones, secs, status};

#[test]
fn a_message_that_fails_for_less_than_the_hold_time_on_a_busy_queue_is_handled() {
    for (lock, min_hold_time) in [
        (STEP * 10, None),
        (secs(29), None),
        (secs(2), Some(secs(0))),
    ] {
        let mut world = World::new(1);
        world.lock_row("locked0", lock);
        world.publish("locked", 1);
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
        world.respond(failing_bad_ones(500));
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
        world.respond(asks_to_wait);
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
    world.respond(|_| Err(status(503).wait(Some(Duration::MAX))));
    world.subscribe(Settings::default());
    world.pass(secs(3599));
    world.come_back();
    assert_eq!(world.attempts(), 1);
    world.pass(secs(2));
    assert_eq!(world.handled(), 1);
}

#[test]
fn an_outage_that_starts_during_a_row_lock_dead_letters_nothing() {
    for (error, later_messages) in [(503, 100), (502, 0)] {
        let mut world = World::new(1);
        world.lock_row("locked0", secs(2));
        world.publish("locked", 1);
        world.publish("good", 400);
        world.subscribe(Settings::default());
        world.pass(secs(2));
        world.respond(move |_| Err(status(error)));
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
fn on_a_quiet_queue_a_bad_message_is_judged_within_forty_others() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.respond(failing_bad_ones(500));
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
    world.respond(failing_bad_ones(500));
    let settings = Settings {
        give_up_after: Some(secs(2)),
        ..Settings::default()
    };
    let subscriber = Subscriber::new(world.queue.clone(), world.default_breaker());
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
    let time = |name| header(name).parse::<jiff::Timestamp>().unwrap();
    let first = time(FIRST_FAILED);
    let last = time(LAST_FAILED);
    assert_eq!(
        first.as_millisecond(),
        jiff::Timestamp::try_from(held[0].history.first_failed)
            .unwrap()
            .as_millisecond()
    );
    assert!(first <= last);
    assert_eq!(monitor.held(), []);
}
