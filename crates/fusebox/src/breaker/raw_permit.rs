use std::num::NonZeroU64;

use super::State;
use super::state_word::StateWord;
use crate::Clock;

/// The proof that a call was admitted. Whoever holds one must settle it exactly once.
///
/// It is two words, even inside an `Option`, so that it stays in registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawPermit {
    /// The state word at admission.
    word: NonZeroU64,
    /// Where [`StateWord::TIMED`] is set: the ticks at the start or, with [`STOPPED`], the time taken.
    timer: u64,
}

const STOPPED: u64 = 1 << 63;

impl RawPermit {
    #[inline]
    pub(super) fn new(word: StateWord, clock: &Clock) -> Self {
        let mut permit = Self {
            word: NonZeroU64::MIN | word.0,
            timer: 0,
        };
        permit.restart_timer(clock);
        permit
    }

    #[inline]
    pub(super) fn state_word(self) -> StateWord {
        StateWord(self.word.get())
    }

    #[inline]
    pub(crate) fn is_probe(self) -> bool {
        self.state_word().is(State::HalfOpen)
    }

    #[inline]
    pub(crate) fn may_count_refusals(self) -> bool {
        self.state_word().has(StateWord::MAY_COUNT_REFUSALS)
    }

    #[inline]
    pub(crate) fn restart_timer(&mut self, clock: &Clock) {
        if self.state_word().has(StateWord::TIMED) {
            self.timer = clock.ticks() & !STOPPED;
        }
    }

    pub(crate) fn stop_timer(&mut self, clock: &Clock) {
        if let Some(nanos) = self.elapsed(clock) {
            self.timer = nanos | STOPPED;
        }
    }

    /// In nanoseconds, if the call is timed.
    #[inline]
    pub(super) fn elapsed(self, clock: &Clock) -> Option<u64> {
        self.state_word()
            .has(StateWord::TIMED)
            .then(|| match self.timer & STOPPED {
                0 => clock.nanos_since(self.timer),
                _ => self.timer & !STOPPED,
            })
    }
}
