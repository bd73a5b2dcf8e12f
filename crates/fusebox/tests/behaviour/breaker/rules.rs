//! Each rule at its exact thresholds. A story is a list of steps: `s` and `f` are a quick success
//! and a quick failure, `20s` is twenty of them, `s@150` takes 150 ms, `+100` lets 100 ms pass, `x`
//! is a call that must be refused, `=2/5` checks that the window has 2 failures in 5 calls, and a
//! state's name checks that.

use fusebox::breaker::{
    Consecutive, Count, Grade, Hystrix, RuleSettings, Sentinel, Settings, SpringRetry,
};
use fusebox::{ErrorFilter, ErrorType, Pattern};

use super::*;

#[track_caller]
fn tell(rule: impl Into<RuleSettings>, stories: &[&str]) {
    let rule = rule.into();
    for story in stories {
        let clock = ManualClock::new();
        let breaker = Breaker::builder("backend")
            .rule(rule.clone())
            .clock(&clock)
            .build()
            .unwrap();
        for (index, step) in story.split(' ').enumerate() {
            let place = format!("step {index} of {story:?}");
            if let Some(wait) = step.strip_prefix('+') {
                clock.advance(millis(wait.parse().unwrap()));
            } else if let Some(counts) = step.strip_prefix('=') {
                let window = breaker.metrics().window;
                assert_eq!(
                    format!("{}/{}", window.failed, window.calls),
                    counts,
                    "{place}"
                );
            } else if step == "x" {
                assert!(breaker.try_acquire().is_err(), "{place}");
            } else if step.starts_with(char::is_uppercase) {
                assert_eq!(breaker.state().as_str(), step, "{place}");
            } else {
                let (calls, took) = step.split_once('@').unwrap_or((step, "0"));
                let (times, kind) = calls.split_at(calls.len() - 1);
                for _ in 0..times.parse().unwrap_or(1) {
                    let permit = breaker.try_acquire().expect(&place);
                    clock.advance(millis(took.parse().unwrap()));
                    permit.record(if kind == "f" {
                        Outcome::Failure
                    } else {
                        Outcome::Success
                    });
                }
            }
        }
    }
}

#[test]
fn consecutive() {
    tell(
        Consecutive { failures: 3 },
        &[
            "2f CLOSED f OPEN",
            "2f s 2f 50s 2f CLOSED +3600000 f OPEN",
            "3f +59999 x +1 s CLOSED 2f CLOSED",
            "3f +60000 f OPEN +59999 x +1 s CLOSED",
        ],
    );
}

#[test]
fn count() {
    tell(
        Count {
            failures: 3,
            period: secs(10),
            successes: 2,
        },
        &[
            "f 100s f 100s CLOSED f OPEN",
            "f +5000 f +4999 f OPEN",
            "f +5000 f +5000 f CLOSED +4999 f OPEN",
            "3f +60000 s HALF_OPEN s CLOSED",
            "3f +60000 s f OPEN +60000 f OPEN",
        ],
    );
}

#[test]
fn hystrix() {
    tell(
        Hystrix::default(),
        &[
            "19f CLOSED s OPEN",
            "11s 9f CLOSED f CLOSED f OPEN",
            "19f +9999 f OPEN",
            "19f +10000 f CLOSED",
            "100s +5000 20s +5000 19f CLOSED f OPEN",
            "20f +5000 x +1 s CLOSED 19f CLOSED",
            "20f +5001 f OPEN +5000 x",
        ],
    );
    tell(
        Hystrix {
            minimum_calls: 100,
            failure_rate: 29,
            ..Hystrix::default()
        },
        &["71s 29f CLOSED f OPEN"],
    );
}

#[test]
fn sentinel_slow_ratio() {
    let rule = |ratio| {
        Sentinel::new(
            Grade::SlowRatio {
                over: millis(50),
                ratio,
            },
            secs(10),
        )
    };
    tell(
        rule(0.5),
        &[
            "3s 3s@51 CLOSED s@51 OPEN",
            "10s@50 10f CLOSED",
            "5s@51 OPEN +9999 x +1 f CLOSED",
            "5s@51 +10000 s@51 OPEN",
        ],
    );
    tell(rule(1.0), &["4s@51 CLOSED s@51 OPEN", "s 15s@51 CLOSED"]);
}

#[test]
fn sentinel_error_ratio() {
    let rule = |ratio| Sentinel::new(Grade::ErrorRatio(ratio), secs(10));
    tell(
        rule(0.5),
        &[
            "3s 3f CLOSED f OPEN",
            "4f CLOSED s OPEN",
            "+999 4f +1 4f CLOSED +999 f OPEN",
        ],
    );
    tell(rule(1.0), &["100f CLOSED"]);
}

#[test]
fn sentinel_error_count() {
    tell(
        Sentinel::new(Grade::ErrorCount(5), secs(10)),
        &[
            "5f 100s CLOSED f OPEN +10000 f OPEN +10000 s@9000 CLOSED",
            "5f +1000 5f CLOSED",
        ],
    );
}

#[test]
fn of_several_sentinel_rules_the_one_that_trips_sets_the_wait_and_judges_the_probe() {
    let slow = Sentinel::new(
        Grade::SlowRatio {
            over: millis(50),
            ratio: 1.0,
        },
        secs(2),
    );
    let errors = Sentinel::new(Grade::ErrorCount(4), secs(30));
    tell(
        RuleSettings::Sentinel(vec![slow, errors]),
        &[
            "5s@51 +1999 x +1 f CLOSED",
            "5f +29999 x +1 f OPEN +30000 s@51 CLOSED",
        ],
    );
}

#[test]
fn spring_retry() {
    tell(
        SpringRetry::default(),
        &[
            "f 100s f 100s CLOSED f OPEN",
            "2f +5000 f OPEN",
            "2f +5001 2f CLOSED f OPEN",
            "+70000 s +4000 2f +1001 f CLOSED",
            "3f +20000 x +1 f CLOSED f CLOSED f OPEN",
        ],
    );
}

#[test]
fn a_rule_with_one_probe_admits_one_and_each_names_itself() {
    let sentinel = Sentinel::new(Grade::ErrorCount(5), WAIT);
    for (rule, reason) in [
        (
            Consecutive { failures: 3 }.into(),
            "failures in a row 3 against a limit of 3 (rule `consecutive`)",
        ),
        (
            Count::default().into(),
            "recent failures 5 against a limit of 5 (rule `count`)",
        ),
        (
            Hystrix::default().into(),
            "failure rate 100% against a limit of 50% (rule `hystrix`)",
        ),
        (
            Sentinel::new(Grade::ErrorRatio(0.25), WAIT).into(),
            "failure rate 100% against a limit of 25% (rule `sentinel`)",
        ),
        (
            RuleSettings::from(sentinel),
            "failures 6 against a limit of 5 (rule `sentinel`)",
        ),
    ] {
        let (breaker, clock) = breaker_with(|builder| builder.rule(rule));
        while breaker.state() == State::Closed {
            fail(&breaker, 1);
        }
        clock.advance(2 * WAIT);
        let _probe = breaker.try_acquire().unwrap();
        assert_eq!(
            breaker.try_acquire().unwrap_err().cause().to_string(),
            reason
        );
    }
}

#[test]
fn an_unlisted_error_can_leave_a_streak_as_it_is() {
    let errors = ErrorFilter {
        record: vec![ErrorType::http(503)],
        ignore_unlisted: true,
        ..ErrorFilter::default()
    };
    let rule = Consecutive { failures: 2 }.into();
    let (breaker, _) = breaker_with(|builder| {
        builder.settings(Settings {
            rule,
            errors,
            ..Settings::default()
        })
    });
    for (status, state) in [
        (503, "CLOSED"),
        (404, "CLOSED"),
        (503, "CLOSED"),
        (500, "CLOSED"),
        (503, "OPEN"),
    ] {
        record(&breaker, &Outcome::of_status(status), 1);
        assert_eq!(breaker.state().as_str(), state);
    }
}

#[test]
fn a_reload_keeps_each_rules_memory_and_can_change_the_rule() {
    let sentinel = |limit| Sentinel {
        minimum_calls: 1,
        ..Sentinel::new(Grade::ErrorCount(limit), WAIT)
    };
    let rules: [fn(u32) -> RuleSettings; 4] = [
        |failures| Consecutive { failures }.into(),
        |failures| {
            Count {
                failures,
                ..Count::default()
            }
            .into()
        },
        |minimum_calls| {
            Hystrix {
                minimum_calls,
                ..Hystrix::default()
            }
            .into()
        },
        |failures| {
            SpringRetry {
                failures,
                ..SpringRetry::default()
            }
            .into()
        },
    ];
    let (breaker, _) = breaker();
    let changes = rules.map(|rule| [rule(9), rule(3)]).into_iter();
    for [lax, strict] in changes.chain([[sentinel(8).into(), sentinel(2).into()]]) {
        breaker.reset();
        for (rule, failures) in [(lax, 2), (strict, 1)] {
            breaker
                .reconfigure(Settings {
                    rule,
                    ..breaker.settings()
                })
                .unwrap();
            fail(&breaker, failures);
        }
        assert_eq!(
            breaker.state(),
            State::Open,
            "{:?}",
            breaker.settings().rule
        );
    }
}

#[test]
fn bad_settings_of_each_rule_are_named() {
    for (setting, rule) in [
        ("failures", Consecutive { failures: 0 }.into()),
        (
            "period",
            Count {
                period: secs(0),
                ..Count::default()
            }
            .into(),
        ),
        (
            "buckets",
            Hystrix {
                buckets: 0,
                ..Hystrix::default()
            }
            .into(),
        ),
        (
            "window / buckets",
            Hystrix {
                window: millis(5),
                ..Hystrix::default()
            }
            .into(),
        ),
        ("grade", Sentinel::new(Grade::ErrorRatio(1.5), WAIT).into()),
        ("rule", RuleSettings::Sentinel(Vec::new())),
        (
            "window",
            SpringRetry {
                window: secs(0),
                failures: 1,
            }
            .into(),
        ),
    ] {
        assert_eq!(
            Breaker::builder("backend")
                .rule(rule)
                .build()
                .unwrap_err()
                .setting,
            setting
        );
    }
}

#[test]
fn each_rule_shows_what_it_remembers_and_forgets_it_once_it_has_opened() {
    tell(
        Consecutive { failures: 3 },
        &["f s 2f =2/2 f =3/3 +60000 s =0/0"],
    );
    tell(Count::default(), &["f s +30000 f =2/2 +30000 =1/1"]);
    tell(
        Count {
            period: secs(3600),
            ..Count::default()
        },
        &["5f +60000 s 4f CLOSED"],
    );
    tell(Hystrix::default(), &["30s 2f =2/32 +10000 =0/0"]);
    tell(
        Sentinel {
            interval: secs(60),
            ..Sentinel::new(Grade::ErrorRatio(0.5), secs(1))
        },
        &["30s 30f =30/60 f OPEN +1000 s =0/0 4f CLOSED"],
    );
    tell(
        SpringRetry {
            failures: 3,
            window: secs(60),
        },
        &["30s f =1/31 +60000 =1/31 +1 =0/0", "3f +20001 2f CLOSED"],
    );
}

#[test]
fn the_count_rule_lets_all_its_probes_out_at_once() {
    let (breaker, clock) = breaker_with(|builder| {
        builder.rule(Count {
            successes: 3,
            ..Count::default()
        })
    });
    trip_and_wait(&breaker, &clock);
    assert_eq!(
        [(); 5]
            .map(|()| breaker.try_acquire())
            .iter()
            .flatten()
            .count(),
        3
    );
}

#[test]
fn each_sentinel_rule_has_its_own_idea_of_slow() {
    let rule = |over, ratio| {
        Sentinel::new(
            Grade::SlowRatio {
                over: millis(over),
                ratio,
            },
            WAIT,
        )
    };
    tell(
        RuleSettings::Sentinel(vec![rule(10, 0.9), rule(50, 0.2)]),
        &["3s 3s@20 CLOSED", "3s 2s@51 OPEN"],
    );
}
