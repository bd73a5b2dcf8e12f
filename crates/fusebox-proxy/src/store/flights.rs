//! One load for simultaneous misses.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::sought::Key;

/// There is an entry only while a request is waiting for its upstream.
#[derive(Clone, Debug, Default)]
pub(super) struct Flights(Arc<Mutex<HashMap<Key, watch::Receiver<Landing>>>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Landing {
    /// Its client left, so another should load.
    Abandoned,
    /// What could be stored is stored.
    Done,
    TimedOut,
}

/// The load that equal requests wait for. Dropping it lets them go on.
#[derive(Debug)]
pub(crate) struct Flight {
    flights: Flights,
    key: Key,
    landing: watch::Sender<Landing>,
}

/// Another request's flight.
pub(super) struct Awaited(watch::Receiver<Landing>);

impl Awaited {
    pub(super) async fn landing(mut self) -> Landing {
        _ = self.0.changed().await;
        *self.0.borrow()
    }
}

impl Flights {
    /// The flight to make, or else the one that is under way.
    pub(super) fn join(&self, key: Key) -> Result<Flight, Awaited> {
        match self.0.lock().entry(key) {
            Entry::Vacant(entry) => {
                let (landing, awaited) = watch::channel(Landing::Abandoned);
                entry.insert(awaited);
                Ok(Flight {
                    flights: self.clone(),
                    key,
                    landing,
                })
            }
            Entry::Occupied(entry) => Err(Awaited(entry.get().clone())),
        }
    }
}

impl Flight {
    pub(crate) fn land(self, has_timed_out: bool) {
        self.landing.send_replace(if has_timed_out {
            Landing::TimedOut
        } else {
            Landing::Done
        });
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.flights.0.lock().remove(&self.key);
    }
}
