use std::collections::VecDeque;

use super::{Call, Counts};
use crate::clock::Time;

/// The probes of one half-open period. A probe takes a slot from its admission on; only one that
/// is released or overdue gives the slot back.
#[derive(Debug, Default)]
pub(super) struct Probes {
    out: VecDeque<Probe>,
    /// The slots that results have used up in this round.
    finished: u32,
    was_any_out: bool,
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
        // With none out, all have answered and the rule wants more: that starts a new round.
        self.out.is_empty() || self.finished as usize + self.out.len() < permitted as usize
    }

    pub(super) fn out_at(&self, now: Time) -> usize {
        self.out.len() - self.out.partition_point(|probe| probe.overdue_at <= now)
    }

    pub(super) fn is_any_out(&self) -> bool {
        !self.out.is_empty()
    }

    /// Whether the last probe that was out has come back, since this was last asked.
    pub(super) fn take_all_back(&mut self) -> bool {
        std::mem::replace(&mut self.was_any_out, !self.out.is_empty()) && self.out.is_empty()
    }

    pub(super) fn next_overdue(&self) -> Time {
        self.out
            .front()
            .map_or(Time::NEVER, |probe| probe.overdue_at)
    }

    pub(super) fn expire(&mut self, now: Time) {
        while self
            .out
            .pop_front_if(|probe| probe.overdue_at <= now)
            .is_some()
        {}
    }

    pub(super) fn admit(&mut self, id: u64, permitted: u32, overdue_at: Time) {
        if self.finished >= permitted {
            self.finished = 0;
        }
        self.out.push_back(Probe { id, overdue_at });
    }

    pub(super) fn release(&mut self, id: u64) {
        if let Ok(position) = self.out.binary_search_by_key(&id, |probe| probe.id) {
            self.out.remove(position);
        }
    }

    pub(super) fn finish(&mut self, id: u64, call: Call) {
        self.release(id);
        self.finished += 1;
        self.results += call.into();
    }
}
