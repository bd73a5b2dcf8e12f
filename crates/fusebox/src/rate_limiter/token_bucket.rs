//! A rate limiter's arithmetic: plain data, with no atomics and no clock.

use std::time::Duration;

use super::external_permits::ExternalPermits;
use super::{Mode, Settings};
use crate::clock::{Time, nanos};

/// A balance of permits that time refills and that reservations can take below zero. It serves both
/// modes.
///
/// The balance is in units of which a permit is worth `period` and a nanosecond is worth `limit`,
/// so that no rate has to be rounded.
#[derive(Debug)]
pub(super) struct TokenBucket {
    limit: i128,
    period: i128,
    mode: Mode,
    balance: i128,
    /// The time up to which the balance is refilled: in fixed mode, the start of the cycle.
    updated: u64,
    /// Permits from a fleet, which replace the balance while they are set.
    pub(super) external: Option<Box<ExternalPermits>>,
}

impl TokenBucket {
    pub(super) fn new(settings: &Settings, now: Time) -> Self {
        let limit = settings.limit.into();
        let period = nanos(settings.period).into();
        Self {
            limit,
            period,
            mode: settings.mode,
            balance: limit * period,
            updated: now.as_nanos(),
            external: None,
        }
    }

    /// Applies new settings, and keeps the permits that are left or owed. In fixed mode a new limit
    /// applies from the next cycle.
    pub(super) fn reconfigure(&mut self, settings: &Settings) {
        let external = self.external.take();
        let permits = self.available();
        let old_scale = (self.period, self.mode);
        let old_balance = self.balance;
        *self = Self {
            external,
            ..Self::new(settings, Time::from_nanos(self.updated))
        };
        let is_same_scale = (self.period, self.mode) == old_scale;
        self.balance = if is_same_scale {
            old_balance
        } else {
            i128::from(permits) * self.period
        };
        if self.mode == Mode::Smooth {
            self.balance = self.balance.min(self.limit * self.period);
        }
    }

    pub(super) fn advance(&mut self, now: Time) {
        if let Some(external) = &mut self.external {
            external.advance(now);
        }
        let mut elapsed = now.as_nanos().saturating_sub(self.updated);
        if self.mode == Mode::Fixed {
            elapsed -= elapsed % self.period as u64;
        }
        if elapsed > 0 {
            self.updated += elapsed;
            self.balance =
                (self.balance + i128::from(elapsed) * self.limit).min(self.limit * self.period);
        }
    }

    /// The permits available now. The number is negative when callers are waiting for permits that
    /// they have reserved.
    pub(super) fn available(&self) -> i64 {
        self.external.as_ref().map_or_else(
            || self.balance.div_euclid(self.period) as i64,
            |external| external.available(),
        )
    }

    pub(super) fn covers(&self, permits: u32) -> bool {
        match &self.external {
            Some(external) => external.available() >= permits.into(),
            None => self.balance >= i128::from(permits) * self.period,
        }
    }

    /// Whether a call that waits is sure to get `permits`.
    pub(super) fn can_promise(&self, permits: u32) -> bool {
        permits == 0
            || self
                .external
                .as_ref()
                .is_none_or(|external| external.first_with(permits).is_some())
    }

    pub(super) fn has_new_cycle(&self, now: Time) -> bool {
        self.cycle_end().is_some_and(|end| now >= end)
    }

    pub(super) fn is_full(&self) -> bool {
        self.balance >= self.limit * self.period
    }

    /// In fixed mode, when the balance next changes by itself.
    pub(super) fn cycle_end(&self) -> Option<Time> {
        if let Some(external) = &self.external {
            return external.next_change();
        }
        (self.mode == Mode::Fixed)
            .then(|| Time::from_nanos(self.updated.saturating_add(self.period as u64)))
    }

    /// How long after `now` the balance covers `permits`.
    pub(super) fn wait_for(&self, permits: u32, now: Time) -> Duration {
        if let Some(external) = &self.external {
            return external.wait_for(permits, now);
        }
        let shortfall = i128::from(permits) * self.period - self.balance;
        if shortfall <= 0 || permits == 0 {
            return Duration::ZERO;
        }
        let mut wait = (shortfall as u128).div_ceil(self.limit as u128);
        if self.mode == Mode::Fixed {
            wait = wait.next_multiple_of(self.period as u128);
        }
        Time::from_nanos(u64::try_from(wait + u128::from(self.updated)).unwrap_or(u64::MAX)) - now
    }

    pub(super) fn take(&mut self, permits: i64) {
        match &mut self.external {
            Some(external) => external.take(permits),
            None => self.balance -= i128::from(permits) * self.period,
        }
    }
}
