//! Loom runs these through every interleaving of the real atomics and the real lock.

use std::time::Duration;

use loom::thread;

use super::{Rate, Settings, State, Window};
use crate::events::EventKind;
use crate::{Breaker, ManualClock, Outcome, Pattern};

const WAIT: Duration = Duration::from_secs(5);

fn rate(size: u32, failure_rate: f32, probes: u32) -> Rate {
    Rate {
        window: Window::Calls(size),
        minimum_calls: 2,
        failure_rate,
        slow_calls: None,
        probes,
    }
}

fn breaker(rate: Rate, clock: &ManualClock) -> Breaker {
    Breaker::builder("model")
        .rule(rate)
        .open_wait(WAIT)
        .clock(clock)
        .build()
        .unwrap()
}

/// Makes the calls, and returns how many were admitted.
fn call(breaker: &Breaker, outcome: &Outcome, times: usize) -> u64 {
    let permits = (0..times).filter_map(|_| breaker.try_acquire().ok());
    permits.map(|permit| permit.record(outcome.clone())).count() as u64
}

fn spawn<T: 'static>(
    breaker: &Breaker,
    work: impl FnOnce(&Breaker) -> T + 'static,
) -> thread::JoinHandle<T> {
    let breaker = breaker.clone();
    thread::spawn(move || work(&breaker))
}

fn transitions_to(breaker: &Breaker, state: State) -> usize {
    let is_match = |kind: &EventKind| matches!(kind, EventKind::Transition(transition) if transition.to == state);
    breaker
        .events()
        .iter()
        .filter(|event| is_match(&event.kind))
        .count()
}

#[test]
fn racing_failures_trip_once() {
    loom::model(|| {
        let breaker = breaker(rate(2, 50.0, 1), &ManualClock::new());
        call(&breaker, &Outcome::Success, 2);
        let other = spawn(&breaker, |breaker| call(breaker, &Outcome::Failure, 1));
        let admitted = call(&breaker, &Outcome::Failure, 1) + other.join().unwrap();

        let metrics = breaker.metrics();
        assert_eq!(transitions_to(&breaker, State::Open), 1);
        assert_eq!((metrics.window.calls, metrics.window.failed), (2, 1));
        assert_eq!(
            (metrics.totals.failures, metrics.totals.refusals),
            (admitted, 2 - admitted)
        );
    });
}

#[test]
fn racing_callers_get_no_more_probes_than_permitted() {
    loom::model(|| {
        let clock = ManualClock::new();
        let breaker = breaker(rate(2, 50.0, 2), &clock);
        call(&breaker, &Outcome::Failure, 2);
        clock.advance(2 * WAIT);
        let take_two = |breaker: &Breaker| {
            [(); 2].map(|()| breaker.try_acquire().ok().map(|permit| permit.into_owned()))
        };
        let other = spawn(&breaker, take_two);
        let permits = [take_two(&breaker), other.join().unwrap()];

        assert_eq!(permits.iter().flatten().flatten().count(), 2);
        assert_eq!(transitions_to(&breaker, State::HalfOpen), 1);
        assert_eq!(breaker.metrics().totals.refusals, 2);
    });
}

#[test]
fn a_released_probe_frees_exactly_one_slot() {
    loom::model(|| {
        let clock = ManualClock::new();
        let breaker = breaker(rate(2, 50.0, 1), &clock);
        call(&breaker, &Outcome::Failure, 2);
        clock.advance(2 * WAIT);
        let probe = breaker.try_acquire().unwrap().into_owned();
        let other = spawn(&breaker, |_| probe.release());
        let racing = [breaker.try_acquire().ok(), breaker.try_acquire().ok()];
        other.join().unwrap();
        let after = breaker.try_acquire().ok();

        assert_eq!(racing.iter().chain([&after]).flatten().count(), 1);
    });
}

#[test]
fn batched_successes_are_never_lost() {
    loom::model(|| {
        let breaker = breaker(rate(100, 100.0, 1), &ManualClock::new());
        call(&breaker, &Outcome::Success, 2);
        let other = spawn(&breaker, |breaker| call(breaker, &Outcome::Success, 3));
        call(&breaker, &Outcome::Failure, 1);
        call(&breaker, &Outcome::Success, 1);
        other.join().unwrap();

        let metrics = breaker.metrics();
        assert_eq!((metrics.window.calls, metrics.window.failed), (7, 1));
        assert_eq!((metrics.totals.successes, metrics.totals.failures), (6, 1));
    });
}

#[test]
fn a_success_racing_a_transition_stays_out_of_the_new_window() {
    loom::model(|| {
        let breaker = breaker(rate(100, 50.0, 1), &ManualClock::new());
        call(&breaker, &Outcome::Success, 2);
        let early = breaker.try_acquire().unwrap();
        let other = spawn(&breaker, |breaker| {
            breaker.reset();
            call(breaker, &Outcome::Success, 3)
        });
        early.record(Outcome::Success);
        other.join().unwrap();
        call(&breaker, &Outcome::Success, 2);

        let metrics = breaker.metrics();
        assert_eq!((metrics.window.calls, metrics.totals.successes), (5, 8));
    });
}

#[test]
fn a_success_racing_a_trip_is_no_probe() {
    loom::model(|| {
        let clock = ManualClock::new();
        let breaker = breaker(rate(2, 50.0, 1), &clock);
        call(&breaker, &Outcome::Success, 2);
        let early = breaker.try_acquire().unwrap();
        let other = spawn(&breaker, move |breaker| {
            call(breaker, &Outcome::Failure, 1);
            clock.advance(2 * WAIT);
            breaker.try_acquire().unwrap().into_owned()
        });
        early.record(Outcome::Success);
        let _probe = other.join().unwrap();

        let metrics = breaker.metrics();
        assert_eq!(metrics.status.state, State::HalfOpen);
        assert_eq!((metrics.window.calls, metrics.totals.successes), (0, 3));
    });
}

#[test]
fn a_success_racing_a_reload_is_counted_once() {
    loom::model(|| {
        let breaker = breaker(rate(10, 50.0, 1), &ManualClock::new());
        call(&breaker, &Outcome::Success, 2);
        let other = spawn(&breaker, |breaker| {
            breaker.reconfigure(Settings {
                rule: rate(20, 30.0, 1).into(),
                ..Settings::default()
            })
        });
        call(&breaker, &Outcome::Success, 2);
        other.join().unwrap().unwrap();

        let metrics = breaker.metrics();
        assert_eq!((metrics.window.calls, metrics.totals.successes), (4, 4));
    });
}
