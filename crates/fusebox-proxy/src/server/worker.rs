//! One thread's share of the clients' connections.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use fusebox_upstream::socket::batch_writes;
use fusebox_upstream::{Client, Origin};
use parking_lot::Mutex;

use super::connection::{self, Accepted};
use super::dispatch::Routes;
use super::runtime_thread::RuntimeThread;
use crate::body::RequestBody;
use crate::route::{Route, RouteService};

/// A thread with routes and upstream connections of its own.
#[derive(Debug)]
pub(super) struct Worker {
    index: usize,
    thread: RuntimeThread,
    /// Only a reload ever contends for the lock.
    routes: Arc<Mutex<Routes>>,
    clients: Mutex<HashMap<Origin, Client<RequestBody>>>,
}

impl Worker {
    pub(super) fn start(index: usize) -> io::Result<Self> {
        let thread = RuntimeThread::start("fusebox-worker")?;
        thread.runtime.spawn(batch_writes());
        Ok(Self {
            index,
            thread,
            routes: Arc::default(),
            clients: Mutex::default(),
        })
    }

    /// Routes with the same upstream share its connections, with each other and with the old routes.
    pub(super) fn set_routes(&self, routes: &[Route]) {
        let mut clients = self.clients.lock();
        let mut old_clients = std::mem::take(&mut *clients);
        let mut client_of = |origin: &Origin| {
            let client = || {
                old_clients
                    .remove(origin)
                    .unwrap_or_else(|| Client::new(origin.clone()))
            };
            clients.entry(origin.clone()).or_insert_with(client).clone()
        };
        let mut table = Routes::default();
        for route in routes {
            match RouteService::new(route, self.index, &mut client_of) {
                Ok(service) => table.insert(
                    &route.settings.hosts,
                    &route.settings.path,
                    &Arc::new(service),
                ),
                Err(error) => {
                    tracing::error!(route = route.settings.name, %error, "cannot serve a route")
                }
            }
        }
        let _old_routes = std::mem::replace(&mut *self.routes.lock(), table);
    }

    pub(super) fn serve(&self, accepted: Accepted) {
        let routes = self.routes.clone();
        let peer = accepted.address;
        self.thread.runtime.spawn(async move {
            if let Err(error) = connection::serve(accepted, &routes).await {
                tracing::debug!(%peer, %error, "a client's connection failed");
            }
        });
    }
}
