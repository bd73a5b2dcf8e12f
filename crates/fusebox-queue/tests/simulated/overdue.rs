//! Attempts that take longer than the default time limit.

use std::sync::atomic::Ordering::Relaxed;

use fusebox::breaker::State;
use fusebox::{Pipeline, Retry, TimeLimiter};
use fusebox_queue::{Settings, Subscriber};

use crate::world::{STEP, TRIP_TIMEOUT, World, concurrency, failing_bad_ones, secs};

#[test]
fn a_job_of_33_seconds_is_a_failure_but_runs_once_and_is_acknowledged() {
    for has_retry in [false, true] {
        let mut world = World::new(1);
        world.service.lock().latency = secs(33);
        let breaker = world.breaker().build().unwrap();
        let retry = Retry::builder("r").clock(&world.clock).build().unwrap();
        let pipeline = if has_retry {
            retry.into()
        } else {
            Pipeline::builder().build()
        };
        let subscriber = Subscriber::new(world.queue.clone(), breaker.clone());
        let monitor = world.start(subscriber.settings(concurrency(1)).pipeline(pipeline));
        world.publish("good", 2);
        world.pass(secs(32));
        let metrics = monitor.metrics();
        assert_eq!(
            (metrics.failures, metrics.running, world.attempts()),
            (1, 1, 1)
        );
        assert_eq!(breaker.metrics().totals.failures, 1);
        world.pass(secs(40));
        assert_eq!(
            (world.attempts(), world.handled(), world.queue.backlog()),
            (2, 2, 0)
        );
    }
}

#[test]
fn a_hang_is_cut_after_five_minutes() {
    let mut world = World::new(1);
    world.service.lock().latency = secs(1000);
    let (_, monitor) = world.subscribe(Settings::default());
    world.publish("good", 1);
    world.pass(secs(299));
    world.service.lock().latency = STEP;
    assert_eq!(world.attempts(), 1);
    world.pass(secs(3));
    assert_eq!((monitor.metrics().failures, world.handled()), (1, 1));
}

#[test]
fn a_declared_time_limiter_cuts() {
    let mut world = World::new(1);
    world.service.lock().latency = secs(45);
    let limiter = TimeLimiter::builder("t")
        .limit(secs(40))
        .clock(&world.clock)
        .build()
        .unwrap();
    let subscriber = Subscriber::new(world.queue.clone(), world.breaker().build().unwrap());
    let monitor = world.start(subscriber.pipeline(limiter));
    world.publish("good", 1);
    world.pass(secs(39));
    assert_eq!(monitor.metrics().failures, 0);
    world.pass(secs(10));
    assert_eq!(
        (
            monitor.metrics().failures,
            world.attempts(),
            world.handled()
        ),
        (1, 2, 0)
    );
}

#[test]
fn overdue_jobs_keep_neither_a_probe_nor_a_recovered_endpoint_waiting() {
    let mut world = World::new(1);
    world.service.lock().latency = secs(1000);
    let (breaker, _) = world.subscribe(concurrency(4));
    world.publish("good", 100);
    world.pass(secs(31) + TRIP_TIMEOUT);
    assert_eq!((world.attempts(), breaker.state()), (5, State::HalfOpen));
    world.service.lock().latency = STEP;
    world.pass(secs(35) + TRIP_TIMEOUT);
    assert_eq!((world.handled(), breaker.state()), (95, State::Closed));
}

#[test]
fn a_message_that_hangs_again_after_others_have_succeeded_frees_its_place() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.publish("good", 1);
    world.respond(failing_bad_ones(500));
    world.subscribe(concurrency(1));
    world.pass(STEP * 4);
    world.service.lock().latency = secs(1000);
    world.pass(secs(2));
    world.service.lock().latency = STEP;
    world.publish("good", 5);
    world.pass(secs(28));
    assert_eq!(world.handled(), 1);
    world.pass(secs(2));
    assert_eq!(world.handled(), 6);
}

#[test]
fn a_stop_waits_thirty_seconds_for_an_overdue_job() {
    for (latency, handled) in [(50, 1), (70, 0)] {
        let mut world = World::new(2);
        world.service.lock().latency = secs(latency);
        world.subscribe(Settings::default());
        world.publish("good", 1);
        world.pass(secs(25));
        world.is_stopping.store(true, Relaxed);
        world.pass(secs(30));
        assert_eq!((world.running.len(), world.handled()), (0, handled));
        assert_eq!(world.queue.backlog(), 1 - handled);
    }
}
