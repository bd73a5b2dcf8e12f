//! Telling a hang that goes on from one that is over.
//!
//! An abandoned attempt times out long after its caller left. If the dependency has recovered by
//! then, a flood of such timeouts would open the breaker on a dependency that is well.

use std::time::Duration;

use super::Breaker;
use crate::clock::Time;

/// This many successes show a recovery, if no attempt is abandoned between them.
const RECOVERY_SUCCESSES: u64 = 10;
/// At low traffic one success shows it, once no attempt has been abandoned for this long.
const RECOVERY_TIME: Duration = Duration::from_secs(1);

/// The last time that a caller gave up waiting.
#[derive(Debug)]
pub(super) struct LastAbandoned {
    at: Time,
    /// The breaker's total of successes at that time.
    successes: u64,
}

impl Breaker {
    pub(crate) fn note_abandoned(&self) {
        self.0.update(|locked, now| {
            let successes = locked.successes();
            locked.core.last_abandoned = Some(Box::new(LastAbandoned { at: now, successes }));
        });
    }

    /// Whether calls are succeeding, and callers have stopped giving up.
    pub(crate) fn has_recovered_from_hang(&self) -> bool {
        self.0.update(|locked, now| {
            let Some(last) = &locked.core.last_abandoned else {
                return true;
            };
            let needed = if now - last.at < RECOVERY_TIME {
                RECOVERY_SUCCESSES
            } else {
                1
            };
            locked.successes() >= last.successes + needed
        })
    }
}
