use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smol_str::SmolStr;

use super::plan::Guards;

/// One of the places that a [`Balancer`](super::Balancer) sends attempts to. Clones share the count
/// of attempts in flight. Its health is the state of the breaker among its guards.
#[derive(Clone, Debug)]
pub struct Endpoint<T> {
    address: T,
    guards: Guards,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    name: SmolStr,
    in_flight: AtomicUsize,
}

impl<T> Endpoint<T> {
    /// An endpoint whose `name` appears in the records of its attempts.
    pub fn new(name: &str, address: T, guards: Guards) -> Self {
        let shared = Shared {
            name: name.into(),
            in_flight: AtomicUsize::new(0),
        };
        Self {
            address,
            guards,
            shared: Arc::new(shared),
        }
    }

    /// The same endpoint, reached in another way, such as through one thread's own connections.
    pub fn with_address<U>(&self, address: U) -> Endpoint<U> {
        Endpoint {
            address,
            guards: self.guards.clone(),
            shared: self.shared.clone(),
        }
    }

    /// Whatever the caller needs in order to reach it.
    pub fn address(&self) -> &T {
        &self.address
    }

    /// The patterns that it has of its own.
    pub fn guards(&self) -> &Guards {
        &self.guards
    }

    /// How many attempts on it are not yet finished.
    pub fn in_flight(&self) -> usize {
        self.shared.in_flight.load(Relaxed)
    }

    pub(super) fn id(&self) -> usize {
        Arc::as_ptr(&self.shared).addr()
    }

    pub(super) fn start_attempt(&self) -> InFlight {
        self.shared.in_flight.fetch_add(1, Relaxed);
        InFlight(self.shared.clone())
    }
}

/// Counts an attempt as in flight on its endpoint, until it is dropped.
#[derive(Debug)]
pub(super) struct InFlight(Arc<Shared>);

impl InFlight {
    pub(super) fn name(&self) -> SmolStr {
        self.0.name.clone()
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}
