use fusebox::breaker::State;
use fusebox_queue::Settings;

use crate::world::{TRIP_TIMEOUT, World, concurrency, failing_bad_ones, secs, status};

#[test]
fn bad_messages_at_the_head_are_dead_lettered_and_the_rest_handled() {
    for (code, slots) in [(400, 1), (400, 16), (500, 1), (500, 16)] {
        let mut world = World::new(1);
        world.publish("bad", 5);
        world.publish("good", 995);
        world.respond(failing_bad_ones(code));
        let (breaker, _) = world.subscribe(concurrency(slots));
        let started = breaker.status();
        world.pass(TRIP_TIMEOUT * 6);
        assert_eq!(
            (world.handled(), world.queue.backlog(), breaker.state()),
            (995, 0, State::Closed)
        );
        assert_eq!(
            world.dead_letters(),
            [0, 1, 2, 3, 4].map(|n| format!("bad{n} HTTP:{code}"))
        );
        assert_eq!(breaker.status().since == started.since, code == 400);
    }
}

#[test]
fn an_endpoint_that_rejects_everything_does_not_drain_the_queue() {
    let mut world = World::new(1);
    world.publish("good", 1000);
    world.respond(|_| Err(status(400)));
    let (breaker, _) = world.subscribe(Settings::default());
    world.pass(TRIP_TIMEOUT * 10);
    assert_eq!(
        (world.dead_letters().len(), breaker.state()),
        (10, State::Open)
    );
    world.come_back();
    world.pass(TRIP_TIMEOUT * 2);
    assert_eq!(world.handled(), 990);
}

#[test]
fn a_panic_is_a_failure_of_that_message_alone() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.publish("good", 200);
    world.respond(|body| {
        if body == "bad0" {
            std::panic::resume_unwind(Box::new(()))
        } else {
            Ok(())
        }
    });
    world.subscribe(concurrency(4));
    world.pass(secs(31));
    assert_eq!(
        (world.handled(), world.dead_letters()),
        (200, vec!["bad0 FUSEBOX:PANIC".into()])
    );
}

#[test]
fn a_lone_bad_message_stays_held_unless_it_is_given_up() {
    for (give_up_after, dead) in [(None, 0), (Some(secs(100)), 1)] {
        let mut world = World::new(1);
        world.publish("bad", 1);
        world.respond(failing_bad_ones(500));
        world.subscribe(Settings {
            give_up_after,
            ..Settings::default()
        });
        world.pass(secs(99));
        assert!(world.dead_letters().is_empty());
        world.pass(secs(600));
        assert_eq!(
            (world.dead_letters().len(), world.queue.backlog()),
            (dead, 1 - dead)
        );
    }
}

#[test]
fn a_message_that_trips_the_breaker_as_it_is_given_up_ends_in_one_place() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.respond(failing_bad_ones(500));
    let (breaker, _) = world.subscribe(Settings {
        give_up_after: Some(secs(2)),
        ..Settings::default()
    });
    world.pass(secs(20));
    assert_eq!((world.attempts(), breaker.state()), (3, State::Open));
    assert_eq!(
        (world.dead_letters(), world.queue.backlog()),
        (vec!["bad0 HTTP:500".into()], 0)
    );
}

#[test]
fn a_held_message_that_others_have_overtaken_cannot_reopen_the_breaker() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.publish("good", 1);
    world.respond(failing_bad_ones(500));
    let (breaker, _) = world.subscribe(concurrency(1));
    world.pass(TRIP_TIMEOUT * 4);
    assert_eq!(breaker.state(), State::Closed);

    breaker.transition_to(State::Open);
    let before = world.attempts();
    world.pass(TRIP_TIMEOUT * 3 + secs(5));
    assert_eq!(
        (world.attempts() - before, breaker.state()),
        (3, State::HalfOpen)
    );
    world.publish("good", 1);
    world.pass(secs(1));
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn a_dead_letter_that_is_refused_is_kept_and_sent_again() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.respond(failing_bad_ones(400));
    world.queue.refuse_dead_letters(true);
    world.subscribe(Settings::default());
    world.pass(secs(100));
    assert_eq!((world.attempts(), world.queue.backlog()), (1, 1));
    world.queue.refuse_dead_letters(false);
    world.pass(secs(6));
    assert_eq!(
        (world.dead_letters(), world.queue.backlog()),
        (vec!["bad0 HTTP:400".into()], 0)
    );
}

#[test]
fn a_success_that_began_before_a_failure_does_not_clear_the_dependency() {
    let mut world = World::new(1);
    world.publish("bad", 1);
    world.publish("good", 1);
    world.respond(failing_bad_ones(500));
    let (breaker, _) = world.subscribe(concurrency(2));
    world.pass(secs(20));
    assert_eq!((world.handled(), breaker.state()), (1, State::Open));
}
