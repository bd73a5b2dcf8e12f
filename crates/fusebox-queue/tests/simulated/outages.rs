use std::num::NonZeroUsize;

use fusebox::breaker::{Rate, State, Window};
use fusebox::{ErrorType, Pipeline, RateLimiter, Retry};
use fusebox_queue::memory::Queue;
use fusebox_queue::{Settings, Subscriber};

use crate::world::{STEP, TRIP_TIMEOUT, World, concurrency, failing_bad_ones, secs, status};

#[test]
fn after_three_failures_nothing_moves_until_one_probe() {
    for (messages, deliveries_after_probe) in [(1, 1), (100, 4)] {
        let mut world = World::new(3);
        world.publish("good", messages);
        world.go_down();
        let (breaker, _) = world.subscribe(concurrency(1));
        world.pass(secs(29));
        assert_eq!((world.attempts(), breaker.state()), (3, State::Open));
        assert_eq!(world.queue.deliveries(), messages.min(3) as u64);
        world.pass(TRIP_TIMEOUT);
        assert_eq!((world.attempts(), breaker.state()), (4, State::Open));
        assert_eq!(world.queue.deliveries(), deliveries_after_probe);
        world.come_back();
        world.pass(TRIP_TIMEOUT);
        assert_eq!((world.handled(), world.queue.backlog()), (messages, 0));
    }
}

#[test]
fn a_long_outage_costs_no_delivery_whatever_the_error() {
    for code in [503, 404, 401] {
        let mut world = World::new(1);
        world.publish("good", 1000);
        let (breaker, _) = world.subscribe(Settings::default());
        world.pass(secs(1));
        world.respond(move |_| Err(status(code)));
        world.pass(TRIP_TIMEOUT * 20);
        assert_eq!(breaker.state(), State::Open);
        world.come_back();
        world.pass(TRIP_TIMEOUT * 2);
        assert_eq!(
            (
                world.handled(),
                world.queue.deliveries(),
                world.dead_letters()
            ),
            (1000, 1000, vec![])
        );
    }
}

#[test]
fn concurrency_ramps_up_after_a_probe_and_steps_back_on_failure() {
    let mut world = World::new(3);
    world.publish("good", 10_000);
    let (breaker, monitor) = world.subscribe(concurrency(32));
    breaker.transition_to(State::Open);
    let mut calls = 0;
    world.respond(move |_| {
        calls += 1;
        if calls == 16 {
            Err(status(500))
        } else {
            Ok(())
        }
    });
    world.pass(TRIP_TIMEOUT.saturating_sub(STEP));
    let running = [(); 10].map(|()| {
        world.pass(STEP);
        monitor.metrics().running
    });
    assert_eq!(running, [1, 1, 2, 4, 8, 4, 8, 16, 32, 32]);
}

#[test]
fn bad_messages_do_not_keep_the_concurrency_down_after_a_probe() {
    let mut world = World::new(3);
    for _ in 0..1000 {
        world.publish("good", 3);
        world.publish("bad", 1);
    }
    world.respond(failing_bad_ones(500));
    let breaker = world.default_breaker();
    breaker.transition_to(State::HalfOpen);
    let monitor = world.start(Subscriber::new(world.queue.clone(), breaker).seed(1));
    world.pass(secs(5));
    assert_eq!(monitor.metrics().running, 16);
}

#[test]
fn subscribers_of_one_breaker_probe_with_one_message_between_them() {
    let mut world = World::new(3);
    let rule = Rate {
        window: Window::Calls(4),
        probes: 4,
        ..Rate::default()
    };
    let breaker = world
        .breaker()
        .rule(rule)
        .initial_state(State::Open)
        .build()
        .unwrap();
    let empty = Queue::new(secs(10), 3, &world.clock);
    let queues = [empty, world.queue.clone(), world.queue.clone()];
    let monitors = queues.map(|queue| world.start(Subscriber::new(queue, breaker.clone())));
    world.publish("good", 100);
    world.pass(TRIP_TIMEOUT + STEP);
    for probes in 1..=4 {
        let running: usize = monitors
            .iter()
            .map(|monitor| monitor.metrics().running)
            .sum();
        assert_eq!(
            (running, world.attempts(), breaker.state()),
            (1, probes, State::HalfOpen)
        );
        world.pass(STEP);
    }
    world.pass(secs(2));
    assert_eq!(world.handled(), 100);
}

#[test]
fn only_listed_errors_count_and_the_others_are_held() {
    let mut world = World::new(1);
    let listed = ErrorType::from_static("APP:CUSTOM_ERROR");
    let breaker = world.breaker().record([listed.clone()]).build().unwrap();
    let monitor = world.start(Subscriber::new(world.queue.clone(), breaker.clone()));
    world.publish("good", 5);
    world.go_down();
    world.pass(secs(20));
    assert_eq!(
        (breaker.state(), monitor.metrics().held),
        (State::Closed, 5)
    );
    world.respond(move |_| Err(listed.clone().into()));
    world.pass(secs(20));
    assert_eq!(
        (breaker.state(), world.dead_letters()),
        (State::Open, vec![])
    );
}

#[test]
fn a_message_whose_retries_are_exhausted_is_one_error() {
    let mut world = World::new(1);
    let breaker = world
        .breaker()
        .record([ErrorType::RETRY_EXHAUSTED])
        .build()
        .unwrap();
    let retry = Retry::builder("r").clock(&world.clock).build().unwrap();
    let subscriber = Subscriber::new(world.queue.clone(), breaker.clone());
    world.start(subscriber.settings(concurrency(1)).pipeline(retry));
    world.publish("good", 10);
    world.go_down();
    world.pass(secs(20));
    assert_eq!((world.attempts(), breaker.state()), (9, State::Open));
}

#[test]
fn a_rate_limiter_slows_it_and_fails_nothing() {
    let mut world = World::new(1);
    let limiter = RateLimiter::builder("l")
        .limit(2, secs(10))
        .clock(&world.clock)
        .build()
        .unwrap();
    let subscriber = Subscriber::new(world.queue.clone(), world.breaker().build().unwrap());
    let monitor = world.start(subscriber.pipeline(limiter));
    world.publish("good", 20);
    world.pass(secs(45));
    assert_eq!((world.handled(), monitor.metrics().failures), (10, 0));
}

#[test]
fn it_stops_fetching_at_either_limit_on_what_it_holds() {
    let limit = NonZeroUsize::new(50).unwrap();
    for (settings, held) in [
        (
            Settings {
                max_held: limit,
                ..concurrency(16)
            },
            50,
        ),
        (
            Settings {
                max_held_bytes: limit,
                ..concurrency(1)
            },
            10,
        ),
    ] {
        let mut world = World::new(1);
        world.publish("good", 200);
        world.go_down();
        let breaker = world
            .breaker()
            .initial_state(State::Disabled)
            .build()
            .unwrap();
        let monitor = world.start(Subscriber::new(world.queue.clone(), breaker).settings(settings));
        world.pass(secs(60));
        assert_eq!(
            (world.queue.deliveries(), monitor.metrics().is_full),
            (held, true)
        );
        world.come_back();
        world.pass(secs(60));
        assert_eq!((world.handled(), monitor.metrics().is_full), (200, false));
    }
}

#[test]
fn what_it_fetches_ahead_does_not_grow_with_the_backlog() {
    let mut world = World::new(1);
    world.publish("good", 100_000);
    world.subscribe(concurrency(500));
    while world.queue.backlog() > 0 {
        world.pass(STEP);
        assert!(world.queue.deliveries() as usize - world.handled() <= 500 + 1024);
    }
    assert_eq!(world.handled(), 100_000);
}

#[test]
fn a_stop_finishes_what_is_running_and_hands_back_the_rest() {
    let mut world = World::new(2);
    world.publish("good", 500);
    world.subscribe(Settings::default());
    world.pass(secs(1));
    world.stop();
    assert_eq!(world.attempts(), world.handled());
    world.subscribe(Settings::default());
    // Less than a lease, so only what was handed back can come.
    world.pass(secs(2));
    assert_eq!((world.handled(), world.queue.backlog()), (500, 0));
}

#[test]
fn a_rate_limiter_hides_no_failure_and_delays_no_stop() {
    let mut world = World::new(2);
    let limiter = RateLimiter::builder("l")
        .limit(3, secs(60))
        .clock(&world.clock)
        .build()
        .unwrap();
    let retry = Retry::builder("r").clock(&world.clock).build().unwrap();
    let breaker = world.breaker().open_wait(secs(600)).build().unwrap();
    let pipeline = Pipeline::builder()
        .retry(retry)
        .rate_limiter(limiter)
        .build();
    world.start(Subscriber::new(world.queue.clone(), breaker.clone()).pipeline(pipeline));
    world.publish("good", 20);
    world.go_down();
    world.pass(secs(200));
    assert_eq!((world.attempts(), breaker.state()), (3, State::Open));

    breaker.reset();
    world.come_back();
    world.pass(secs(1));
    world.service.lock().latency = secs(1);
    world.stop();
    assert_eq!(world.handled(), 3);
}

#[test]
fn an_error_is_exhausted_only_after_a_retry_and_counts_as_that_only_if_listed() {
    for (listed, has_retry) in [
        (ErrorType::RETRY_EXHAUSTED, false),
        (ErrorType::http(503), true),
    ] {
        let mut world = World::new(1);
        let breaker = world.breaker().record([listed]).build().unwrap();
        let retry = Retry::builder("r").clock(&world.clock).build().unwrap();
        let subscriber = Subscriber::new(world.queue.clone(), breaker.clone());
        world.start(if has_retry {
            subscriber.pipeline(retry)
        } else {
            subscriber
        });
        world.publish("good", 10);
        world.go_down();
        world.pass(secs(20));
        assert_eq!(breaker.state(), State::Closed);
    }
}

#[test]
fn a_probe_that_tells_nothing_is_repeated_once_and_then_waits() {
    let mut world = World::new(1);
    let breaker = world
        .breaker()
        .record([ErrorType::http(503)])
        .initial_state(State::HalfOpen);
    world.start(Subscriber::new(
        world.queue.clone(),
        breaker.build().unwrap(),
    ));
    world.publish("good", 1);
    world.go_down();
    world.pass(secs(29));
    assert_eq!(world.attempts(), 2);
}

#[test]
fn forced_open_it_fetches_nothing() {
    let mut world = World::new(1);
    let breaker = world
        .breaker()
        .initial_state(State::ForcedOpen)
        .build()
        .unwrap();
    world.start(Subscriber::new(world.queue.clone(), breaker.clone()));
    world.publish("good", 10);
    world.pass(TRIP_TIMEOUT * 3);
    assert_eq!(world.queue.deliveries(), 0);
    breaker.reset();
    world.pass(secs(1));
    assert_eq!(world.handled(), 10);
}

#[test]
fn the_bytes_of_messages_that_were_held_are_free_again_afterwards() {
    let mut world = World::new(1);
    let settings = Settings {
        max_held_bytes: NonZeroUsize::new(50).unwrap(),
        ..concurrency(1)
    };
    let breaker = world
        .breaker()
        .initial_state(State::Disabled)
        .build()
        .unwrap();
    let monitor = world.start(Subscriber::new(world.queue.clone(), breaker).settings(settings));
    for _ in 0..20 {
        world.publish("good", 20);
        world.go_down();
        world.pass(secs(5));
        assert_eq!(monitor.metrics().held, 10);
        world.come_back();
        world.pass(secs(10));
    }
}
