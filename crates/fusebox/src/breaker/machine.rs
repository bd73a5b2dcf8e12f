//! The breaker's state machine: plain data in and out, with no atomics and no clock.

use std::time::Duration;

use super::probes::Probes;
use super::refusal::RefusalState;
use super::{
    Call, Cause, Counts, Needs, ProbeVerdict, Rule, Settings, State, Status, Transition, Trip,
    Verdict,
};
use crate::Backoff;
use crate::clock::Time;

/// A transition that is due. The lock's holder picks the time and [enters](Machine::enter) it.
pub(super) type Change = (State, Cause);

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) status: Status,
    /// The generation goes up at each transition, so that results from before it can be told apart.
    pub(super) generation: u64,
    /// The highest generation so far. Each probe gets one of its own, which serves as its id.
    issued: u64,
    /// The rule's latest promise: quick successes before this time may be batched.
    pub(super) batch_until: Time,
    rule: Box<dyn Rule>,
    pub(super) needs: Needs,
    pub(super) settings: Settings,
    pub(super) probe_gate_is_open: bool,
    /// The time of the latest result. Threads read the clock before they get the lock.
    latest: Time,
    /// When the settings last changed. A deadline that they put in the past falls due at this time
    /// instead.
    configured_at: Time,
    pub(super) probes: Probes,
    /// The number of consecutive openings, which picks the step of the wait's backoff.
    openings: u32,
    pub(super) opened_because: Cause,
    /// The window as it was when the breaker opened.
    tripped_on: Counts,
    random: fastrand::Rng,
}

impl Machine {
    pub(super) fn new(settings: Settings, now: Time, seed: u64) -> Self {
        let rule = settings.rule.build();
        let cause = Cause::Initial;
        let mut machine = Self {
            status: Status {
                state: State::Closed,
                cause,
                since: now,
                probe_at: None,
            },
            generation: 0,
            issued: 0,
            batch_until: Time::ZERO,
            needs: rule.needs(),
            rule,
            settings,
            probe_gate_is_open: true,
            latest: now,
            configured_at: now,
            probes: Probes::default(),
            openings: 0,
            opened_because: cause,
            tripped_on: Counts::default(),
            random: fastrand::Rng::with_seed(seed),
        };
        machine.enter((machine.settings.initial_state, cause), now);
        machine
    }

    /// Applies new settings. Keeps the state and its timer, and as much of the window as the new
    /// rule can use.
    pub(super) fn reconfigure(&mut self, settings: Settings, now: Time) {
        if settings.rule != self.settings.rule && !self.rule.reconfigure(&settings.rule, now) {
            self.rule = settings.rule.build();
        }
        self.needs = self.rule.needs();
        self.settings = settings;
        self.configured_at = now;
        self.batch_until = Time::ZERO;
    }

    pub(super) fn enter(&mut self, (state, cause): Change, at: Time) -> Transition {
        let opens = matches!(state, State::Open | State::ForcedOpen);
        if opens {
            self.openings = self.openings.saturating_add(1);
            self.opened_because = cause;
        } else if state != State::HalfOpen {
            self.openings = 0;
            self.opened_because = cause;
        }
        self.tripped_on = if state == State::Open {
            self.window(at)
        } else {
            Counts::default()
        };
        self.rule.clear();
        self.needs = self.rule.needs();
        self.probes = Probes::default();
        self.issued += 1;
        self.generation = self.issued;
        self.batch_until = Time::ZERO;

        let from = self.status.state;
        let probe_at = (state == State::Open).then(|| at + self.open_wait());
        self.status = Status {
            state,
            cause,
            since: at,
            probe_at,
        };
        Transition {
            from,
            to: state,
            cause,
            probe_at,
        }
    }

    /// Opens until `deadline` in place of the usual wait, and takes no step of the backoff. A
    /// breaker that has not yet recovered keeps the reason that it opened.
    pub(super) fn adopt(&mut self, deadline: Time, at: Time) -> Transition {
        let openings = self.openings;
        let because = self.opened_because;
        let transition = self.enter((State::Open, Cause::Adopted), at);
        self.openings = openings;
        if transition.from != State::Closed {
            self.opened_because = because;
        }
        self.status.probe_at = Some(deadline);
        Transition {
            probe_at: Some(deadline),
            ..transition
        }
    }

    pub(super) fn open_waits(&self) -> Backoff {
        self.settings
            .open_wait
            .unwrap_or(Backoff::fixed(self.needs.open_wait))
    }

    fn open_wait(&mut self) -> Duration {
        let schedule = self.open_waits();
        // A shrinking schedule must not reach zero, or timed transitions would never settle.
        schedule
            .wait_with(self.openings, self.random.f64())
            .max(Duration::from_millis(1))
    }

    /// The transition that the passing of time alone will bring, and when.
    pub(super) fn scheduled(&self) -> Option<(Change, Time)> {
        match self.status.state {
            State::Open if self.settings.automatic_half_open => {
                Some((self.after_wait(), self.status.probe_at?))
            }
            State::HalfOpen => self.settings.half_open_limit.map(|limit| {
                (
                    (limit.then, Cause::HalfOpenTooLong),
                    self.status.since + limit.after,
                )
            }),
            State::Open
            | State::Closed
            | State::ForcedOpen
            | State::Disabled
            | State::MetricsOnly => None,
        }
        .filter(|(_, at)| *at != Time::NEVER)
        .map(|(change, at)| (change, at.max(self.configured_at)))
    }

    pub(super) fn after_wait(&self) -> Change {
        (
            if self.needs.probes == 0 {
                State::Closed
            } else {
                State::HalfOpen
            },
            Cause::WaitOver,
        )
    }

    /// Returns why and until when calls are refused, or `None` if they are admitted.
    pub(super) fn refusal_state(&self) -> Option<RefusalState> {
        let Status {
            state,
            since,
            probe_at,
            ..
        } = self.status;
        let until = match state {
            State::Closed | State::Disabled | State::MetricsOnly => return None,
            State::ForcedOpen => Time::NEVER,
            State::Open => probe_at? + Duration::from_nanos(self.needs.wait_is_inclusive.into()),
            State::HalfOpen if !self.probe_gate_is_open => Time::NEVER,
            State::HalfOpen if self.probes.has_room(self.needs.probes) => return None,
            State::HalfOpen => self.probes.next_overdue(),
        };
        let until = self.scheduled().map_or(until, |(_, at)| until.min(at));
        Some(RefusalState {
            state,
            cause: self.opened_because,
            since,
            until,
        })
    }

    /// The transition that a call arriving at `now` brings.
    pub(super) fn on_arrival(&self, now: Time) -> Option<Change> {
        let wait_is_over = self.status.state == State::Open && self.refusal_state()?.until <= now;
        wait_is_over.then(|| self.after_wait())
    }

    /// Admits a call, and returns its generation.
    pub(super) fn admit(&mut self, now: Time) -> Result<u64, RefusalState> {
        self.probes.expire(now);
        match self.refusal_state() {
            Some(refusal_state) => Err(refusal_state),
            None if self.status.state == State::HalfOpen => {
                self.issued += 1;
                self.probes.admit(
                    self.issued,
                    self.needs.probes,
                    now + self.settings.probe_timeout,
                );
                Ok(self.issued)
            }
            None => Ok(self.generation),
        }
    }

    /// Whether a call of this generation was admitted since the last transition.
    #[inline]
    pub(super) fn is_current(&self, generation: u64) -> bool {
        generation >= self.generation
    }

    pub(super) fn release(&mut self, probe: u64) {
        self.probes.release(probe);
    }

    /// Records a result of this generation, while closed or metrics-only.
    #[inline]
    pub(super) fn record(&mut self, call: Call) -> Option<Trip> {
        let call = self.in_order(call);
        let (batch_until, trip) = match self.rule.record(call) {
            Verdict::Healthy => (Time::ZERO, None),
            Verdict::HealthyUntil(time) => (time, None),
            Verdict::Trip(trip) => (Time::ZERO, Some(trip)),
        };
        if self.batch_until != batch_until {
            self.batch_until = batch_until;
        }
        trip
    }

    #[inline]
    pub(super) fn record_successes(&mut self, count: u64) {
        self.rule.record_successes(count);
    }

    /// Records a result of this generation, while half-open.
    pub(super) fn record_probe(&mut self, probe: u64, call: Call) -> Option<Change> {
        let call = self.in_order(call);
        self.probes.finish(probe, call);
        match self.rule.record_probe(call, self.probes.results) {
            ProbeVerdict::Undecided => None,
            ProbeVerdict::Close => Some((State::Closed, Cause::ProbesSucceeded)),
            ProbeVerdict::Reopen(trip) => Some((State::Open, Cause::ProbesFailed(trip))),
        }
    }

    #[inline]
    fn in_order(&mut self, call: Call) -> Call {
        if call.at > self.latest {
            self.latest = call.at;
        }
        Call {
            at: self.latest,
            ..call
        }
    }

    pub(super) fn window(&self, now: Time) -> Counts {
        match self.status.state {
            State::Closed | State::MetricsOnly => self.rule.window(now),
            State::HalfOpen => self.probes.results,
            State::Open | State::ForcedOpen | State::Disabled => self.tripped_on,
        }
    }
}
