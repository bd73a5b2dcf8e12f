use fusebox::breaker::Cause;
use fusebox::clock::Time;
use fusebox::events::{CallReport, Event, EventKind, EventSettings, Interest};
use fusebox::{ErrorType, Pattern};

use super::*;
use crate::support::Task;

fn label(event: &Event) -> &'static str {
    match &event.kind {
        EventKind::Success(_) => "success",
        EventKind::Failure(_) => "failure",
        EventKind::Ignored(_) => "ignored",
        EventKind::Refused => "refused",
        EventKind::LimitReached(_) => "limit",
        EventKind::Transition(transition) => transition.to.as_str(),
        EventKind::Reset => "reset",
        other => panic!("a breaker reported {other:?}"),
    }
}

fn labels(breaker: &Breaker) -> Vec<&'static str> {
    breaker.events().iter().map(label).collect()
}

#[test]
fn by_default_failures_and_changes_are_kept_in_order() {
    let (breaker, _) = breaker();
    succeed(&breaker, 3);
    record(&breaker, &Outcome::Ignored, 1);
    fail(&breaker, 3);
    breaker.try_acquire().unwrap_err();
    breaker.reset();
    let expected = [
        "ignored", "failure", "failure", "failure", "limit", "OPEN", "CLOSED", "reset",
    ];
    assert_eq!(labels(&breaker), expected);
}

#[test]
fn a_failure_reports_its_type_and_duration() {
    let (breaker, clock) = breaker_with(|builder| builder.rule(TIMED));
    let permit = breaker.try_acquire().unwrap();
    clock.advance(millis(40));
    permit.record(Outcome::of_status(503));
    let report = CallReport {
        elapsed: Some(millis(40)),
        error: Some(ErrorType::http(503)),
    };
    assert_eq!(breaker.events()[0].kind, EventKind::Failure(report));
}

#[test]
fn a_flood_of_calls_pushes_no_transition_out() {
    let (breaker, _) = breaker_with(|builder| {
        builder.events(EventSettings {
            buffer: 2,
            routine: true,
        })
    });
    succeed(&breaker, 100);
    assert_eq!(labels(&breaker), ["success", "success"]);
    trip(&breaker);
    (0..100).for_each(|_| drop(breaker.try_acquire()));
    assert_eq!(
        labels(&breaker),
        ["failure", "failure", "limit", "OPEN", "refused", "refused"]
    );
}

#[test]
fn timed_transitions_are_reported_on_time_with_no_traffic() {
    let (breaker, clock) = breaker_with(|builder| {
        builder
            .automatic_half_open(true)
            .half_open_limit(secs(2), State::Open)
    });
    trip(&breaker);
    let events = breaker.subscribe(Interest::Changes);
    let drain = || {
        let events = std::iter::from_fn(|| events.try_next());
        events
            .map(|event| (label(&event), (event.at - Time::ZERO).as_secs()))
            .collect::<Vec<_>>()
    };
    clock.advance(millis(4999));
    assert_eq!(drain(), []);
    clock.advance(millis(1));
    assert_eq!(drain(), [("HALF_OPEN", 5)]);
    clock.advance(secs(8));
    assert_eq!(drain(), [("OPEN", 7), ("HALF_OPEN", 12)]);
}

#[test]
fn the_system_clock_reports_half_open_with_no_runtime() {
    let builder = Breaker::builder("backend")
        .open_wait(millis(5))
        .automatic_half_open(true);
    let breaker = builder.build().unwrap();
    let events = breaker.subscribe(Interest::Changes);
    breaker.transition_to(State::Open);
    let [opened, half_opened] = [(); 2].map(|()| events.next_blocking().unwrap());
    assert_eq!(
        (label(&half_opened), half_opened.at - opened.at),
        ("HALF_OPEN", millis(5))
    );
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn the_tokio_clock_reports_half_open_in_paused_time() {
    let clock = fusebox::Clock::tokio(tokio::runtime::Handle::current());
    let breaker = Breaker::builder("backend")
        .automatic_half_open(true)
        .clock(&clock);
    let breaker = breaker.initial_state(State::Open).build().unwrap();
    assert_eq!(breaker.watch().changed().await.state, State::HalfOpen);
    assert_eq!(clock.now() - Time::ZERO, secs(60));
}

#[test]
fn a_slow_subscriber_loses_the_oldest_and_is_told() {
    let (breaker, _) = breaker_with(|builder| builder.initial_state(State::MetricsOnly));
    let events = breaker.subscribe(Interest::Everything);
    record(&breaker, &Outcome::Ignored, 2000);
    breaker.transition_to(State::Disabled);
    drop(breaker);
    let received: Vec<_> = std::iter::from_fn(|| events.next_blocking()).collect();
    assert_eq!((received.len(), events.missed()), (1024, 2001 - 1024));
    assert_eq!(label(received.last().unwrap()), "DISABLED");
}

#[test]
fn a_flood_pushes_no_transition_out_of_a_subscription() {
    let (breaker, _) = breaker();
    let events = breaker.subscribe(Interest::Everything);
    breaker.transition_to(State::MetricsOnly);
    record(&breaker, &Outcome::Ignored, 5000);
    assert_eq!(label(&events.try_next().unwrap()), "METRICS_ONLY");
    assert_eq!(events.missed(), 5000 - 1024);
}

#[test]
fn metrics_only_reports_a_limit_once_for_each_stay() {
    let (breaker, _) = breaker();
    for stay in 1..=2 {
        breaker.transition_to(State::MetricsOnly);
        fail(&breaker, 30);
        assert_eq!(breaker.state(), State::MetricsOnly);
        assert_eq!(
            labels(&breaker)
                .iter()
                .filter(|label| **label == "limit")
                .count(),
            stay
        );
    }
}

#[test]
fn a_watch_wakes_on_a_change_and_skips_to_the_latest() {
    let (breaker, _) = breaker();
    let mut watch = breaker.watch();
    let mut changed = Task::waiting(watch.changed());
    trip(&breaker);
    breaker.transition_to(State::Disabled);
    let status = changed.run().unwrap();
    assert_eq!(
        (status.state, status.cause),
        (State::Disabled, Cause::Manual)
    );
    drop(changed);
    Task::waiting(watch.changed());
}
