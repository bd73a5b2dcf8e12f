//! An attempt whose caller has left. It goes on so that impatient callers hide no failure, but it
//! must not keep a recovered dependency cut off.

use std::time::Duration;

use super::stages::Stages;
use crate::clock::Time;
use crate::{Breaker, Bulkhead, Outcome};

/// How often the attempt checks whether other calls need its slot.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A result that comes this soon after the caller left is news, whatever other calls are doing.
const RECENT: Duration = Duration::from_secs(2);
/// After this many successes with no caller giving up, the attempt gives way in a full bulkhead.
const RECOVERY_SUCCESSES: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Abandoned {
    since: Time,
    pub(super) next_check: Time,
    /// How many calls the bulkhead had refused at the last check.
    refusals: u64,
    has_given_way: bool,
}

impl Abandoned {
    pub(super) fn new(stages: &impl Stages) -> Self {
        if let Some(breaker) = stages.find::<Breaker>() {
            breaker.note_abandoned();
        }
        let now = stages.call_clock().now();
        Self {
            since: now,
            next_check: now + CHECK_INTERVAL,
            refusals: stages.find().map_or(0, Bulkhead::refusals),
            has_given_way: false,
        }
    }

    /// Returns whether the attempt must end now, since other calls need its slot.
    pub(super) fn must_give_way(&mut self, stages: &impl Stages) -> bool {
        self.next_check = stages.call_clock().now() + CHECK_INTERVAL;
        let Some(bulkhead) = stages.find::<Bulkhead>() else {
            return false;
        };
        let refusals_before = std::mem::replace(&mut self.refusals, bulkhead.refusals());
        let has_recovered =
            |breaker: &Breaker| breaker.successes_since_abandoned() >= RECOVERY_SUCCESSES;
        self.has_given_way = self.refusals > refusals_before
            && (stages.find().is_some_and(has_recovered) || bulkhead.has_too_many_abandoned());
        self.has_given_way
    }

    /// Decides whether the attempt's result is recorded. With no outcome, it has timed out.
    pub(super) fn admit_result(
        self,
        stages: &impl Stages,
        outcome: Option<&Outcome>,
        nanos: u64,
    ) -> bool {
        let Some(breaker) = stages.find::<Breaker>().filter(|_| !self.has_given_way) else {
            return !self.has_given_way;
        };
        let is_success = outcome.is_some_and(|outcome| breaker.is_success(outcome));
        let is_recent = outcome.is_some() && stages.call_clock().now() - self.since < RECENT;
        let is_admitted =
            is_recent || is_success && !breaker.is_slow(nanos) || breaker.admit_late_result();
        if is_admitted && is_success {
            breaker.note_abandoned_success();
        }
        is_admitted
    }
}
