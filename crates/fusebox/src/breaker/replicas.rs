//! Hooks for `fusebox-fleet`, which keeps the breakers of several replicas in step.

use super::{Breaker, Cause, State, Status};
use crate::clock::Time;

impl Breaker {
    /// Opens the breaker until `deadline` because other replicas tripped, and returns whether it
    /// did.
    ///
    /// Nothing happens if the deadline has passed, if an operator has overridden the breaker, or if
    /// the breaker is open because of its own calls.
    #[doc(hidden)]
    pub fn open_until(&self, deadline: Time) -> bool {
        self.0.update(|locked, now| {
            let Status { state, cause, .. } = locked.core.machine.status;
            let is_open_locally = state == State::Open && cause != Cause::Adopted;
            let adopts = deadline > now && !state.is_override() && !is_open_locally;
            if adopts {
                let transition = locked.core.machine.adopt(deadline, now);
                locked.entered(transition, now);
            }
            adopts
        })
    }

    /// Opens or shuts the probe gate. While the gate is shut, a half-open breaker refuses every
    /// call, so that only one replica probes at a time. The gate starts open.
    #[doc(hidden)]
    pub fn set_probe_gate(&self, open: bool) {
        self.0
            .update(|locked, _| locked.core.machine.probe_gate_is_open = open);
    }

    /// Moves the end of an open breaker's wait to `deadline`, and keeps the reason that it opened.
    #[doc(hidden)]
    pub fn move_probe_to(&self, deadline: Time) {
        self.0.update(|locked, _| {
            if let Some(probe_at) = &mut locked.core.machine.status.probe_at {
                *probe_at = deadline;
            }
        });
    }

    /// Reports that another replica's probes succeeded. A breaker that opened only because other
    /// replicas tripped closes, and one that opened because of its own calls probes at once.
    #[doc(hidden)]
    pub fn follow_recovery(&self) {
        self.0.update(|locked, now| {
            let machine = &locked.core.machine;
            let state = match machine.status.state {
                State::Open | State::HalfOpen if machine.opened_because == Cause::Adopted => {
                    State::Closed
                }
                State::Open => machine.after_wait().0,
                State::Closed
                | State::HalfOpen
                | State::ForcedOpen
                | State::Disabled
                | State::MetricsOnly => return,
            };
            locked.enter((state, Cause::OthersRecovered), now);
        });
    }
}
