mod calls;
mod control;
mod custom_rule;
mod events;
mod footprint;
mod half_open;
mod metrics;
mod naive_window;
mod rules;
mod settings;
mod threads;

use std::time::Duration;

use fusebox::breaker::{Rate, SlowCalls, State, Window};
use fusebox::{Breaker, Builder, ManualClock, Outcome};

use crate::support::{millis, secs};

const WAIT: Duration = secs(5);

const RATE: Rate = Rate {
    window: Window::Calls(10),
    minimum_calls: 5,
    failure_rate: 50.0,
    slow_calls: None,
    probes: 3,
};

const TIMED: Rate = Rate {
    slow_calls: Some(SlowCalls {
        over: secs(1),
        rate: 50.0,
    }),
    ..RATE
};

/// A breaker with [`RATE`] and [`WAIT`], as changed by `customise`.
fn breaker_with(
    customise: impl FnOnce(Builder<Breaker>) -> Builder<Breaker>,
) -> (Breaker, ManualClock) {
    let clock = ManualClock::new();
    let builder = Breaker::builder("backend")
        .rule(RATE)
        .open_wait(WAIT)
        .clock(&clock);
    (customise(builder).build().unwrap(), clock)
}

fn breaker() -> (Breaker, ManualClock) {
    breaker_with(|builder| builder)
}

#[track_caller]
fn record(breaker: &Breaker, outcome: &Outcome, times: usize) {
    for _ in 0..times {
        breaker.try_acquire().unwrap().record(outcome.clone());
    }
}

#[track_caller]
fn succeed(breaker: &Breaker, times: usize) {
    record(breaker, &Outcome::Success, times);
}

#[track_caller]
fn fail(breaker: &Breaker, times: usize) {
    record(breaker, &Outcome::Failure, times);
}

#[track_caller]
fn trip(breaker: &Breaker) {
    fail(breaker, 5);
    assert_eq!(breaker.state(), State::Open);
}

/// Trips the breaker and waits, so that the next call is a probe.
#[track_caller]
fn trip_and_wait(breaker: &Breaker, clock: &ManualClock) {
    trip(breaker);
    clock.advance(WAIT + millis(1));
}
