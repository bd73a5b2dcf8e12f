//! How many more messages may be held, and whether suspects must give up their places.
//!
//! Nothing here dead-letters a message. A shortage of room only brings a suspect's next attempt
//! forward, and [`Held::fail`](crate::subscriber::held::Held::fail) judges that attempt.

use std::time::Duration;

use super::Engine;
use crate::subscriber::gate::Phase;
use crate::subscriber::held::Situation;
use crate::subscriber::unacked::State;
use crate::{Handler, Source};

/// The longest that a stop goes on with the strikes of its suspects.
pub(super) const SHEDDING_TIME: Duration = Duration::from_secs(10);

/// About how many more messages fail while one is judged at the usual pace, if a third are bad.
const ROOM_FOR_A_VERDICT: usize = 128;

/// The reserve is an eighth of the limit, but at least this many places or half of the limit. A
/// shorter run of bad messages could use it up, and would then pass for an outage.
const MIN_RESERVE: usize = 16;

impl<S: Source, H: Handler + Sync> Engine<'_, S, H> {
    fn max_held(&self) -> usize {
        let broker_limit = self.resources.source.max_unacked().unwrap_or(usize::MAX);
        self.schedule.settings.max_held.get().min(broker_limit)
    }

    fn others_succeed(&self) -> bool {
        self.gate.phase == Phase::Flowing && !self.schedule.suggests_outage()
    }

    /// Returns how many more messages may be fetched, given that all of them may fail.
    pub(super) fn room(&self) -> usize {
        // While others succeed, suspects make room by themselves. A reserve is kept for the new
        // messages that must show whether an outage has begun, and for after a crash.
        let keeps_reserve = self.schedule.suspects() > 0 && self.others_succeed();
        let usable = |limit: usize| {
            if keeps_reserve {
                limit - (limit / 8).max(MIN_RESERVE.min(limit / 2))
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

    /// Returns the facts by which a failure would be judged now, whichever message it belonged to.
    pub(super) fn situation(&self) -> Situation {
        let room = self.room();
        let held_bytes = self.unacked.amount(State::Held).bytes;
        Situation {
            now: self.now,
            others_succeed: self.others_succeed(),
            new_messages_fail: self.schedule.new_messages_fail(),
            is_nearly_full: room < ROOM_FOR_A_VERDICT
                || held_bytes > self.schedule.settings.max_held_bytes.get() / 4,
            is_full: room == 0,
        }
    }

    /// Lets the oldest suspects with all their strikes go before their minimum hold time is over,
    /// if their places are needed and other messages succeed.
    pub(super) fn make_room(&mut self) {
        if self.schedule.suspects() > 0 && self.others_succeed() && self.needs_room() {
            self.schedule.waive_hold_time(self.now);
        }
    }

    fn needs_room(&self) -> bool {
        if self.is_stopping() {
            return self.is_shedding();
        }
        let coming = self.in_flight.dead_letters + self.dead_letters.len();
        // With little room, few new messages run at once, and the last place fills slowly.
        let held = self.unacked.amount(State::Held).count;
        self.room() + coming <= self.concurrency().min(held / 8)
    }

    /// Whether the suspects, if handed back, would return in a run that left no room to judge them.
    pub(super) fn has_many_suspects(&self) -> bool {
        self.schedule.suspects() > (self.max_held() / 8).max(1)
    }

    /// Whether a stop is waiting for suspects to take their strikes.
    pub(super) fn is_shedding(&self) -> bool {
        self.shedding_until.is_some_and(|until| self.now < until)
            && self.schedule.suspects() > 0
            && self.others_succeed()
    }
}
