//! Calls whose attempts are values of their own.

use std::future::poll_fn;

use fusebox::breaker::State;
use fusebox::pipeline::{Attempt, Call, Cause, EndedBy, Ending, Guards, Next, Progress};
use fusebox::{Breaker, Error, ErrorType, Outcome, Pattern, PatternKind, bulkhead};
use futures_lite::future::block_on;

use crate::pipeline::Kit;
use crate::support::{Task, UP, hang, millis, secs};

const SUCCESS: Ending = Ending::Completed(Outcome::Success);
const FAILURE: Ending = Ending::Completed(Outcome::Failure);
const TIMED_OUT: Ending = Ending::TimedOut(ErrorType::TIMEOUT);

fn kit_with_slots(max_calls: u32) -> Kit {
    let kit = Kit::new();
    let settings = bulkhead::Settings {
        max_calls,
        ..kit.bulkhead.settings()
    };
    kit.bulkhead.reconfigure(settings).unwrap();
    kit
}

fn attempt(call: &mut Call) -> Attempt {
    block_on(call.attempt(&Guards::default())).unwrap()
}

#[test]
fn two_attempts_at_once_have_a_slot_and_a_timer_each_and_the_loser_says_nothing() {
    let kit = kit_with_slots(2);
    let mut call = kit.all().build().begin();
    let mut first = attempt(&mut call);
    kit.clock.advance(millis(1900));
    let mut second = attempt(&mut call);
    assert_eq!(
        (
            kit.bulkhead.metrics().in_flight,
            kit.rate_limiter.metrics().granted
        ),
        (2, 2)
    );
    kit.clock.advance(millis(100));
    assert!(
        Task::new(poll_fn(|cx| first.poll_timeout(cx)))
            .run()
            .is_some()
    );
    assert!(
        Task::new(poll_fn(|cx| second.poll_timeout(cx)))
            .run()
            .is_none()
    );

    let winner = second.finish(SUCCESS);
    let loser = first.finish(Ending::Discarded);
    assert_eq!(
        (winner.latency, winner.ended_by()),
        (millis(100), EndedBy::Dependency)
    );
    assert_eq!(
        (loser.latency, loser.ended_by(), loser.outcome),
        (secs(2), EndedBy::Pipeline, None)
    );
    assert_eq!(call.conclude(&winner), Next::Done);
    assert_eq!(
        (kit.window(), kit.bulkhead.metrics().in_flight),
        ((1, 0, 0), 0)
    );
    assert_eq!(kit.retry.metrics().succeeded_at_once, 1);
}

#[test]
fn a_second_attempt_that_is_refused_or_dropped_leaves_the_first_its_retry() {
    let kit = Kit::new();
    let mut call = kit.all().build().begin();
    let first = attempt(&mut call);
    let guards = Guards::default();
    assert!(matches!(
        block_on(call.attempt(&guards)),
        Err(Error::BulkheadFull(_))
    ));
    kit.let_calls_queue(secs(1));
    drop(Task::waiting(call.attempt(&guards)));
    assert_eq!(kit.bulkhead.metrics().waiting, 0);

    assert_eq!(call.conclude(&first.finish(FAILURE)), Next::Retry);
    let (second, backoff) = kit.finish(call.attempt(&guards));
    assert_eq!(
        (call.conclude(&second.unwrap().finish(SUCCESS)), backoff),
        (Next::Done, 1000)
    );
    assert_eq!(kit.retry.metrics().succeeded_after_retry, 1);
}

#[test]
fn guards_that_change_between_attempts_leak_nothing_in_any_order() {
    use PatternKind::{Breaker as Circuit, Bulkhead, Retry};
    for (order, failures) in [
        ([Retry, Circuit, Bulkhead], [1, 1]),
        ([Bulkhead, Retry, Circuit], [1, 1]),
        ([Circuit, Bulkhead, Retry], [1, 0]),
    ] {
        let kit = Kit::new();
        let breakers =
            ["a", "b"].map(|name| Breaker::builder(name).clock(&kit.clock).build().unwrap());
        let mut call = kit.all().order(order).build().begin();
        let [first, second] = breakers
            .clone()
            .map(|breaker| Guards::default().breaker(breaker));
        let record = block_on(call.attempt(&first)).unwrap().finish(FAILURE);
        assert_eq!(call.conclude(&record), Next::Retry);
        let record = kit.finish(call.attempt(&second)).0.unwrap().finish(FAILURE);
        assert_eq!(call.conclude_last(&record), Next::Done);

        assert_eq!(
            breakers.map(|breaker| breaker.metrics().totals.failures),
            failures,
            "{order:?}"
        );
        assert_eq!(
            (kit.window(), kit.bulkhead.metrics().in_flight),
            ((0, 0, 0), 0)
        );
    }
}

#[test]
fn a_good_response_passes_a_probe_wherever_the_breaker_is() {
    for order in [
        [PatternKind::Retry, PatternKind::Breaker],
        [PatternKind::Breaker, PatternKind::Retry],
    ] {
        let kit = Kit::new();
        kit.breaker.transition_to(State::HalfOpen);
        let mut call = kit.all().order(order).build().begin();
        let mut probe = attempt(&mut call);
        assert!(call.holds_probe_slot(&probe));
        call.advance(&mut probe, Progress::Responded { is_good: true });
        assert_eq!(
            (kit.breaker.state(), kit.bulkhead.metrics().in_flight),
            (State::Closed, 1)
        );
    }
}

#[test]
fn once_a_call_succeeds_only_two_more_late_results_of_abandoned_attempts_count() {
    for (ending, late_by, successes, counted) in [
        (TIMED_OUT, secs(2), 0, 5),
        (TIMED_OUT, secs(2), 1, 2),
        (FAILURE, secs(1), 1, 5),
        (FAILURE, secs(2), 1, 2),
        (FAILURE, secs(2), 0, 5),
        (SUCCESS, secs(2), 1, 2),
        (SUCCESS, secs(2), 0, 5),
    ] {
        let kit = kit_with_slots(10);
        let pipeline = kit.all().build();
        let mut call = pipeline.begin();
        let mut attempts = [(); 6].map(|()| attempt(&mut call));
        let are_kept = attempts.each_mut().map(|attempt| call.abandon(attempt));
        assert_eq!(are_kept, [true, true, true, true, true, false]);
        let [abandoned @ .., cancelled] = attempts;
        drop(cancelled);
        (0..successes).for_each(|_| assert_eq!(pipeline.call(|| UP), Ok(7)));
        kit.clock.advance(late_by);

        let records = abandoned.map(|attempt| attempt.finish(ending.clone()));
        let outdated = records
            .iter()
            .filter(|record| record.cause == Cause::Outdated);
        assert_eq!(
            (outdated.count() as u64, kit.window().2),
            (5 - counted, counted),
            "{ending:?}"
        );
        let mut next = attempt(&mut call);
        assert!(
            call.abandon(&mut next),
            "the others have given their places back"
        );
    }
}

#[test]
fn a_caller_that_gives_up_hides_no_earlier_failure_from_a_breaker_outside_the_retry() {
    for has_next_attempt_begun in [false, true] {
        let kit = Kit::new();
        let order = [PatternKind::Breaker, PatternKind::Retry];
        let mut call = kit.all().order(order).build().begin();
        let record = attempt(&mut call).finish(FAILURE);
        assert_eq!(call.conclude(&record), Next::Retry);
        if has_next_attempt_begun {
            drop(kit.finish(call.attempt(&Guards::default())));
        }
        drop(call);
        assert_eq!(kit.window().1, 1);
    }
}

#[test]
fn a_call_that_is_dropped_in_a_queue_is_not_slow_to_a_breaker_outside_the_retry() {
    let kit = Kit::new();
    kit.let_calls_queue(secs(5));
    let _holder = kit.bulkhead.try_acquire().unwrap();
    let order = [PatternKind::Breaker, PatternKind::Retry];
    let mut call = kit.all().order(order).build().begin();
    let guards = Guards::default();
    let queued = Task::waiting(call.attempt(&guards));
    kit.clock.advance(secs(1));
    drop(queued);
    drop(call);
    assert_eq!(kit.window(), (0, 0, 0));
}

#[test]
fn a_deadline_that_mostly_passed_in_a_queue_is_not_the_dependencys_timeout() {
    for (queued, failures) in [(1000, 0), (500, 1)] {
        let kit = Kit::new();
        kit.let_calls_queue(secs(5));
        let pipeline = kit.all().deadline(millis(1500)).build();
        let holder = kit.bulkhead.try_acquire().unwrap();
        let mut call = Task::waiting(pipeline.call_async(hang));
        kit.clock.advance(millis(queued));
        drop(holder);
        assert_eq!(call.run(), None);
        kit.clock.advance(millis(1500 - queued));
        assert!(matches!(call.run(), Some(Err(Error::TimedOut(_)))));
        assert_eq!(
            (kit.window().1, kit.time_limiter.metrics().timeouts),
            (failures, failures)
        );
    }
}

#[test]
fn a_long_wait_for_a_permit_excuses_no_attempt_that_had_its_whole_time_limit() {
    let kit = Kit::new();
    kit.rate_limiter.try_acquire(1000).unwrap();
    let limiter = fusebox::TimeLimiter::builder("b")
        .limit(millis(100))
        .clock(&kit.clock);
    let pipeline = kit.all().time_limiter(limiter.build().unwrap()).build();
    assert!(matches!(
        kit.finish(pipeline.call_async(hang)).0,
        Err(Error::TimedOut(_))
    ));
    assert_eq!(kit.window().1, 3);
}
