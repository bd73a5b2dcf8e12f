use fusebox::breaker::{Cause, Override, Totals};
use fusebox::events::EventKind;
use fusebox::{Backoff, Pattern};

use super::*;

#[test]
fn it_can_start_in_any_state() {
    for state in State::ALL {
        let (breaker, _) = breaker_with(|builder| builder.initial_state(state));
        assert_eq!(
            (breaker.state(), breaker.status().cause),
            (state, Cause::Initial)
        );
        let refuses = matches!(state, State::Open | State::ForcedOpen);
        assert_eq!(breaker.try_acquire().is_err(), refuses);
    }
}

#[test]
fn forced_open_never_probes() {
    let (breaker, clock) = breaker_with(|builder| builder.automatic_half_open(true));
    trip(&breaker);
    breaker.transition_to(State::ForcedOpen);
    clock.advance(secs(86_400));
    assert_eq!(
        breaker.try_acquire().unwrap_err().to_string(),
        "breaker \"backend\" is FORCED_OPEN: it was set by hand; \
         it will not probe until it is closed by hand"
    );
}

#[test]
fn disabled_records_nothing() {
    let (breaker, _) = breaker_with(|builder| builder.initial_state(State::Disabled));
    fail(&breaker, 20);
    succeed(&breaker, 20);
    let metrics = breaker.metrics();
    assert_eq!(
        (metrics.window.calls, metrics.totals),
        (0, Totals::default())
    );
}

#[test]
fn a_new_window_restarts_its_refusals_but_not_the_totals() {
    let (breaker, _) = breaker();
    trip(&breaker);
    (0..4).for_each(|_| drop(breaker.try_acquire()));
    breaker.reset();
    let metrics = breaker.metrics();
    assert_eq!((metrics.window.calls, metrics.window_refusals), (0, 0));
    assert_eq!((metrics.totals.failures, metrics.totals.refusals), (5, 4));
}

#[test]
fn an_adopted_trip_keeps_its_deadline_and_takes_no_step_of_the_backoff() {
    let (breaker, clock) =
        breaker_with(|builder| builder.open_wait(Backoff::exponential(WAIT, 2.0)));
    assert!(breaker.open_until(clock.now() + secs(30)));
    clock.advance(secs(30));
    assert_eq!(breaker.try_acquire().unwrap_err().cause(), Cause::Adopted);
    clock.advance(millis(1));
    fail(&breaker, 3);
    assert_eq!(breaker.status().probe_at, Some(clock.now() + WAIT));
}

#[test]
fn adopting_yields_to_overrides_to_own_evidence_and_to_the_past() {
    for state in [
        State::Open,
        State::ForcedOpen,
        State::Disabled,
        State::MetricsOnly,
    ] {
        let (breaker, clock) = breaker_with(|builder| builder.initial_state(state));
        assert!(!breaker.open_until(clock.now() + secs(30)), "{state}");
    }
    let (breaker, clock) = breaker();
    assert!(!breaker.open_until(clock.now()));
}

#[test]
fn anothers_recovery_closes_an_adopted_trip_and_lets_its_own_trip_probe() {
    let (adopter, clock) = breaker();
    adopter.open_until(clock.now() + WAIT);
    let (tripped, _) = breaker();
    let (forced, _) = breaker();
    trip(&tripped);
    forced.transition_to(State::ForcedOpen);
    let followed = [adopter, tripped, forced].map(|breaker| {
        breaker.follow_recovery();
        breaker.state()
    });
    assert_eq!(
        followed,
        [State::Closed, State::HalfOpen, State::ForcedOpen]
    );
}

#[test]
fn a_moved_deadline_keeps_the_reason_and_a_shut_gate_outlasts_it() {
    let (breaker, clock) = breaker();
    trip(&breaker);
    breaker.move_probe_to(clock.now() + secs(1));
    assert!(matches!(breaker.status().cause, Cause::Tripped(_)) && !breaker.would_admit());
    clock.advance(secs(2));
    assert!(breaker.would_admit());
    breaker.set_probe_gate(false);
    assert!(!breaker.would_admit() && breaker.try_acquire().is_err());
}

#[test]
fn it_does_as_an_operator_says() {
    for (order, state) in [
        (Override::ForceOpen, State::ForcedOpen),
        (Override::Disable, State::Disabled),
        (Override::Close, State::Closed),
        (Override::Reset, State::Closed),
    ] {
        let (breaker, _) = breaker();
        trip(&breaker);
        breaker.obey(order);
        assert_eq!(breaker.state(), state);
    }
}

#[test]
fn the_event_of_an_adopted_trip_has_the_others_deadline() {
    let (breaker, clock) = breaker();
    breaker.open_until(clock.now() + secs(30));
    let EventKind::Transition(transition) = breaker.events().remove(0).kind else {
        panic!()
    };
    assert_eq!(transition.probe_at, Some(clock.now() + secs(30)));
    assert!(transition.to_string().starts_with("CLOSED -> OPEN: "));
}
