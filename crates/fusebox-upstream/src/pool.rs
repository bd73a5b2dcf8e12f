use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::RequestBody;
use crate::connection::Connection;

const MAX_IDLE: usize = 1024;

/// A connection is closed at the second sweep that finds it idle.
const SWEEP_EVERY: Duration = Duration::from_secs(15);

/// Idle connections. The latest is reused first, so that the surplus of a burst goes stale.
#[derive(Debug)]
pub(crate) struct Pool<B: RequestBody>(Mutex<Idle<B>>);

#[derive(Debug)]
struct Idle<B: RequestBody> {
    connections: VecDeque<Box<Connection<B>>>,
    /// How many at the front have not been used since the last sweep.
    untouched: usize,
    is_swept: bool,
}

impl<B: RequestBody> Pool<B> {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Idle {
            connections: VecDeque::new(),
            untouched: 0,
            is_swept: false,
        })))
    }

    pub(crate) fn take(&self) -> Option<Box<Connection<B>>> {
        let mut idle = self.0.lock();
        let latest = idle.connections.pop_back();
        idle.untouched = idle.untouched.min(idle.connections.len());
        latest
    }

    pub(crate) fn put(&self, mut connection: Box<Connection<B>>) {
        if !connection.is_reusable() {
            return;
        }
        let mut idle = self.0.lock();
        if idle.connections.len() < MAX_IDLE {
            idle.connections.push_back(connection);
        }
    }

    /// Starts closing stale connections, on the current runtime, unless that has begun.
    pub(crate) fn keep_swept(self: &Arc<Self>) {
        if !std::mem::replace(&mut self.0.lock().is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

async fn sweep<B: RequestBody>(pool: Weak<Pool<B>>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let Idle { connections, untouched, .. } = &mut *pool.0.lock();
        connections.drain(..*untouched);
        *untouched = connections.len();
    }
}
