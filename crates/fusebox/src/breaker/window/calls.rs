use smallvec::{SmallVec, smallvec};

use super::{Call, Counts};
use crate::clock::Time;

const BLOCK_CALLS: u64 = u64::BITS as u64;

/// The latest calls, as a ring of two bits each, so that a batch of successes clears 64 at a time.
#[derive(Debug)]
pub(in crate::breaker) struct CallWindow {
    /// The ring. It is inline for the usual sizes, which saves a failure one cache miss.
    blocks: SmallVec<[Block; 2]>,
    size: u64,
    /// The position of the next call, which overwrites the oldest.
    next: u64,
    counts: Counts,
}

/// One bit of each kind for 64 calls.
#[derive(Clone, Copy, Debug, Default)]
struct Block {
    failed: u64,
    slow: u64,
}

impl CallWindow {
    pub(in crate::breaker) fn new(size: u32) -> Self {
        let size = u64::from(size);
        let blocks = smallvec![Block::default(); size.div_ceil(BLOCK_CALLS) as usize];
        Self {
            blocks,
            size,
            next: 0,
            counts: Counts::default(),
        }
    }

    pub(in crate::breaker) fn counts(&self) -> Counts {
        self.counts
    }

    #[inline]
    pub(in crate::breaker) fn record(&mut self, call: Call) -> Counts {
        let oldest = self.call_at(self.next);
        let block = &mut self.blocks[(self.next / BLOCK_CALLS) as usize];
        let bit = self.next % BLOCK_CALLS;
        block.failed ^= u64::from(oldest.failed != call.failed) << bit;
        block.slow ^= u64::from(oldest.slow != call.slow) << bit;
        self.counts += call.into();
        // Until the ring is full, its unused bits read as successes that were never counted.
        self.counts -= Counts {
            calls: (self.counts.calls > self.size).into(),
            ..oldest.into()
        };
        self.step(1);
        self.counts
    }

    #[inline]
    pub(in crate::breaker) fn record_successes(&mut self, count: u64) {
        // After a whole lap of the ring every bit is clear, and it no longer matters where `next`
        // points.
        let mut left = count.min(self.size);
        self.counts.calls = self.size.min(self.counts.calls + left);
        while left > 0 {
            let bit = self.next % BLOCK_CALLS;
            let span = left.min(BLOCK_CALLS - bit).min(self.size - self.next);
            let mask = (u64::MAX >> (BLOCK_CALLS - span)) << bit;
            let block = &mut self.blocks[(self.next / BLOCK_CALLS) as usize];
            self.counts.failed -= u64::from((block.failed & mask).count_ones());
            if block.slow & mask != 0 {
                self.counts.slow -= u64::from((block.slow & mask).count_ones());
                self.counts.slow_failed -=
                    u64::from((block.slow & block.failed & mask).count_ones());
                block.slow &= !mask;
            }
            block.failed &= !mask;
            self.step(span);
            left -= span;
        }
    }

    /// Resizes the window, and keeps the latest calls that fit.
    pub(in crate::breaker) fn resize(&mut self, size: u32) {
        let mut resized = Self::new(size);
        for age in (1..=self.counts.calls.min(size.into())).rev() {
            resized.record(self.call_at((self.next + self.size - age) % self.size));
        }
        *self = resized;
    }

    #[inline]
    fn call_at(&self, position: u64) -> Call {
        let block = self.blocks[(position / BLOCK_CALLS) as usize];
        let bit = position % BLOCK_CALLS;
        Call {
            at: Time::ZERO,
            nanos: 0,
            failed: block.failed >> bit & 1 == 1,
            slow: block.slow >> bit & 1 == 1,
        }
    }

    #[inline]
    fn step(&mut self, span: u64) {
        self.next = if self.next + span == self.size {
            0
        } else {
            self.next + span
        };
    }
}
