use std::future::ready;
use std::time::Duration;

use fusebox::events::EventKind;
use fusebox::retry::{Budget, OutOf};
use fusebox::{Backoff, Builder, Error, ErrorType, ManualClock, Outcome, Pattern, Retry};

use crate::support::{DOWN, Script, Task, UP, millis, secs};

fn retry_with(customise: impl FnOnce(Builder<Retry>) -> Builder<Retry>) -> (Retry, ManualClock) {
    let clock = ManualClock::skipping_waits();
    (
        customise(Retry::builder("backend").clock(&clock))
            .build()
            .unwrap(),
        clock,
    )
}

#[test]
fn by_default_it_makes_three_attempts_half_a_second_apart_and_returns_the_last_error() {
    let (retry, clock) = retry_with(|builder| builder);
    let backend = Script::new(&clock, [Err::<(), _>(1), Err(2), Err(3)]);
    assert_eq!(retry.call(|| backend.call()), Err(Error::Inner(3)));
    assert_eq!(
        (backend.calls(), clock.now().as_nanos()),
        (vec![0, 500, 1000], 1_000_000_000)
    );
}

#[test]
fn an_asynchronous_retry_waits_on_the_clock() {
    let (retry, clock) = retry_with(|builder| builder);
    let backend = Script::new(&clock, [DOWN, UP]);
    let mut call = Task::waiting(retry.call_async(|| ready(backend.call())));
    clock.advance(millis(499));
    assert_eq!(call.run(), None);
    clock.advance(millis(1));
    assert_eq!((call.run(), backend.calls()), (Some(Ok(7)), vec![0, 500]));
}

#[test]
fn waits_can_grow_or_come_from_a_function() {
    let growing = Backoff::exponential(millis(100), 3.0).max(millis(500));
    for ((retry, clock), times) in [
        (
            retry_with(|builder| builder.max_attempts(4).backoff(growing)),
            [0, 100, 400, 900],
        ),
        (
            retry_with(|builder| {
                builder
                    .max_attempts(4)
                    .backoff_with(|attempt| millis(attempt.into()))
            }),
            [0, 1, 3, 6],
        ),
    ] {
        let backend = Script::new(&clock, [DOWN]);
        retry.call(|| backend.call()).unwrap_err();
        assert_eq!(backend.calls(), times);
    }
}

#[test]
fn a_wait_that_the_error_asks_for_is_kept_up_to_a_cap() {
    let (retry, clock) = retry_with(|builder| builder.max_attempts(4));
    let backend = Script::new(
        &clock,
        [Err::<(), _>(secs(7)), Err(millis(1)), Err(Duration::MAX)],
    );
    let judge = |result: &Result<(), Duration>| Outcome::Failure.retry_after(result.unwrap_err());
    retry.call_with(judge, || backend.call()).unwrap_err();
    assert_eq!(backend.calls(), [0, 7000, 7500, 37_500]);
}

#[test]
fn a_bad_result_is_retried_and_then_returned_unless_it_is_to_fail() {
    let judge = |result: &Result<u32, ()>| {
        if *result == Ok(0) {
            Outcome::Failure
        } else {
            Outcome::Success
        }
    };
    let (retry, clock) = retry_with(|builder| builder);
    let backend = Script::new(&clock, [Ok(0)]);
    assert_eq!(
        (
            retry.call_with(judge, || backend.call()),
            backend.calls().len()
        ),
        (Ok(0), 3)
    );

    let (retry, _) = retry_with(|builder| builder.fail_when_exhausted(true));
    let Err(Error::RetriesExhausted(exhausted)) = retry.call_with(judge, || Ok(0)) else {
        panic!()
    };
    assert_eq!(
        exhausted.to_string(),
        r#"retry "backend" got no good result in 3 attempts"#
    );
    assert_eq!(retry.call(|| DOWN), Err(Error::Inner("down")));
}

#[test]
fn only_failures_that_may_be_repeated_are_retried() {
    let (retry, clock) = retry_with(|builder| {
        builder
            .retry_on(["HTTP:5XX".parse().unwrap()])
            .ignore([ErrorType::http(501)])
    });
    for (outcome, attempts) in [
        (Outcome::of_status(500), 3),
        (Outcome::Failure, 3),
        (Outcome::of_status(501), 1),
        (Outcome::of_status(429), 1),
        (Outcome::of_status(500).no_retry(), 1),
        (Outcome::Ignored, 1),
    ] {
        let backend = Script::new(&clock, [DOWN]);
        retry
            .call_with(|_| outcome.clone(), || backend.call())
            .unwrap_err();
        assert_eq!(backend.calls().len(), attempts, "{outcome:?}");
    }
}

fn attempts_for(retry: &Retry, calls: usize, result: Result<u32, &str>) -> usize {
    let mut attempts = 0;
    for _ in 0..calls {
        let _ = retry.call(|| {
            attempts += 1;
            result
        });
    }
    attempts
}

#[test]
fn a_budget_keeps_retries_to_a_share_of_the_calls() {
    let budget = Budget {
        percent: 10.0,
        floor_per_second: 0,
    };
    let (retry, _) = retry_with(|builder| builder.backoff(secs(0)).budget(budget));
    assert_eq!(attempts_for(&retry, 1000, DOWN), 1100);
    assert_eq!(
        (retry.metrics().retries, retry.metrics().over_budget),
        (100, 1000)
    );
}

#[test]
fn a_budget_is_earned_by_recent_calls_only_and_has_a_floor() {
    let budget = Budget {
        percent: 10.0,
        floor_per_second: 2,
    };
    let (retry, clock) =
        retry_with(|builder| builder.backoff(secs(0)).max_attempts(1000).budget(budget));
    attempts_for(&retry, 500, UP);
    assert_eq!(attempts_for(&retry, 1, DOWN), 1 + 50 + 2);
    attempts_for(&retry, 500, UP);
    clock.advance(secs(3600));
    assert_eq!(attempts_for(&retry, 1, DOWN), 1 + 2);
}

#[test]
fn a_budget_knows_when_its_calls_were_made() {
    let budget = Budget {
        percent: 10.0,
        floor_per_second: 0,
    };
    let (retry, clock) =
        retry_with(|builder| builder.backoff(secs(0)).max_attempts(1000).budget(budget));
    clock.advance(secs(3600));
    attempts_for(&retry, 1000, UP);
    assert_eq!(attempts_for(&retry, 1, DOWN), 1 + 100);
    attempts_for(&retry, 100_000, UP);
    clock.advance(secs(600));
    assert_eq!(attempts_for(&retry, 1, DOWN), 1);
}

#[test]
fn metrics_and_events_tell_how_calls_ended() {
    let (retry, clock) = retry_with(|builder| builder.max_attempts(2));
    let backend = Script::new(&clock, [UP, DOWN, UP, DOWN]);
    (0..3).for_each(|_| drop(retry.call(|| backend.call())));
    retry.call_with(|_| Outcome::Ignored, || DOWN).unwrap_err();

    let m = retry.metrics();
    assert_eq!(
        [
            m.succeeded_at_once,
            m.succeeded_after_retry,
            m.gave_up,
            m.failed_without_retry
        ],
        [1; 4]
    );
    let retrying = EventKind::Retrying {
        attempts: 1,
        wait: millis(500),
        error: None,
    };
    let gave_up = EventKind::GaveUp {
        attempts: 2,
        out_of: OutOf::Attempts,
        error: None,
    };
    let events: Vec<_> = retry.events().into_iter().map(|event| event.kind).collect();
    assert_eq!(
        events[..4],
        [
            retrying.clone(),
            EventKind::Recovered { attempts: 2 },
            retrying,
            gave_up
        ]
    );
}
