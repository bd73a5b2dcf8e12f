use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;

const MAX_IDLE: usize = 1024;

/// A connection is closed at the second sweep that finds it idle.
const SWEEP_EVERY: Duration = Duration::from_secs(15);

/// Idle connections. The latest is reused first, so that the surplus of a burst goes stale.
#[derive(Debug)]
pub(crate) struct Pool<B>(Mutex<Idle<B>>);

#[derive(Debug)]
struct Idle<B> {
    connections: VecDeque<SendRequest<B>>,
    /// How many at the front have not been used since the last sweep.
    untouched: usize,
    is_swept: bool,
}

impl<B: Send + 'static> Pool<B> {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Idle {
            connections: VecDeque::new(),
            untouched: 0,
            is_swept: false,
        })))
    }

    pub(crate) fn take(&self) -> Option<SendRequest<B>> {
        let mut idle = self.0.lock();
        let ready = std::iter::from_fn(|| idle.connections.pop_back()).find(SendRequest::is_ready);
        idle.untouched = idle.untouched.min(idle.connections.len());
        ready
    }

    pub(crate) fn put(&self, connection: SendRequest<B>) {
        let mut idle = self.0.lock();
        if idle.connections.len() < MAX_IDLE && !connection.is_closed() {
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

async fn sweep<B>(pool: Weak<Pool<B>>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let Idle { connections, untouched, .. } = &mut *pool.0.lock();
        connections.drain(..*untouched);
        *untouched = connections.len();
    }
}
