//! Reserving permits: from the thread's cache if possible, and otherwise under the lock.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{RateLimiter, Refusal, Settings, State};
use crate::Pattern;
use crate::clock::{Time, nanos};
use crate::events::EventKind;
use crate::pattern_core::Locked;

/// What it takes to refuse a call without the lock, while the limiter has no permits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shortage {
    next_permit: Time,
    max_wait_nanos: u64,
    limit: u32,
    period: Duration,
}

impl RateLimiter {
    /// Takes `permits`, and returns how long to wait for them, if at all. A caller that must wait
    /// calls [`end_wait`](Self::end_wait) afterwards.
    #[inline]
    pub(crate) fn reserve(
        &self,
        permits: u32,
        wait_limit: impl FnOnce() -> Duration,
    ) -> Result<Option<Duration>, Refusal> {
        if self.take_cached(permits) {
            return Ok(None);
        }
        self.reserve_uncached(permits, wait_limit())
    }

    /// Takes a permit from this thread's cache. Only single permits are taken this way, since a
    /// failed subtraction of more could hide permits that are there.
    #[inline]
    fn take_cached(&self, permits: u32) -> bool {
        permits == 1 && self.0.permit_cache.take_one(self.clock())
    }

    #[inline(never)]
    fn reserve_uncached(
        &self,
        permits: u32,
        wait_limit: Duration,
    ) -> Result<Option<Duration>, Refusal> {
        if permits == 1
            && let Some(Shortage {
                next_permit,
                max_wait_nanos,
                limit,
                period,
            }) = self.0.shortage.load()
            && let wait = max_wait_nanos.min(nanos(wait_limit))
            && let in_reach = Time::from_nanos(next_permit.as_nanos().saturating_sub(wait))
            && let Some(now) = self.clock().before(in_reach)
        {
            return Err(self.refusal(limit, period, next_permit - now));
        }
        self.reserve_locked(permits, wait_limit)
    }

    #[inline(never)]
    fn reserve_locked(
        &self,
        permits: u32,
        wait_limit: Duration,
    ) -> Result<Option<Duration>, Refusal> {
        let Locked {
            settings,
            journal,
            state,
        } = &mut *self.0.core.lock();
        let now = self.clock().now();
        if state.bucket.has_new_cycle(now) || !state.bucket.covers(permits) {
            state.grant(-self.0.permit_cache.reclaim());
        }
        state.bucket.advance(now);
        let wait = state.bucket.wait_for(permits, now);
        let is_refused =
            wait > settings.max_wait.min(wait_limit) || !state.bucket.can_promise(permits);
        if !is_refused {
            state.grant(permits.into());
        }
        journal.write(
            now,
            if is_refused {
                EventKind::Refused
            } else {
                EventKind::Admitted
            },
        );
        if !settings.events.routine {
            self.publish(settings, state, now);
        }
        if is_refused {
            return Err(self.refusal(settings.limit, settings.period, wait));
        }
        if wait.is_zero() {
            return Ok(None);
        }
        self.0.waiting.fetch_add(1, Relaxed);
        Ok(Some(wait))
    }

    /// Lets the next calls skip the lock: by caching permits if there are plenty, and by publishing
    /// the shortage if there are none.
    fn publish(&self, settings: &Settings, state: &mut State, now: Time) {
        let Settings {
            limit,
            period,
            max_wait,
            ..
        } = *settings;
        if let Some(until) = state.bucket.cycle_end() {
            // The batch is small enough that other threads seldom have to reclaim it.
            let batch = state.bucket.available() / 8;
            if batch > 0 {
                state.grant(batch - self.0.permit_cache.refill(batch, until));
            }
        }
        if !state.bucket.covers(1) {
            state.grant(-self.0.permit_cache.reclaim());
        }
        let shortage = (!state.bucket.covers(1)).then(|| {
            let next_permit = now + state.bucket.wait_for(1, now);
            let max_wait_nanos = if state.bucket.can_promise(1) {
                nanos(max_wait)
            } else {
                0
            };
            Shortage {
                next_permit,
                max_wait_nanos,
                limit,
                period,
            }
        });
        if self.0.shortage.load() != shortage {
            self.0.shortage.store(shortage);
        }
    }

    #[inline]
    fn refusal(&self, limit: u32, period: Duration, retry_after: Duration) -> Refusal {
        self.0.refusals.increment();
        Refusal {
            limiter: self.0.core.name.clone(),
            limit,
            period,
            retry_after,
        }
    }

    pub(crate) fn end_wait(&self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}
