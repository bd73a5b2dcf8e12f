//! What a breaker tells a rule of the user's own.

use std::sync::{Arc, Mutex};

use fusebox::breaker::{
    Call, Counts, Criterion, Needs, ProbeVerdict, Rule, RuleSettings, Settings, Verdict,
};
use fusebox::clock::Time;
use fusebox::events::EventSettings;
use fusebox::{Clock, Pattern};

use super::*;

/// A rule that gives one verdict on everything, and records the calls that it gets.
#[derive(Clone, Debug)]
struct SpyRule {
    verdict: Verdict,
    needs: Needs,
    told: Arc<Mutex<Vec<String>>>,
    latest: Arc<Mutex<Time>>,
}

impl SpyRule {
    fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            needs: Needs::default(),
            told: Arc::default(),
            latest: Arc::default(),
        }
    }

    fn breaker(&self) -> (Breaker, ManualClock) {
        breaker_with(|builder| builder.rule(RuleSettings::custom(self.clone())))
    }

    fn story(&self) -> String {
        std::mem::take(&mut *self.told.lock().unwrap()).join(" ")
    }
}

impl Rule for SpyRule {
    fn needs(&self) -> Needs {
        self.needs
    }

    fn record(&mut self, call: Call) -> Verdict {
        self.told
            .lock()
            .unwrap()
            .push(if call.failed { "f" } else { "s" }.into());
        *self.latest.lock().unwrap() = call.at;
        self.verdict
    }

    fn record_successes(&mut self, count: u64) {
        self.told.lock().unwrap().push(format!("{count}s"));
    }

    fn record_probe(&mut self, call: Call, _: Counts) -> ProbeVerdict {
        ProbeVerdict::of_one(call.failed, &const { Criterion::bad_probes("spy") })
    }

    fn window(&self, _: Time) -> Counts {
        Counts::default()
    }

    fn clear(&mut self) {}
}

#[test]
fn successes_come_in_batches_for_as_long_as_the_rule_allows() {
    for slow_after in [None, Some(secs(1))] {
        for (verdict, story) in [
            (Verdict::Healthy, "s s s f s s s f"),
            (Verdict::HealthyUntil(Time::NEVER), "s 2s f 3s f"),
            (
                Verdict::HealthyUntil(Time::ZERO + secs(1)),
                "s 2s f 1s s s f",
            ),
        ] {
            let needs = Needs {
                slow_after,
                ..Needs::default()
            };
            let spy = SpyRule {
                needs,
                ..SpyRule::new(verdict)
            };
            let (breaker, clock) = spy.breaker();
            succeed(&breaker, 3);
            fail(&breaker, 1);
            succeed(&breaker, 1);
            clock.advance(secs(1));
            succeed(&breaker, 2);
            fail(&breaker, 1);
            assert_eq!(spy.story(), story);
        }
    }
}

#[test]
fn routine_events_end_the_batches() {
    let spy = SpyRule::new(Verdict::HealthyUntil(Time::NEVER));
    let (breaker, _) = spy.breaker();
    succeed(&breaker, 3);
    let events = EventSettings {
        routine: true,
        ..EventSettings::default()
    };
    breaker
        .reconfigure(Settings {
            events,
            ..breaker.settings()
        })
        .unwrap();
    succeed(&breaker, 3);
    assert_eq!(
        (spy.story().as_str(), breaker.events().len()),
        ("s 2s s s s", 3)
    );
}

#[test]
fn a_calls_time_is_exact_if_the_rule_needs_that_and_never_goes_back() {
    for exact_time in [true, false] {
        let needs = Needs {
            exact_time,
            ..Needs::default()
        };
        let spy = SpyRule {
            needs,
            ..SpyRule::new(Verdict::Healthy)
        };
        let before_building = Clock::system().now();
        let breaker = Breaker::builder("backend").rule(RuleSettings::custom(spy.clone()));
        let breaker = breaker.build().unwrap();
        let before_calling = Clock::system().now();
        fail(&breaker, 1);
        let earliest = if exact_time {
            before_calling
        } else {
            before_building
        };
        assert!(*spy.latest.lock().unwrap() >= earliest);
    }
}

#[test]
fn with_no_probes_the_call_that_ends_the_wait_is_none() {
    let needs = Needs {
        probes: 0,
        ..Needs::default()
    };
    let (breaker, clock) = SpyRule {
        needs,
        ..SpyRule::new(Verdict::Healthy)
    }
    .breaker();
    breaker.transition_to(State::Open);
    clock.advance(WAIT);
    let permit = breaker.try_acquire().unwrap();
    assert_eq!(
        (permit.is_probe(), breaker.metrics().probes_out),
        (false, 0)
    );
}

#[test]
fn a_reload_replaces_it_only_with_another() {
    let [first, second] = [(); 2].map(|()| SpyRule::new(Verdict::Healthy));
    let (breaker, _) = first.breaker();
    assert_eq!(breaker.settings(), breaker.settings());
    let rule = RuleSettings::custom(second.clone());
    breaker
        .reconfigure(Settings {
            rule,
            ..breaker.settings()
        })
        .unwrap();
    fail(&breaker, 1);
    assert_eq!([first.story(), second.story()], ["", "f"]);
}
