//! Health is down, with the reason, when work waits and none can be done.

use fusebox::ErrorType;
use fusebox::component::Health;
use fusebox_queue::{Monitor, Settings, Subscriber};

use crate::world::{World, concurrency, failing_bad_ones, health, secs};

#[track_caller]
fn assert_health(monitor: &Monitor, expected: Health, reason: &str) {
    let (health, summary) = health(monitor);
    assert!(
        health == expected && summary.contains(reason),
        "{health:?}: {summary}"
    );
}

#[test]
fn an_open_breaker_only_degrades_it() {
    let mut world = World::new(1);
    world.publish("good", 100);
    world.go_down();
    let monitor = world.subscribe_by_default(Settings::default(), 1);
    world.pass(secs(100));
    assert_health(
        &monitor,
        Health::Degraded,
        "paused until its breaker closes",
    );
}

#[test]
fn failures_that_the_breaker_does_not_count_bring_it_down() {
    let mut world = World::new(1);
    let breaker = world
        .breaker()
        .record([ErrorType::http(500)])
        .build()
        .unwrap();
    let monitor = world.start(Subscriber::new(world.queue.clone(), breaker));
    world.publish("good", 5);
    world.go_down();
    world.pass(secs(29));
    assert_health(&monitor, Health::Up, "consuming");
    world.pass(secs(3));
    assert_health(
        &monitor,
        Health::Down,
        "every attempt has failed for over 30s: HTTP:CONNECTIVITY",
    );
    world.come_back();
    world.pass(secs(40));
    assert_health(&monitor, Health::Up, "consuming");
}

#[test]
fn one_bad_message_on_an_idle_queue_does_not() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.respond(failing_bad_ones(500));
    let monitor = world.subscribe_by_default(Settings::default(), 1);
    world.pass(secs(60));
    assert_health(&monitor, Health::Up, "consuming");
}

#[test]
fn it_is_down_while_overdue_jobs_fill_its_concurrency() {
    let mut world = World::new(1);
    world.service.lock().latency = secs(40);
    world.publish("good", 2);
    let monitor = world.subscribe_by_default(concurrency(1), 1);
    world.pass(secs(35));
    assert_health(&monitor, Health::Down, "past its time limit");
    world.pass(secs(10));
    assert_health(&monitor, Health::Up, "consuming");
}

#[test]
fn a_dead_letter_that_cannot_be_stored_degrades_it_and_then_brings_it_down() {
    let mut world = World::new(1);
    world.queue.refuse_dead_letters(true);
    world.publish("bad", 1);
    world.publish("good", 100);
    world.respond(failing_bad_ones(400));
    let (_, monitor) = world.subscribe(Settings::default());
    world.pass(secs(2));
    assert_eq!(world.handled(), 100);
    assert_health(&monitor, Health::Degraded, "the queue refuses them");
    world.pass(secs(6));
    assert_health(&monitor, Health::Down, "the queue refuses them");
    world.queue.refuse_dead_letters(false);
    world.pass(secs(6));
    assert_health(&monitor, Health::Up, "consuming");
}
