//! Setting a breaker's state by hand.

use super::{Breaker, Cause, Override, State};
use crate::events::EventKind;

/// Setting the breaker's state by hand.
impl Breaker {
    /// Enters `state` with an empty window, even if the breaker is in that state already.
    pub fn transition_to(&self, state: State) {
        self.0
            .update(|locked, now| locked.enter((state, Cause::Manual), now));
    }

    /// Closes the breaker with an empty window, and reports a reset.
    pub fn reset(&self) {
        self.0.update(|locked, now| {
            locked.enter((State::Closed, Cause::Manual), now);
            locked.core.journal.write(now, EventKind::Reset);
        });
    }

    /// Applies an operator's override.
    pub fn obey(&self, order: Override) {
        match order {
            Override::ForceOpen => self.transition_to(State::ForcedOpen),
            Override::Disable => self.transition_to(State::Disabled),
            Override::Close => self.transition_to(State::Closed),
            Override::Reset => self.reset(),
        }
    }
}
