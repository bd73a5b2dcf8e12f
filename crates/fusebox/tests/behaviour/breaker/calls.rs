use std::future::{pending, ready};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use fusebox::breaker::Counts;
use fusebox::{Error, ErrorType};
use futures_lite::future::{block_on, yield_now};

use super::*;
use crate::support::Task;

#[test]
fn results_come_back_untouched() {
    let (breaker, _) = breaker();
    assert_eq!(breaker.call(|| Ok::<_, ()>(7)), Ok(7));
    assert_eq!(
        breaker.call(|| Err::<(), _>("down")),
        Err(Error::Inner("down"))
    );
    assert_eq!(block_on(breaker.call_async(ready(Ok::<_, ()>(7)))), Ok(7));
    assert_eq!(
        block_on(breaker.call_async(ready(Err::<(), _>("down")))),
        Err(Error::Inner("down"))
    );
    assert_eq!(
        breaker.metrics().window,
        Counts {
            calls: 4,
            failed: 2,
            slow: 0,
            slow_failed: 0
        }
    );
}

#[test]
fn a_refused_call_is_never_made_and_says_why() {
    let (breaker, clock) = breaker();
    succeed(&breaker, 2);
    fail(&breaker, 3);
    clock.advance(millis(800));
    let never = || -> Result<(), String> { panic!("the call was made") };

    assert!(matches!(
        block_on(breaker.call_async(async { never() })),
        Err(Error::BreakerOpen(_))
    ));
    assert_eq!(
        breaker.call(never).unwrap_err().to_string(),
        "breaker \"backend\" is OPEN: failure rate 60% against a limit of 50% (rule `rate`); \
         it will probe in 4.2s"
    );
    assert_eq!(
        breaker
            .try_acquire()
            .unwrap_err()
            .retry_after()
            .unwrap()
            .as_millis(),
        4200
    );
    assert_eq!(breaker.metrics().window_refusals, 3);
}

#[test]
fn a_long_healthy_history_does_not_delay_the_trip() {
    let (breaker, _) = breaker_with(|builder| builder.rule(Rate::default()));
    succeed(&breaker, 10_000);
    fail(&breaker, 49);
    assert_eq!(breaker.state(), State::Closed);
    fail(&breaker, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn a_future_need_not_be_send_and_is_held_once() {
    let (breaker, _) = breaker();
    let inner = async {
        let local = (Rc::new(1), [0_u8; 1024]);
        yield_now().await;
        Ok::<_, ()>(*local.0 + local.1[0])
    };
    let inner_size = size_of_val(&inner);
    let guarded = breaker.call_async(inner);
    assert!(size_of_val(&guarded) <= inner_size + 64);
    assert_eq!(block_on(guarded), Ok(1));
}

#[test]
fn a_panic_is_a_failure_whatever_the_lists_say() {
    let (breaker, _) = breaker_with(|builder| builder.ignore([ErrorType::ANY]));
    let explode = || -> Result<(), ()> { panic!("expected") };
    catch_unwind(AssertUnwindSafe(|| breaker.call(explode))).unwrap_err();
    // As an executor does, keep the future alive until the unwinding is over.
    let mut task = Task::new(breaker.call_async(async {
        yield_now().await;
        explode()
    }));
    catch_unwind(AssertUnwindSafe(|| task.run())).unwrap_err();
    drop(task);
    assert_eq!(breaker.metrics().window.failed, 2);
}

#[test]
fn a_future_dropped_by_someone_elses_panic_is_only_cancelled() {
    let (breaker, _) = breaker();
    catch_unwind(AssertUnwindSafe(|| {
        let _task = Task::waiting(breaker.call_async(pending::<Result<(), ()>>()));
        panic!("expected");
    }))
    .unwrap_err();
    assert_eq!(breaker.metrics().window.calls, 0);
}

#[test]
fn a_cancelled_call_counts_only_once_it_is_slow() {
    let (breaker, clock) = breaker_with(|builder| builder.rule(TIMED));
    let cancel_after = |wait| {
        let _task = Task::waiting(breaker.call_async(pending::<Result<(), ()>>()));
        clock.advance(wait);
    };
    cancel_after(secs(1));
    assert_eq!(breaker.metrics().window.calls, 0);
    (0..5).for_each(|_| cancel_after(millis(1001)));

    let metrics = breaker.metrics();
    assert_eq!(
        metrics.window,
        Counts {
            calls: 5,
            failed: 0,
            slow: 5,
            slow_failed: 0
        }
    );
    assert_eq!((metrics.totals.slow, metrics.totals.successes), (5, 0));
    assert!(
        breaker
            .try_acquire()
            .unwrap_err()
            .to_string()
            .contains("slow-call rate 100%")
    );
}

#[test]
fn a_permits_timer_can_leave_out_waiting() {
    let (breaker, clock) = breaker_with(|builder| builder.rule(TIMED));
    let mut permit = breaker.try_acquire().unwrap();
    clock.advance(secs(9));
    permit.restart_timer();
    clock.advance(secs(1));
    permit.stop_timer();
    clock.advance(secs(9));
    permit.record(Outcome::Success);
    assert_eq!(
        breaker.metrics().window,
        Counts {
            calls: 1,
            ..Counts::default()
        }
    );
}

#[test]
fn an_owned_permit_outlives_the_handle_and_moves_between_threads() {
    let (breaker, _) = breaker();
    let permit = breaker.clone().try_acquire().unwrap().into_owned();
    std::thread::spawn(|| permit.record(Outcome::Failure))
        .join()
        .unwrap();
    assert_eq!(breaker.metrics().window.failed, 1);
}

#[test]
fn lists_of_error_types_decide_what_counts() {
    let list = |names: &[&str]| {
        names
            .iter()
            .map(|name| name.parse().unwrap())
            .collect::<Vec<_>>()
    };
    let typed = |name: &str| Outcome::from(name.parse::<ErrorType>().unwrap());
    let success = (1, 0);
    let failure = (1, 1);
    let ignored = (0, 0);
    for (recorded, ignoring, outcome, expected) in [
        (&[][..], &[][..], Outcome::of_status(200), success),
        (&[], &[], Outcome::of_status(404), success),
        (&[], &[], Outcome::of_status(429), failure),
        (&[], &[], typed("FUSEBOX:BULKHEAD_FULL"), ignored),
        (&["ANY"], &[], typed("FUSEBOX:BULKHEAD_FULL"), ignored),
        (
            &["FUSEBOX:BULKHEAD_FULL"],
            &[],
            typed("FUSEBOX:BULKHEAD_FULL"),
            failure,
        ),
        (&["HTTP:4XX"], &[], Outcome::of_status(404), failure),
        (&["HTTP:4XX"], &[], Outcome::of_status(500), success),
        (
            &["HTTP:5XX"],
            &["HTTP:501"],
            Outcome::of_status(501),
            ignored,
        ),
        (&["HTTP:5XX"], &["ANY"], Outcome::Failure, failure),
    ] {
        let (breaker, _) =
            breaker_with(|builder| builder.record(list(recorded)).ignore(list(ignoring)));
        record(&breaker, &outcome, 1);
        let window = breaker.metrics().window;
        assert_eq!(
            (window.calls, window.failed),
            expected,
            "{recorded:?} {outcome:?}"
        );
    }
}

#[test]
fn an_error_is_judged_by_the_type_that_it_names() {
    let (breaker, _) =
        breaker_with(|builder| builder.record([ErrorType::from_static("IO:CONNECTIVITY")]));
    for kind in [io::ErrorKind::NotFound, io::ErrorKind::ConnectionReset] {
        breaker
            .call_with(Outcome::by_type, || Err::<(), _>(io::Error::from(kind)))
            .unwrap_err();
    }
    assert_eq!(
        breaker.metrics().window,
        Counts {
            calls: 2,
            failed: 1,
            slow: 0,
            slow_failed: 0
        }
    );
}

#[test]
fn latency_covers_batched_and_locked_calls_alike() {
    let (breaker, clock) = breaker_with(|builder| builder.latency(true));
    for (outcome, took, times) in [(Outcome::Success, 10, 20), (Outcome::Failure, 11, 2)] {
        for _ in 0..times {
            let permit = breaker.try_acquire().unwrap();
            clock.advance(millis(took));
            permit.record(outcome.clone());
        }
    }
    let latency = breaker.metrics().latency.unwrap();
    assert_eq!(
        (latency.successes.count(), latency.successes.sum()),
        (20, millis(200))
    );
    assert_eq!(
        latency.successes.buckets().find(|(_, count)| *count > 0),
        Some((millis(10), 20))
    );
    assert_eq!(
        latency.failures.buckets().find(|(_, count)| *count > 0),
        Some((millis(25), 2))
    );
    assert_eq!(latency.ignored.count(), 0);
}
