//! How much more may be held, and letting bad messages go early when that is little. Only new
//! messages can show held ones to be bad, so a consumer with no room and no suspects is stuck.

use std::time::Duration;

use super::Engine;
use crate::subscriber::gate::Phase;
use crate::subscriber::jobs::DeadLetter;
use crate::subscriber::unacked::State;
use crate::{Handler, Source};

/// The longest that a stop goes on with the strikes of its suspects.
pub(super) const SHEDDING_TIME: Duration = Duration::from_secs(10);

impl<S: Source, H: Handler + Sync> Engine<'_, S, H> {
    fn max_held(&self) -> usize {
        let broker_limit = self.parts.source.max_unacked().unwrap_or(usize::MAX);
        self.schedule.settings.max_held.get().min(broker_limit)
    }

    /// How many more messages may be fetched, in case they all fail.
    pub(super) fn room(&self) -> usize {
        // Suspects will make room by themselves. The last eighth is kept for probes, and for when
        // there are no suspects, as after a crash.
        let keeps_reserve = self.schedule.suspects() > 0 && self.gate.phase == Phase::Flowing;
        let usable = |limit: usize| {
            if keeps_reserve {
                limit - limit / 8
            } else {
                limit
            }
        };
        let held = self.unacked.amount(State::Held);
        let blocked = self.unacked.amount(State::Blocked);
        if held.bytes + blocked.bytes >= usable(self.schedule.settings.max_held_bytes.get()) {
            return 0;
        }
        usable(self.max_held()).saturating_sub(held.count + blocked.count)
    }

    /// Has the oldest messages with all their strikes go early, if little room is left or coming.
    pub(super) fn make_room(&mut self) {
        let coming = self.busy.dead_letters + self.dead_letters.len();
        // With little room, few new messages run at once, and the last place fills slowly.
        let little = self
            .concurrency()
            .min(self.unacked.amount(State::Held).count / 8);
        if self.room() + coming <= little && !self.schedule.suggests_outage() {
            self.schedule.make_room(self.now);
        }
    }

    /// Dead-letters the oldest suspects if they leave no room to fetch a probe. They can earn few
    /// strikes until such a probe has closed the breaker.
    pub(super) fn make_room_for_probe(&mut self) {
        if self.room() > 0 || self.busy.dead_letters > 0 {
            return;
        }
        let old = self.schedule.old_suspects(self.now);
        for key in self.schedule.take_waiting(|key| old.contains(&key)) {
            let reason = self
                .history(key)
                .map(|history| history.reason)
                .unwrap_or_default();
            self.start_dead_letter(DeadLetter {
                key,
                reason,
                failures: 0,
            });
        }
    }

    /// Handed back, this many would return in a run that leaves no room to judge them again.
    pub(super) fn has_many_suspects(&self) -> bool {
        self.schedule.suspects() > (self.max_held() / 8).max(1)
    }

    pub(super) fn is_shedding(&self) -> bool {
        self.sheds_suspects
            && self.schedule.suspects() > 0
            && self.gate.phase == Phase::Flowing
            && !self.schedule.suggests_outage()
            && self
                .stopping_since
                .is_some_and(|since| self.now < since + SHEDDING_TIME)
    }

    /// Starts the strikes that are due, during a stop.
    pub(super) fn shed_suspects(&mut self) {
        self.schedule.make_room(self.now);
        let parts = self.parts;
        while self.busy.slots() < self.concurrency()
            && let Ok(permit) = parts.breaker.try_acquire()
            && let Some(turn) = self.schedule.next_suspect(self.now)
        {
            self.start_attempt(turn, permit);
        }
    }
}
