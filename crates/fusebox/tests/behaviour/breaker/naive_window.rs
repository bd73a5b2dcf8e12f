//! The breaker against a list of every call, judged afresh after each one.

use fusebox::Pattern;
use fusebox::breaker::{Counts, Settings};
use fusebox::clock::Time;
use proptest::prelude::*;

use super::*;
use crate::support::seeded;

#[derive(Clone, Debug)]
enum Step {
    Calls {
        failed: bool,
        slow: bool,
        times: usize,
    },
    Wait(u64),
    Resize(u32),
    Look,
}

struct Naive {
    rate: Rate,
    /// Each call's second, and whether it failed and was slow.
    calls: Vec<(u64, bool, bool)>,
}

impl Naive {
    fn window(&self, second: u64) -> &[(u64, bool, bool)] {
        let start = match self.rate.window {
            Window::Calls(size) => self.calls.len().saturating_sub(size as usize),
            Window::Seconds(size) => self
                .calls
                .partition_point(|call| call.0 + u64::from(size) <= second),
        };
        &self.calls[start..]
    }

    fn counts(&self, second: u64) -> Counts {
        let count = |keep: fn(bool, bool) -> bool| {
            self.window(second)
                .iter()
                .filter(|call| keep(call.1, call.2))
                .count() as u64
        };
        Counts {
            calls: count(|_, _| true),
            failed: count(|failed, _| failed),
            slow: count(|_, slow| slow),
            slow_failed: count(|failed, slow| failed && slow),
        }
    }

    fn trips(
        &self,
        Counts {
            calls,
            failed,
            slow,
            ..
        }: Counts,
    ) -> bool {
        let minimum = match self.rate.window {
            Window::Calls(size) => self.rate.minimum_calls.min(size),
            Window::Seconds(_) => self.rate.minimum_calls,
        };
        let reaches = |part: u64, limit: f32| part as f32 * 100.0 / calls as f32 >= limit;
        calls >= minimum.into()
            && (reaches(failed, self.rate.failure_rate)
                || reaches(slow, self.rate.slow_calls.unwrap().rate))
    }

    fn resize(&mut self, size: u32, second: u64) {
        self.calls = self.window(second).to_vec();
        self.rate.window = match self.rate.window {
            Window::Calls(_) => Window::Calls(size),
            Window::Seconds(_) => Window::Seconds(size % 6 + 1),
        };
    }
}

fn rates() -> impl Strategy<Value = Rate> {
    let windows = prop_oneof![
        (1..200_u32).prop_map(Window::Calls),
        (1..6_u32).prop_map(Window::Seconds)
    ];
    (windows, 1..150_u32, 1.0..=100_f32, 1.0..=100_f32).prop_map(
        |(window, minimum, fails, slow)| {
            let slow_calls = Some(SlowCalls {
                over: millis(10),
                rate: slow,
            });
            Rate {
                window,
                minimum_calls: minimum,
                failure_rate: fails,
                slow_calls,
                probes: 1,
            }
        },
    )
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (1..150_usize).prop_map(|times| Step::Calls { failed: false, slow: false, times }),
        6 => any::<(bool, bool, u8)>().prop_map(|(failed, slow, times)| {
            Step::Calls { failed, slow, times: usize::from(times % 12) }
        }),
        3 => (0..2500_u64).prop_map(Step::Wait),
        1 => (1..200_u32).prop_map(Step::Resize),
        2 => Just(Step::Look),
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn it_trips_on_the_very_call_that_a_naive_window_does(
        rate in rates(),
        steps in prop::collection::vec(steps(), 1..60),
    ) {
        let (breaker, clock) = breaker_with(|builder| builder.rule(rate));
        let mut naive = Naive { rate, calls: Vec::new() };
        let second = || (clock.now() - Time::ZERO).as_secs();
        for step in steps {
            match step {
                Step::Calls { failed, slow, times } => for _ in 0..times {
                    let permit = breaker.try_acquire().unwrap();
                    clock.advance(millis(if slow { 11 } else { 3 }));
                    permit.record(if failed { Outcome::Failure } else { Outcome::Success });
                    naive.calls.push((second(), failed, slow));
                    let counts = naive.counts(second());
                    prop_assert_eq!(breaker.state() == State::Open, naive.trips(counts));
                    if naive.trips(counts) {
                        prop_assert_eq!(breaker.metrics().window, counts);
                        breaker.reset();
                        naive.calls.clear();
                    }
                },
                Step::Wait(wait) => clock.advance(millis(wait)),
                Step::Resize(size) => {
                    naive.resize(size, second());
                    let rule = naive.rate.into();
                    breaker.reconfigure(Settings { rule, ..breaker.settings() }).unwrap();
                }
                Step::Look => prop_assert_eq!(breaker.metrics().window, naive.counts(second())),
            }
        }
    }
}
