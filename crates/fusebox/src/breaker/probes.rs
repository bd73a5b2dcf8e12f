use std::collections::VecDeque;

use super::{Call, Counts};
use crate::clock::Time;

/// The probes of one half-open period. A probe takes a slot from its admission on; only one that
/// is released or overdue gives the slot back.
#[derive(Debug, Default)]
pub(super) struct Probes {
    in_flight: VecDeque<Probe>,
    /// The slots that results have used up in this round.
    finished: u32,
    was_any_in_flight: bool,
    pub(super) results: Counts,
}

#[derive(Debug)]
struct Probe {
    id: u64,
    overdue_at: Time,
}

impl Probes {
    /// Whether a slot is free, as of the last call to [`expire`](Self::expire).
    pub(super) fn has_room(&self, permitted: u32) -> bool {
        // With no probe in flight, all have finished and the rule wants more, so a new round
        // starts.
        self.in_flight.is_empty()
            || self.finished as usize + self.in_flight.len() < permitted as usize
    }

    pub(super) fn in_flight_at(&self, now: Time) -> usize {
        self.in_flight.len()
            - self
                .in_flight
                .partition_point(|probe| probe.overdue_at <= now)
    }

    pub(super) fn is_any_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Whether the last probe in flight has finished since the previous call of this method.
    pub(super) fn take_all_finished(&mut self) -> bool {
        std::mem::replace(&mut self.was_any_in_flight, !self.in_flight.is_empty())
            && self.in_flight.is_empty()
    }

    pub(super) fn next_overdue(&self) -> Time {
        self.in_flight
            .front()
            .map_or(Time::NEVER, |probe| probe.overdue_at)
    }

    pub(super) fn expire(&mut self, now: Time) {
        while self
            .in_flight
            .pop_front_if(|probe| probe.overdue_at <= now)
            .is_some()
        {}
    }

    pub(super) fn admit(&mut self, id: u64, permitted: u32, overdue_at: Time) {
        if self.finished >= permitted {
            self.finished = 0;
        }
        self.in_flight.push_back(Probe { id, overdue_at });
    }

    pub(super) fn release(&mut self, id: u64) {
        if let Ok(position) = self.in_flight.binary_search_by_key(&id, |probe| probe.id) {
            self.in_flight.remove(position);
        }
    }

    pub(super) fn finish(&mut self, id: u64, call: Call) {
        self.release(id);
        self.finished += 1;
        self.results += call.into();
    }
}
