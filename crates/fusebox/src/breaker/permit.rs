use std::borrow::Borrow;
use std::thread;

use super::Breaker;
use super::raw_permit::RawPermit;
use super::shared::Shared;
use crate::{ErrorType, Outcome, Pattern};

/// Permission to make one call. Report the call's outcome with [`record`](Self::record).
///
/// Dropping the permit means that the call was cancelled. That records nothing and frees a probe's
/// slot, with two exceptions: a call that was already slow counts as slow, and a drop during a
/// panic counts as a failure.
#[derive(Debug)]
#[must_use = "a dropped permit records nothing"]
pub struct Permit<B: Borrow<Breaker>> {
    breaker: B,
    raw_permit: Option<RawPermit>,
}

/// A [`Permit`] that keeps its breaker alive, so that it can move into a task or a response body.
pub type OwnedPermit = Permit<Breaker>;

impl<B: Borrow<Breaker>> Permit<B> {
    #[inline]
    pub(super) fn new(breaker: B, raw_permit: RawPermit) -> Self {
        Self {
            breaker,
            raw_permit: Some(raw_permit),
        }
    }

    /// Records how the call went.
    #[inline(always)]
    pub fn record(mut self, outcome: Outcome) {
        if let Some(raw_permit) = self.raw_permit.take() {
            self.shared().settle(raw_permit, outcome);
        }
    }

    /// Gives the permit back and records nothing, however long it was held.
    pub fn release(mut self) {
        if let Some(raw_permit) = self.raw_permit.take() {
            self.shared().release(raw_permit);
        }
    }

    /// Whether the call is one of a half-open breaker's probes.
    pub fn is_probe(&self) -> bool {
        self.raw_permit.is_some_and(RawPermit::is_probe)
    }

    /// Times the call from now, so that waiting for something local does not count as slowness.
    pub fn restart_timer(&mut self) {
        if let Some(raw_permit) = &mut self.raw_permit {
            raw_permit.restart_timer(self.breaker.borrow().clock());
        }
    }

    /// Times the call up to now, though its outcome comes later: at the end of a body, say.
    pub fn stop_timer(&mut self) {
        if let Some(raw_permit) = &mut self.raw_permit {
            raw_permit.stop_timer(self.breaker.borrow().clock());
        }
    }

    /// Converts the permit into one that does not borrow the breaker.
    pub fn into_owned(mut self) -> OwnedPermit {
        Permit {
            breaker: self.breaker.borrow().clone(),
            raw_permit: self.raw_permit.take(),
        }
    }

    /// Returns the raw permit, which the caller must then settle.
    #[inline]
    pub(super) fn into_raw(mut self) -> Option<RawPermit> {
        self.raw_permit.take()
    }

    #[inline]
    fn shared(&self) -> &Shared {
        &self.breaker.borrow().0
    }
}

impl<B: Borrow<Breaker>> Drop for Permit<B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(raw_permit) = self.raw_permit {
            abandon(self.shared(), raw_permit);
        }
    }
}

#[cold]
fn abandon(breaker: &Shared, raw_permit: RawPermit) {
    if thread::panicking() {
        breaker.settle(raw_permit, ErrorType::PANIC.into());
    } else {
        breaker.cancel(raw_permit);
    }
}
