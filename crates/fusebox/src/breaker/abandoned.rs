//! Telling a hang that goes on from one that is over.
//!
//! An abandoned attempt can end long after its caller left. If the dependency has recovered by
//! then, a flood of such results would open the breaker on a dependency that is well. While a hang
//! goes on, even a partial one, new callers give up as fast as old attempts end. So once a call has
//! succeeded, late results count only as fast as callers give up.

use super::Breaker;

/// How many late results may count after a success, until another caller gives up. It is more than
/// one since the two do not alternate exactly.
const LATE_RESULTS_ALLOWED: u32 = 2;

/// What has happened since a caller last gave up.
#[derive(Debug)]
pub(super) struct LastAbandoned {
    /// The breaker's total of successes at that time, and those of abandoned attempts since.
    successes: u64,
    late_results_left: u32,
}

impl Breaker {
    pub(crate) fn note_abandoned(&self) {
        self.0.update(|locked, _| {
            let last = LastAbandoned {
                successes: locked.successes(),
                late_results_left: LATE_RESULTS_ALLOWED,
            };
            locked.core.last_abandoned = Some(Box::new(last));
        });
    }

    /// Keeps the success of an abandoned attempt from being taken for a sign of recovery.
    pub(crate) fn note_abandoned_success(&self) {
        self.with_last_abandoned(|last, _| last.successes += 1);
    }

    /// How many calls have succeeded for their callers, since a caller last gave up.
    pub(crate) fn successes_since_abandoned(&self) -> u64 {
        self.with_last_abandoned(|_, successes| successes)
    }

    /// Returns whether an abandoned attempt's late failure or slowness may count.
    pub(crate) fn admit_late_result(&self) -> bool {
        self.with_last_abandoned(|last, successes| {
            let is_allowed = last.late_results_left > 0;
            last.late_results_left -= u32::from(is_allowed && successes > 0);
            is_allowed || successes == 0
        })
    }

    pub(crate) fn is_slow(&self, nanos: u64) -> bool {
        self.0.is_slow(Some(nanos))
    }

    fn with_last_abandoned<T: Default>(&self, act: impl FnOnce(&mut LastAbandoned, u64) -> T) -> T {
        self.0.update(|locked, _| {
            let total = locked.successes();
            let last = locked.core.last_abandoned.as_deref_mut();
            last.map_or_else(T::default, |last| {
                act(last, total.saturating_sub(last.successes))
            })
        })
    }
}
