use super::State;

/// All that a call needs to know of its breaker, in one atomic word: the generation, the state,
/// and what extra work the settings ask of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct StateWord(pub(super) u64);

impl StateWord {
    /// Calls need more than this word to be admitted: they may be refused, or be probes.
    pub(super) const GUARDED: u64 = 1 << 1;
    /// Calls are timed.
    pub(super) const TIMED: u64 = 1 << 2;
    /// Call durations go into a histogram.
    pub(super) const LATENCY: u64 = 1 << 3;
    /// Quick successes may be batched.
    pub(super) const BATCHED: u64 = 1 << 4;
    /// Batching ends at a deadline.
    pub(super) const BATCH_EXPIRES: u64 = 1 << 5;
    /// Results need the exact time.
    pub(super) const EXACT_TIME: u64 = 1 << 6;
    /// Another stage's refusal of the call may count.
    pub(super) const MAY_COUNT_REFUSALS: u64 = 1 << 7;

    const STATE_SHIFT: u32 = 8;
    const GENERATION_SHIFT: u32 = 11;

    /// A placeholder that equals no real state word, since those have their lowest bit set.
    pub(super) const NONE: Self = Self(0);

    pub(super) fn new(generation: u64, state: State) -> Self {
        Self(generation << Self::GENERATION_SHIFT | (state as u64) << Self::STATE_SHIFT | 1)
    }

    pub(super) fn with(self, flag: u64, on: bool) -> Self {
        Self(if on { self.0 | flag } else { self.0 })
    }

    /// Changes a closed breaker's state word just enough to send callers to the lock.
    pub(super) fn leaving_for(self, state: State) -> Self {
        Self(
            self.0 & !(0b111 << Self::STATE_SHIFT)
                | (state as u64) << Self::STATE_SHIFT
                | Self::GUARDED,
        )
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub(super) fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub(super) fn is(self, state: State) -> bool {
        self.0 >> Self::STATE_SHIFT & 0b111 == state as u64
    }

    #[inline]
    pub(super) fn generation(self) -> u64 {
        self.0 >> Self::GENERATION_SHIFT
    }
}
