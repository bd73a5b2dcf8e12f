use std::borrow::Borrow;
use std::thread;

use super::Breaker;
use super::raw_permit::RawPermit;
use super::shared::Shared;
use crate::{ErrorType, Outcome, Pattern};

/// Leave to make one call. Tell it how the call went with [`record`](Self::record).
///
/// Dropping it means that the call was cancelled. That records nothing and frees a probe's slot,
/// with two exceptions: a call that was already slow counts as slow, and a drop during a panic
/// counts as a failure.
#[derive(Debug)]
#[must_use = "a dropped permit records nothing"]
pub struct Permit<B: Borrow<Breaker>> {
    breaker: B,
    ticket: Option<RawPermit>,
}

/// A [`Permit`] that keeps its breaker alive, so that it can move into a task or a response body.
pub type OwnedPermit = Permit<Breaker>;

impl<B: Borrow<Breaker>> Permit<B> {
    #[inline]
    pub(super) fn new(breaker: B, ticket: RawPermit) -> Self {
        Self {
            breaker,
            ticket: Some(ticket),
        }
    }

    /// Records how the call went.
    #[inline(always)]
    pub fn record(mut self, outcome: Outcome) {
        if let Some(ticket) = self.ticket.take() {
            self.shared().settle(ticket, outcome);
        }
    }

    /// Gives the permit back and records nothing, however long it was held.
    pub fn release(mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.shared().release(ticket);
        }
    }

    /// Whether the call is one of a half-open breaker's probes.
    pub fn is_probe(&self) -> bool {
        self.ticket.is_some_and(RawPermit::is_probe)
    }

    /// Times the call from now, so that waiting for something local does not count as slowness.
    pub fn restart_timer(&mut self) {
        if let Some(ticket) = &mut self.ticket {
            ticket.restart_timer(self.breaker.borrow().clock());
        }
    }

    /// Times the call up to now, though its outcome comes later: at the end of a body, say.
    pub fn stop_timer(&mut self) {
        if let Some(ticket) = &mut self.ticket {
            ticket.stop_timer(self.breaker.borrow().clock());
        }
    }

    /// The same permit, no longer borrowing the breaker.
    pub fn into_owned(mut self) -> OwnedPermit {
        Permit {
            breaker: self.breaker.borrow().clone(),
            ticket: self.ticket.take(),
        }
    }

    /// Leaves settling the call to the caller.
    #[inline]
    pub(super) fn into_ticket(mut self) -> Option<RawPermit> {
        self.ticket.take()
    }

    #[inline]
    fn shared(&self) -> &Shared {
        &self.breaker.borrow().0
    }
}

impl<B: Borrow<Breaker>> Drop for Permit<B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            abandon(self.shared(), ticket);
        }
    }
}

#[cold]
fn abandon(breaker: &Shared, ticket: RawPermit) {
    if thread::panicking() {
        breaker.settle(ticket, ErrorType::PANIC.into());
    } else {
        breaker.cancel(ticket);
    }
}
