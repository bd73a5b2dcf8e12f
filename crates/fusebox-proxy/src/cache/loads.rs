//! One load from the upstream for simultaneous misses.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::request::Key;

/// The loads under way. A key has an entry only while a request is waiting for its upstream.
#[derive(Clone, Debug, Default)]
pub(super) struct Loads(Arc<Mutex<HashMap<Key, watch::Receiver<LoadResult>>>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LoadResult {
    /// The loading request's client left, so another request should load.
    Abandoned,
    /// What could be stored is stored.
    Done,
    TimedOut,
}

/// The load that equal requests wait for. Dropping it lets them go on.
#[derive(Debug)]
pub(super) struct Load {
    loads: Loads,
    key: Key,
    result: watch::Sender<LoadResult>,
}

/// Another request's load.
pub(super) struct OtherLoad(watch::Receiver<LoadResult>);

impl OtherLoad {
    pub(super) async fn result(mut self) -> LoadResult {
        _ = self.0.changed().await;
        *self.0.borrow()
    }
}

impl Loads {
    /// Starts a load, or else returns the one that is under way.
    pub(super) fn start(&self, key: Key) -> Result<Load, OtherLoad> {
        match self.0.lock().entry(key) {
            Entry::Vacant(entry) => {
                let (result, receiver) = watch::channel(LoadResult::Abandoned);
                entry.insert(receiver);
                Ok(Load {
                    loads: self.clone(),
                    key,
                    result,
                })
            }
            Entry::Occupied(entry) => Err(OtherLoad(entry.get().clone())),
        }
    }
}

impl Load {
    pub(super) fn finish(self, has_timed_out: bool) {
        self.result.send_replace(if has_timed_out {
            LoadResult::TimedOut
        } else {
            LoadResult::Done
        });
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.loads.0.lock().remove(&self.key);
    }
}
