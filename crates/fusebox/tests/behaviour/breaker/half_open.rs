use fusebox::Backoff;
use fusebox::breaker::{Cause, Permit};

use super::*;
use crate::support::Task;

const ONE_PROBE: Rate = Rate { probes: 1, ..RATE };

fn take_all(breaker: &Breaker) -> Vec<Permit<&Breaker>> {
    (0..100)
        .filter_map(|_| breaker.try_acquire().ok())
        .collect()
}

#[test]
fn only_the_permitted_probes_pass_and_a_dropped_one_admits_one_more() {
    let (breaker, clock) = breaker();
    trip_and_wait(&breaker, &clock);
    let mut probes = take_all(&breaker);
    assert_eq!(probes.len(), 3);
    assert!(probes.iter().all(Permit::is_probe));

    let refusal = breaker.try_acquire().unwrap_err();
    assert_eq!(
        (refusal.state(), refusal.retry_after()),
        (State::HalfOpen, None)
    );
    assert!(matches!(refusal.cause(), Cause::Tripped(_)) && refusal.name() == "backend");
    assert!(
        refusal
            .to_string()
            .ends_with("it is waiting for its probes")
    );
    probes.pop();
    assert_eq!(take_all(&breaker).len(), 1);
}

#[test]
fn an_ignored_probe_restarts_no_timer() {
    let (breaker, clock) = breaker_with(|builder| builder.rule(ONE_PROBE));
    trip_and_wait(&breaker, &clock);
    record(&breaker, &Outcome::Ignored, 1);
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn late_results_are_no_probes_and_mint_no_permits() {
    let (breaker, clock) = breaker();
    let early: Vec<_> = (0..51).map(|_| breaker.try_acquire().unwrap()).collect();
    trip_and_wait(&breaker, &clock);
    let _probes = take_all(&breaker);
    let outcomes = [Outcome::Success, Outcome::Failure, Outcome::Ignored]
        .into_iter()
        .cycle();
    early
        .into_iter()
        .zip(outcomes)
        .for_each(|(permit, outcome)| permit.record(outcome));

    let metrics = breaker.metrics();
    assert_eq!(
        (metrics.status.state, metrics.window.calls),
        (State::HalfOpen, 0)
    );
    let totals = metrics.totals;
    assert_eq!(
        (totals.successes, totals.failures, totals.ignored),
        (17, 5 + 17, 17)
    );
    assert!(take_all(&breaker).is_empty());
}

#[test]
fn a_probe_of_an_earlier_period_frees_no_slot_in_this_one() {
    let (breaker, clock) = breaker_with(|builder| builder.rule(ONE_PROBE));
    trip_and_wait(&breaker, &clock);
    let earlier = breaker.try_acquire().unwrap();
    breaker.transition_to(State::HalfOpen);
    let _current = breaker.try_acquire().unwrap();
    earlier.release();
    assert!(breaker.try_acquire().is_err());
}

#[test]
fn an_overdue_probe_frees_its_slot_once_and_its_result_still_counts() {
    let (breaker, clock) = breaker_with(|builder| builder.rule(ONE_PROBE));
    trip_and_wait(&breaker, &clock);
    let first = breaker.try_acquire().unwrap();
    clock.advance(millis(59_999));
    assert!(breaker.try_acquire().is_err());
    clock.advance(millis(1));
    let second = breaker.try_acquire().unwrap();
    clock.advance(secs(60));
    let _third = breaker.try_acquire().unwrap();

    first.release();
    assert!(breaker.try_acquire().is_err());
    second.record(Outcome::Success);
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn the_half_open_limit_ends_it_whatever_the_results() {
    for (then, so_far) in [
        (State::Open, Outcome::Success),
        (State::Closed, Outcome::Failure),
    ] {
        let (breaker, clock) = breaker_with(|builder| builder.half_open_limit(secs(2), then));
        trip_and_wait(&breaker, &clock);
        record(&breaker, &so_far, 2);
        clock.advance(millis(1999));
        assert_eq!(breaker.state(), State::HalfOpen);
        clock.advance(millis(1));
        let status = breaker.status();
        assert_eq!((status.state, status.cause), (then, Cause::HalfOpenTooLong));
    }
}

#[test]
fn waits_grow_with_each_opening_in_a_row_and_start_over_once_closed() {
    let backoff = Backoff::exponential(secs(2), 2.0).max(secs(7));
    let (breaker, clock) = breaker_with(|builder| builder.rule(ONE_PROBE).open_wait(backoff));
    let wait = || breaker.status().probe_at.unwrap() - clock.now();
    trip(&breaker);
    for (expected, probe) in [
        (2, Outcome::Failure),
        (4, Outcome::Failure),
        (7, Outcome::Success),
    ] {
        assert_eq!(wait(), secs(expected));
        clock.advance(wait() + millis(1));
        record(&breaker, &probe, 1);
    }
    trip(&breaker);
    assert_eq!(wait(), secs(2));
}

#[test]
fn randomised_waits_differ_within_their_range() {
    fastrand::seed(7);
    let (breaker, clock) =
        breaker_with(|builder| builder.open_wait(Backoff::fixed(secs(10)).jitter(0.5)));
    let open = |_| {
        breaker.transition_to(State::Open);
        breaker.status().probe_at.unwrap() - clock.now()
    };
    let waits: Vec<_> = (0..200).map(open).collect();
    assert!((secs(5)..secs(6)).contains(waits.iter().min().unwrap()));
    assert!((secs(14)..=secs(15)).contains(waits.iter().max().unwrap()));
}

#[test]
fn awaiting_a_permit_follows_the_wait_and_the_probes() {
    let (breaker, clock) = breaker_with(|builder| builder.rule(ONE_PROBE));
    trip(&breaker);
    let [mut first, mut second, mut third] = [(); 3].map(|()| Task::waiting(breaker.acquire()));
    clock.advance(WAIT + millis(1));
    let probe = first.run().unwrap();
    assert!(second.run().is_none() && third.run().is_none());

    probe.release();
    let probe = second.run().unwrap();
    assert!(third.run().is_none());
    probe.record(Outcome::Success);
    assert!(!third.run().unwrap().is_probe());
    assert_eq!(breaker.metrics().totals.refusals, 0);
}

#[test]
fn a_waiter_takes_over_from_a_lost_probe() {
    let (breaker, clock) = breaker_with(|builder| builder.rule(ONE_PROBE).probe_timeout(secs(2)));
    trip_and_wait(&breaker, &clock);
    std::mem::forget(breaker.try_acquire().unwrap());
    let mut waiter = Task::waiting(breaker.acquire());
    clock.advance(secs(2));
    assert!(waiter.run().unwrap().is_probe());
}

#[test]
fn a_shut_gate_holds_the_probes_back() {
    let (breaker, clock) = breaker();
    breaker.set_probe_gate(false);
    trip_and_wait(&breaker, &clock);
    assert!(take_all(&breaker).is_empty());
    let mut waiter = Task::waiting(breaker.acquire());
    breaker.set_probe_gate(true);
    assert!(waiter.run().unwrap().is_probe());
}

#[test]
fn one_who_would_probe_alone_waits_until_the_others_are_back_or_overdue() {
    let (breaker, clock) = breaker_with(|builder| {
        builder
            .rule(Rate { probes: 5, ..RATE })
            .probe_timeout(secs(2))
    });
    trip_and_wait(&breaker, &clock);
    let [one, other] = [(); 2].map(|()| Task::new(breaker.acquire()).run().unwrap());
    let mut waiter = Task::waiting(breaker.acquire_alone());
    one.record(Outcome::Success);
    assert!(waiter.run().is_none());
    other.record(Outcome::Success);
    let _lost = waiter.run().unwrap();

    let mut waiter = Task::waiting(breaker.acquire_alone());
    clock.advance(secs(2));
    assert!(waiter.run().unwrap().is_probe());
}
