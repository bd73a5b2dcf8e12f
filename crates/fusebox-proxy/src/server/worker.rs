//! One thread's share of the clients' connections.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use fusebox_upstream::Client;
use fusebox_upstream::socket::batch_writes;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use super::{Accepted, connection};
use crate::Route;
use crate::lane::Lane;
use crate::router::Router;

/// Only a reload ever contends for the lock.
pub(super) type Routes = Arc<Mutex<Router<Arc<Lane>>>>;

/// A thread with a runtime and routes of its own. Dropping it stops the thread.
#[derive(Debug)]
pub(super) struct Worker {
    index: usize,
    runtime: Handle,
    routes: Routes,
    _running: oneshot::Sender<Infallible>,
}

impl Worker {
    pub(super) fn start(index: usize) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.spawn(batch_writes());
        let (running, stopped) = oneshot::channel();
        let worker = Self {
            index,
            runtime: runtime.handle().clone(),
            routes: Routes::default(),
            _running: running,
        };
        std::thread::Builder::new()
            .name("fusebox-worker".into())
            .spawn(move || runtime.block_on(stopped))?;
        Ok(worker)
    }

    /// Routes with the same upstream share its connections, with each other and with the old ones.
    pub(super) fn set_routes(&self, routes: &[Route]) {
        let old: Vec<_> = self.routes.lock().values().cloned().collect();
        let targets = old
            .iter()
            .flat_map(|lane| lane.fallback_targets.iter().chain([&lane.targets]))
            .flat_map(|it| &it.all);
        let mut clients: HashMap<_, _> = targets
            .map(|it| (it.upstream.origin.clone(), it.client.clone()))
            .collect();
        let mut table = Router::default();
        for route in routes {
            let client_of = |origin: &_| {
                clients
                    .entry(Clone::clone(origin))
                    .or_insert_with_key(|it| Client::new(it.clone()))
                    .clone()
            };
            if let Some(lane) = Lane::new(route, self.index, client_of) {
                table.insert(&route.hosts, &route.path, &lane);
            }
        }
        let _old = std::mem::replace(&mut *self.routes.lock(), table);
    }

    pub(super) fn adopt(&self, accepted: Accepted) {
        let routes = self.routes.clone();
        let peer = accepted.address;
        self.runtime.spawn(async move {
            if let Err(error) = connection::serve(accepted, routes).await {
                tracing::debug!(%peer, %error, "a client's connection failed");
            }
        });
    }
}
