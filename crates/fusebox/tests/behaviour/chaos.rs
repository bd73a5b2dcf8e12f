//! Calls that are cancelled and that panic at random points must leave nothing behind.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fusebox::breaker::{Rate, Settings, State, Window};
use fusebox::{Clock, Outcome, Pattern, PatternKind, bulkhead, rate_limiter};

use crate::pipeline::Kit;
use crate::support::{DOWN, Task, UP, millis, secs};

/// Unwinds without printing a message.
fn explode() -> ! {
    resume_unwind(Box::new(()))
}

fn crowded_kit() -> Kit {
    let kit = Kit::new();
    let rule = Rate {
        window: Window::Calls(6),
        minimum_calls: 4,
        probes: 2,
        ..Rate::default()
    }
    .into();
    let breaker = Settings {
        rule,
        open_wait: Some(secs(1).into()),
        probe_timeout: secs(86_400),
        ..Settings::default()
    };
    kit.breaker.reconfigure(breaker).unwrap();
    kit.rate_limiter
        .reconfigure(rate_limiter::Settings {
            limit: 5,
            ..kit.rate_limiter.settings()
        })
        .unwrap();
    kit.bulkhead
        .reconfigure(bulkhead::Settings {
            max_calls: 3,
            max_wait: secs(1),
            ..kit.bulkhead.settings()
        })
        .unwrap();
    kit
}

#[test]
fn every_permit_is_back_at_the_end() {
    let mut half_open_endings = 0;
    for seed in 0..200 {
        fastrand::seed(seed);
        let kit = crowded_kit();
        let mut order = [
            PatternKind::Retry,
            PatternKind::Breaker,
            PatternKind::RateLimiter,
            PatternKind::TimeLimiter,
            PatternKind::Bulkhead,
        ];
        fastrand::shuffle(&mut order);
        let pipeline = kit.all().order(order).deadline(secs(6)).build();
        let clock = Clock::from(&kit.clock);
        let sometimes_explode = || assert!(fastrand::u8(..20) > 0 || explode());
        let attempt = || {
            sometimes_explode();
            async {
                clock.sleep(millis(fastrand::u64(..2500))).await;
                sometimes_explode();
                if fastrand::bool() { UP } else { DOWN }
            }
        };
        let judge = |result: &_| {
            sometimes_explode();
            Outcome::of(result)
        };

        let mut calls = Vec::new();
        for _ in 0..300 {
            match fastrand::u8(..4) {
                0 | 1 => calls.push(Task::new(pipeline.call_async_with(judge, attempt))),
                2 => kit.clock.advance(millis(fastrand::u64(..700))),
                _ if calls.is_empty() => {}
                _ => drop(calls.swap_remove(fastrand::usize(..calls.len()))),
            }
            // Some calls are woken and then left unpolled, so that they can be dropped in that
            // state.
            calls.retain_mut(|call| {
                fastrand::bool()
                    || matches!(catch_unwind(AssertUnwindSafe(|| call.run())), Ok(None))
            });
            assert!(kit.bulkhead.metrics().in_flight <= 3);
        }
        drop(calls);

        let bulkhead = kit.bulkhead.metrics();
        let breaker = kit.breaker.metrics();
        assert_eq!(
            (
                bulkhead.available,
                bulkhead.waiting,
                kit.rate_limiter.metrics().waiting
            ),
            (3, 0, 0),
            "seed {seed}"
        );
        if breaker.status.state == State::HalfOpen {
            half_open_endings += 1;
            let probes: Vec<_> = (0..9).flat_map(|_| kit.breaker.try_acquire()).collect();
            assert_eq!(probes.len() as u64 + breaker.window.calls, 2, "seed {seed}");
        }
    }
    assert!(
        half_open_endings > 10,
        "only {half_open_endings} runs tested the probes"
    );
}
