use super::{Breaker, Status};

/// Follows a breaker's latest state. Unlike a subscription it has no backlog: a slow reader skips
/// straight to the present.
#[derive(Clone, Debug)]
pub struct Watch {
    breaker: Breaker,
    seen: u64,
}

impl Watch {
    pub(super) fn new(breaker: Breaker) -> Self {
        let seen = breaker.0.update(|locked, _| locked.core.machine.generation);
        Self { breaker, seen }
    }

    /// Waits until the status differs from the one last seen, and returns it.
    pub async fn changed(&mut self) -> Status {
        loop {
            let changed = self.breaker.0.changed.listen();
            let (generation, status) = self
                .breaker
                .0
                .update(|locked, _| (locked.core.machine.generation, locked.core.machine.status));
            if std::mem::replace(&mut self.seen, generation) != generation {
                return status;
            }
            changed.await;
        }
    }
}
