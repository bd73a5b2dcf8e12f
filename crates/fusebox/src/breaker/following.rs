use super::{Breaker, Cause, State, Status};
use crate::clock::Time;

/// Following other replicas.
impl Breaker {
    /// Opens it until `deadline` on another replica's word, and returns whether it did.
    ///
    /// It declines a deadline that has passed, when an operator has overridden it, and when it is
    /// open on its own evidence.
    pub fn open_until(&self, deadline: Time) -> bool {
        self.0.update(|locked, now| {
            let Status { state, cause, .. } = locked.core.machine.status;
            let has_own_evidence = state == State::Open && cause != Cause::Adopted;
            let adopts = deadline > now && !state.is_override() && !has_own_evidence;
            if adopts {
                let transition = locked.core.machine.adopt(deadline, now);
                locked.entered(transition, now);
            }
            adopts
        })
    }

    /// Opens or shuts the gate on probes. While it is shut, a half-open breaker refuses every call,
    /// so that replicas can take turns to probe. It starts open.
    pub fn set_probe_gate(&self, open: bool) {
        self.0
            .update(|locked, _| locked.core.machine.probe_gate_is_open = open);
    }

    /// If it is open, moves the end of its wait, and leaves its reason as it is.
    pub fn move_probe_to(&self, deadline: Time) {
        self.0.update(|locked, _| {
            if let Some(probe_at) = &mut locked.core.machine.status.probe_at {
                *probe_at = deadline;
            }
        });
    }

    /// Another replica's probes were good. It closes if it opened on others' word alone, and if it
    /// is open on its own evidence, it probes at once.
    pub fn follow_recovery(&self) {
        self.0.update(|locked, now| {
            let machine = &locked.core.machine;
            let state = match machine.status.state {
                State::Open | State::HalfOpen if machine.opened_because == Cause::Adopted => {
                    State::Closed
                }
                State::Open => machine.after_wait().0,
                _ => return,
            };
            locked.enter((state, Cause::OthersRecovered), now);
        });
    }
}
