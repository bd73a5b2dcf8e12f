use fusebox::breaker::{Counts, Settings};
use fusebox::events::EventSettings;
use fusebox::{Backoff, Pattern};

use super::*;

fn change_rule(breaker: &Breaker, rate: Rate) {
    breaker
        .reconfigure(Settings {
            rule: rate.into(),
            ..breaker.settings()
        })
        .unwrap();
}

#[test]
fn a_bad_setting_is_an_error_that_names_it() {
    let builder = || Breaker::builder("backend");
    let slow = |over, rate| Rate {
        slow_calls: Some(SlowCalls { over, rate }),
        ..RATE
    };
    for (setting, builder) in [
        (
            "window",
            builder().rule(Rate {
                window: Window::Calls(0),
                ..RATE
            }),
        ),
        (
            "window",
            builder().rule(Rate {
                window: Window::Seconds(u32::MAX),
                ..RATE
            }),
        ),
        (
            "minimum_calls",
            builder().rule(Rate {
                minimum_calls: 0,
                ..RATE
            }),
        ),
        (
            "failure_rate",
            builder().rule(Rate {
                failure_rate: 0.0,
                ..RATE
            }),
        ),
        (
            "failure_rate",
            builder().rule(Rate {
                failure_rate: 100.1,
                ..RATE
            }),
        ),
        (
            "failure_rate",
            builder().rule(Rate {
                failure_rate: f32::NAN,
                ..RATE
            }),
        ),
        ("slow_calls.over", builder().rule(slow(secs(0), 50.0))),
        ("slow_calls.rate", builder().rule(slow(secs(1), -1.0))),
        ("probes", builder().rule(Rate { probes: 0, ..RATE })),
        ("open_wait", builder().open_wait(secs(0))),
        (
            "open_wait",
            builder().open_wait(Backoff::exponential(WAIT, f64::INFINITY)),
        ),
        (
            "open_wait",
            builder().open_wait(Backoff::fixed(WAIT).jitter(1.0)),
        ),
        (
            "open_wait.max",
            builder().open_wait(Backoff::fixed(WAIT).max(secs(0))),
        ),
        (
            "half_open_limit.after",
            builder().half_open_limit(secs(0), State::Open),
        ),
        (
            "half_open_limit.then",
            builder().half_open_limit(WAIT, State::HalfOpen),
        ),
        ("probe_timeout", builder().probe_timeout(secs(0))),
        (
            "events.buffer",
            builder().events(EventSettings {
                buffer: 0,
                routine: false,
            }),
        ),
    ] {
        assert_eq!(builder.build().unwrap_err().setting, setting);
    }
}

#[test]
fn the_longest_durations_mean_never() {
    let (breaker, clock) = breaker_with(|builder| {
        let forever = Some(SlowCalls {
            over: Duration::MAX,
            rate: 1.0,
        });
        builder
            .rule(Rate {
                slow_calls: forever,
                ..RATE
            })
            .open_wait(Duration::MAX)
            .automatic_half_open(true)
            .half_open_limit(Duration::MAX, State::Open)
            .probe_timeout(Duration::MAX)
    });
    trip(&breaker);
    clock.advance(secs(100 * 365 * 86_400));
    assert!(breaker.try_acquire().is_err());
}

#[test]
fn an_open_breaker_keeps_its_timer_and_then_uses_the_new_threshold() {
    let (breaker, clock) = breaker();
    trip(&breaker);
    let before = breaker.status();
    clock.advance(secs(2));
    let rule = Rate {
        failure_rate: 30.0,
        ..RATE
    }
    .into();
    let open_wait = Some(secs(60).into());
    breaker
        .reconfigure(Settings {
            rule,
            open_wait,
            ..breaker.settings()
        })
        .unwrap();
    assert_eq!(breaker.status(), before);

    clock.advance(secs(4));
    succeed(&breaker, 2);
    fail(&breaker, 1);
    assert_eq!(breaker.status().probe_at, Some(clock.now() + secs(60)));
}

#[test]
fn a_resized_window_keeps_the_latest_calls_that_fit() {
    let (breaker, _) = breaker();
    succeed(&breaker, 23);
    fail(&breaker, 2);
    succeed(&breaker, 5);
    change_rule(
        &breaker,
        Rate {
            window: Window::Calls(6),
            ..RATE
        },
    );
    assert_eq!(
        breaker.metrics().window,
        Counts {
            calls: 6,
            failed: 1,
            ..Counts::default()
        }
    );
    change_rule(
        &breaker,
        Rate {
            window: Window::Calls(200),
            ..RATE
        },
    );
    succeed(&breaker, 194);
    assert_eq!(
        breaker.metrics().window,
        Counts {
            calls: 200,
            failed: 1,
            ..Counts::default()
        }
    );
    succeed(&breaker, 1);
    assert_eq!(breaker.metrics().window.failed, 0);
}

#[test]
fn after_a_reload_even_a_success_is_judged_by_the_new_threshold() {
    let (breaker, _) = breaker();
    succeed(&breaker, 10);
    fail(&breaker, 3);
    change_rule(
        &breaker,
        Rate {
            failure_rate: 30.0,
            ..RATE
        },
    );
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn a_reload_that_lowers_the_probes_leaves_no_breaker_stuck() {
    let (breaker, clock) = breaker();
    trip_and_wait(&breaker, &clock);
    succeed(&breaker, 2);
    change_rule(&breaker, Rate { probes: 1, ..RATE });
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn a_reload_invents_no_transitions_in_the_past() {
    let (breaker, clock) = breaker_with(|builder| builder.half_open_limit(secs(2), State::Open));
    trip(&breaker);
    clock.advance(secs(3600));
    breaker
        .reconfigure(Settings {
            automatic_half_open: true,
            ..breaker.settings()
        })
        .unwrap();
    assert_eq!(
        (breaker.state(), breaker.status().since),
        (State::HalfOpen, clock.now())
    );
}

#[test]
fn only_clones_are_equal() {
    let (one, _) = breaker();
    let (other, _) = breaker();
    assert!(one == one.clone() && one != other);
}

#[test]
fn a_bad_reload_changes_nothing() {
    let (breaker, _) = breaker();
    let before = breaker.settings();
    let bad = Settings {
        latency: true,
        probe_timeout: secs(0),
        ..before.clone()
    };
    assert_eq!(
        Breaker::validate(&bad).unwrap_err(),
        breaker.reconfigure(bad).unwrap_err()
    );
    assert_eq!(breaker.settings(), before);
}
