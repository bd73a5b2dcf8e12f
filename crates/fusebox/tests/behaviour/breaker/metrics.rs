use super::*;

#[test]
fn it_counts_the_probes_that_are_out_and_not_overdue() {
    let (breaker, clock) = breaker_with(|builder| builder.probe_timeout(secs(2)));
    trip_and_wait(&breaker, &clock);
    let _first = breaker.try_acquire().unwrap();
    clock.advance(secs(1));
    let _others = [
        breaker.try_acquire().unwrap(),
        breaker.try_acquire().unwrap(),
    ];
    let out = [0, 999, 1, 1000].map(|wait| {
        clock.advance(millis(wait));
        breaker.metrics().probes_out
    });
    assert_eq!(out, [3, 3, 2, 0]);
}

#[test]
fn it_gives_a_reason_for_opening_only_while_it_may_refuse() {
    let reasons = State::ALL.map(|state| {
        breaker_with(|builder| builder.initial_state(state))
            .0
            .metrics()
            .opened_because
            .map(|_| state)
    });
    let states = Vec::from_iter(reasons.into_iter().flatten());
    assert_eq!(states, [State::Open, State::HalfOpen, State::ForcedOpen]);
}

#[test]
fn the_longest_call_is_remembered_for_one_to_two_minutes() {
    let (breaker, clock) = breaker_with(|builder| builder.latency(true));
    for took in [millis(20), secs(61), millis(30)] {
        let permit = breaker.try_acquire().unwrap();
        clock.advance(took);
        permit.record(Outcome::Success);
    }
    let latency = || breaker.metrics().latency.unwrap().successes;
    assert_eq!(latency().buckets().last(), Some((Duration::MAX, 1)));
    let longest = [0, 60, 58, 1].map(|wait| {
        clock.advance(secs(wait));
        latency().max()
    });
    assert_eq!(longest, [secs(61), secs(61), secs(61), Duration::ZERO]);
}
