//! What a replica says of its breakers, and how they follow the fleet.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fusebox::breaker::{Cause, Metrics, State, Status};
use fusebox::{Breaker, Pattern, Registry};

use crate::protocol::{Answer, Report, Trip, Use};

/// For this long after a refusal, a replica counts as having calls to make.
const DEMAND_LASTS: Duration = Duration::from_secs(2);
const RENEW_TURN_EVERY: Duration = Duration::from_millis(250);
/// A deadline that is off by less than this is only the time that an answer took.
const SLACK: Duration = Duration::from_millis(25);

/// The breakers that are not closed, or that the fleet holds open. The others cost it nothing.
#[derive(Debug, Default)]
pub(crate) struct Breakers(HashMap<String, Followed>);

/// Dropping it lets the breaker probe by itself again.
#[derive(Debug)]
struct Followed {
    breaker: Breaker,
    /// As the last report had it.
    reported: Option<(Status, Use)>,
    /// Its probes' results, at the last look.
    seen_results: u64,
    /// Its refusals, at the last look.
    seen_refusals: u64,
    last_refusal: Option<Instant>,
    trip: Option<(Trip, Instant)>,
}

impl Breakers {
    /// Votes are held back unless `may_vote`.
    pub(crate) fn report(&mut self, all: &[Breaker], may_vote: bool) -> HashMap<String, Report> {
        self.0.retain(|name, followed| {
            let found = all.binary_search_by(|it| it.name().cmp(name));
            found.is_ok_and(|index| all[index] == followed.breaker)
        });
        for breaker in all
            .iter()
            .filter(|it| matches!(it.state(), State::Open | State::HalfOpen))
        {
            self.follow(breaker);
        }
        self.0
            .iter_mut()
            .map(|(name, it)| (name.clone(), it.report(may_vote)))
            .collect()
    }

    /// Gives how many breakers opened on the fleet's word.
    pub(crate) fn obey(&mut self, answer: &Answer, registry: &Registry) -> u64 {
        for name in answer.trips.keys() {
            if let Ok(breaker) = registry.get(name) {
                self.follow(&breaker);
            }
        }
        let mut adopted = 0;
        self.0.retain(|name, followed| {
            let status = followed.breaker.status();
            // The fleet has not heard of this change, so its answer is out of date. The change
            // itself brings the next report.
            if followed
                .reported
                .is_some_and(|(reported, _)| reported != status && status.cause != Cause::WaitOver)
            {
                return true;
            }
            followed.trip = answer.trips.get(name).map(|trip| (*trip, Instant::now()));
            match (followed.trip, answer.recovered_ms_ago.get(name)) {
                (Some((trip, _)), _) => adopted += u64::from(followed.stay_open(trip, status)),
                (None, recovered) => {
                    followed.go_alone(recovered.copied().map(Duration::from_millis), status)
                }
            }
            followed.trip.is_some()
                || matches!(followed.breaker.state(), State::Open | State::HalfOpen)
        });
        adopted
    }

    fn follow(&mut self, breaker: &Breaker) {
        if !self.0.contains_key(breaker.name()) {
            let followed = Followed {
                breaker: breaker.clone(),
                reported: None,
                seen_results: 0,
                seen_refusals: breaker.metrics().totals.refusals,
                last_refusal: None,
                trip: None,
            };
            self.0.insert(breaker.name().into(), followed);
        }
    }

    /// Lets each probe by its own timer.
    pub(crate) fn release(&mut self) {
        self.0.clear();
    }

    /// When one of them next has something to say that no event announces: that its wait is over,
    /// that it is still probing, or that it now has calls to make.
    pub(crate) fn due(&self) -> Option<Instant> {
        self.0.values().filter_map(Followed::due).min()
    }

    /// Whether one of them is waiting for its turn, so that [`due`](Self::due) may change at any time.
    pub(crate) fn are_waiting(&self) -> bool {
        self.0.values().any(|it| {
            it.trip
                .is_some_and(|(trip, _)| trip.probe_in_ms == 0 && !trip.is_free)
        })
    }
}

impl Followed {
    fn report(&mut self, may_vote: bool) -> Report {
        let metrics = self.breaker.metrics();
        let now = self.breaker.clock().now();
        let Status {
            state,
            cause,
            since,
            probe_at,
            ..
        } = metrics.status;
        let r#use = self.look(&metrics);
        self.reported = Some((metrics.status, r#use));
        let has_evidence = may_vote && matches!(cause, Cause::Tripped(_) | Cause::ProbesFailed(_));
        Report {
            ms_ago: (now - since).as_millis() as u64,
            wait_ms: probe_at
                .map(|at| millis(at - now))
                .filter(|wait| has_evidence && *wait > 0),
            has_probed: matches!(cause, Cause::ProbesFailed(_)),
            has_recovered: state == State::Closed
                && matches!(cause, Cause::ProbesSucceeded | Cause::WaitOver),
            r#use: matches!(state, State::Open | State::HalfOpen).then_some(r#use),
        }
    }

    fn look(&mut self, metrics: &Metrics) -> Use {
        let results = if metrics.status.state == State::HalfOpen {
            metrics.window.calls
        } else {
            0
        };
        let had_results = std::mem::replace(&mut self.seen_results, results);
        let had_refusals = std::mem::replace(&mut self.seen_refusals, metrics.totals.refusals);
        if metrics.totals.refusals > had_refusals {
            self.last_refusal = Some(Instant::now());
        }
        if metrics.probes_out > 0 || results > had_results {
            Use::Probing
        } else if self
            .last_refusal
            .is_some_and(|at| at.elapsed() < DEMAND_LASTS)
        {
            Use::Wanted
        } else {
            Use::Idle
        }
    }

    fn due(&self) -> Option<Instant> {
        let (trip, heard) = self.trip.filter(|(trip, _)| !trip.is_free)?;
        let was_idle = self.reported.is_none_or(|(_, r#use)| r#use == Use::Idle);
        match trip {
            Trip { has_turn: true, .. } => Some(heard + RENEW_TURN_EVERY),
            Trip { probe_in_ms: 0, .. } => (was_idle
                && self.breaker.metrics().totals.refusals > self.seen_refusals)
                .then_some(heard),
            _ => heard.checked_add(Duration::from_millis(trip.probe_in_ms)),
        }
    }

    /// Whether it has opened just now.
    fn stay_open(&self, trip: Trip, status: Status) -> bool {
        let breaker = &self.breaker;
        breaker.set_probe_gate(trip.has_turn || trip.is_free);
        let deadline = breaker.clock().now() + Duration::from_millis(trip.probe_in_ms);
        match (status.state, status.probe_at) {
            _ if trip.is_free => {}
            (State::Closed, _) if status.cause == Cause::WaitOver && trip.probe_in_ms == 0 => {}
            (State::Closed, _) => {
                return breaker.open_until(deadline.max(breaker.clock().now() + SLACK));
            }
            (State::HalfOpen, _) if trip.probe_in_ms > millis(SLACK) => {
                _ = breaker.open_until(deadline)
            }
            (_, Some(own))
                if own > deadline + SLACK || own + SLACK < deadline && trip.probe_in_ms > 0 =>
            {
                breaker.move_probe_to(deadline)
            }
            _ => {}
        }
        false
    }

    fn go_alone(&self, recovered: Option<Duration>, status: Status) {
        let in_state_for = self.breaker.clock().now() - status.since;
        if recovered.is_some_and(|ago| ago <= in_state_for || status.state == State::HalfOpen) {
            self.breaker.follow_recovery();
        }
        self.breaker.set_probe_gate(true);
    }
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.breaker.set_probe_gate(true);
    }
}

/// At most 10 years, which Redis and Lua can both hold.
fn millis(duration: Duration) -> u64 {
    duration.as_millis().min(315_360_000_000) as u64
}
