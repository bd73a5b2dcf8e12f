//! What a replica reports of its breakers, and how they follow the fleet.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fusebox::breaker::{Cause, Metrics, State, Status};
use fusebox::{Breaker, Pattern, Registry};

use crate::protocol::{BreakerReport, ProbeDemand, SyncResponse, Trip};

/// For this long after a refusal, a replica counts as having calls to make.
const DEMAND_LASTS: Duration = Duration::from_secs(2);
const RENEW_TURN_EVERY: Duration = Duration::from_millis(250);
/// A deadline that is off by less than this differs only by the time that a response took.
const SLACK: Duration = Duration::from_millis(25);

/// The breakers that are not closed, or that the fleet holds open. Other breakers are not reported.
#[derive(Debug, Default)]
pub(crate) struct Breakers(HashMap<String, TrackedBreaker>);

/// A breaker that follows the fleet. Dropping this lets the breaker probe by itself again.
#[derive(Debug)]
struct TrackedBreaker {
    breaker: Breaker,
    /// The breaker's status and demand in the last report.
    reported: Option<(Status, ProbeDemand)>,
    /// How many probes had finished at the last report.
    seen_results: u64,
    /// How many calls the breaker had refused at the last report.
    seen_refusals: u64,
    last_refusal: Option<Instant>,
    trip: Option<(Trip, Instant)>,
}

impl Breakers {
    /// Returns a report for each tracked breaker. Votes are held back unless `may_vote`.
    pub(crate) fn report(
        &mut self,
        all: &[Breaker],
        may_vote: bool,
    ) -> HashMap<String, BreakerReport> {
        self.0.retain(|name, tracked| {
            let found = all.binary_search_by(|breaker| breaker.name().cmp(name));
            found.is_ok_and(|index| all[index] == tracked.breaker)
        });
        for breaker in all
            .iter()
            .filter(|breaker| matches!(breaker.state(), State::Open | State::HalfOpen))
        {
            self.track(breaker);
        }
        self.0
            .iter_mut()
            .map(|(name, tracked)| (name.clone(), tracked.report(may_vote)))
            .collect()
    }

    /// Applies the fleet's decisions, and returns how many breakers adopted a trip.
    pub(crate) fn apply(&mut self, response: &SyncResponse, registry: &Registry) -> u64 {
        for name in response.trips.keys() {
            if let Ok(breaker) = registry.get(name) {
                self.track(&breaker);
            }
        }
        let mut adopted = 0;
        self.0.retain(|name, tracked| {
            let status = tracked.breaker.status();
            // The fleet has not heard of this change, so its response is out of date. The change
            // itself brings the next report.
            if tracked
                .reported
                .is_some_and(|(reported, _)| reported != status && status.cause != Cause::WaitOver)
            {
                return true;
            }
            tracked.trip = response.trips.get(name).map(|trip| (*trip, Instant::now()));
            match (tracked.trip, response.recovered_ms_ago.get(name)) {
                (Some((trip, _)), _) => adopted += u64::from(tracked.follow_trip(trip, status)),
                (None, recovered) => {
                    tracked.follow_own_timer(recovered.copied().map(Duration::from_millis), status)
                }
            }
            tracked.trip.is_some()
                || matches!(tracked.breaker.state(), State::Open | State::HalfOpen)
        });
        adopted
    }

    fn track(&mut self, breaker: &Breaker) {
        if !self.0.contains_key(breaker.name()) {
            let tracked = TrackedBreaker {
                breaker: breaker.clone(),
                reported: None,
                seen_results: 0,
                seen_refusals: breaker.metrics().totals.refusals,
                last_refusal: None,
                trip: None,
            };
            self.0.insert(breaker.name().into(), tracked);
        }
    }

    /// Lets each breaker probe by its own timer.
    pub(crate) fn release(&mut self) {
        self.0.clear();
    }

    /// Returns when a breaker next has something to report that no event announces: that its wait
    /// is over, that it is still probing, or that it now has calls to make.
    pub(crate) fn due(&self) -> Option<Instant> {
        self.0.values().filter_map(TrackedBreaker::due).min()
    }

    /// Whether a breaker is waiting for its turn, so that [`due`](Self::due) may change at any
    /// time.
    pub(crate) fn are_waiting(&self) -> bool {
        self.0.values().any(|tracked| {
            tracked
                .trip
                .is_some_and(|(trip, _)| trip.probe_in_ms == 0 && !trip.is_free)
        })
    }
}

impl TrackedBreaker {
    fn report(&mut self, may_vote: bool) -> BreakerReport {
        let metrics = self.breaker.metrics();
        let now = self.breaker.clock().now();
        let Status {
            state,
            cause,
            since,
            probe_at,
            ..
        } = metrics.status;
        let demand = self.measure_demand(&metrics);
        self.reported = Some((metrics.status, demand));
        let has_evidence = may_vote && matches!(cause, Cause::Tripped(_) | Cause::ProbesFailed(_));
        BreakerReport {
            ms_ago: (now - since).as_millis() as u64,
            wait_ms: probe_at
                .map(|at| millis(at - now))
                .filter(|wait| has_evidence && *wait > 0),
            has_probed: matches!(cause, Cause::ProbesFailed(_)),
            has_recovered: state == State::Closed
                && matches!(cause, Cause::ProbesSucceeded | Cause::WaitOver),
            demand: matches!(state, State::Open | State::HalfOpen).then_some(demand),
        }
    }

    fn measure_demand(&mut self, metrics: &Metrics) -> ProbeDemand {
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
            ProbeDemand::Probing
        } else if self
            .last_refusal
            .is_some_and(|at| at.elapsed() < DEMAND_LASTS)
        {
            ProbeDemand::Wanted
        } else {
            ProbeDemand::Idle
        }
    }

    fn due(&self) -> Option<Instant> {
        let (trip, received_at) = self.trip.filter(|(trip, _)| !trip.is_free)?;
        let was_idle = self
            .reported
            .is_none_or(|(_, demand)| demand == ProbeDemand::Idle);
        match trip {
            Trip { has_turn: true, .. } => Some(received_at + RENEW_TURN_EVERY),
            Trip { probe_in_ms: 0, .. } => (was_idle
                && self.breaker.metrics().totals.refusals > self.seen_refusals)
                .then_some(received_at),
            _ => received_at.checked_add(Duration::from_millis(trip.probe_in_ms)),
        }
    }

    /// Keeps the breaker open until the fleet's deadline. Returns whether it has opened just now.
    fn follow_trip(&self, trip: Trip, status: Status) -> bool {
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

    fn follow_own_timer(&self, recovered: Option<Duration>, status: Status) {
        let in_state_for = self.breaker.clock().now() - status.since;
        if recovered.is_some_and(|ago| ago <= in_state_for || status.state == State::HalfOpen) {
            self.breaker.follow_recovery();
        }
        self.breaker.set_probe_gate(true);
    }
}

impl Drop for TrackedBreaker {
    fn drop(&mut self) {
        self.breaker.set_probe_gate(true);
    }
}

/// Converts to milliseconds, up to 10 years, which Redis and Lua can both hold.
fn millis(duration: Duration) -> u64 {
    duration.as_millis().min(315_360_000_000) as u64
}
