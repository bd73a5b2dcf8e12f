//! Accepting clients, and speaking HTTP to them.

mod connection;
mod downstream;
mod peer;
pub(crate) mod streams;
mod worker;

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fusebox_upstream::tls::ServerTls;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};

pub(crate) use peer::Peer;

use self::worker::Worker;
use crate::Route;

/// Past this, new connections wait in the listener's backlog.
const MAX_CONNECTIONS: u32 = 100_000;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// How a [`Proxy`] treats its clients.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// With none, clients speak cleartext.
    pub tls: Option<ServerTls>,
    /// How long a connection may sit idle, or take over a request's head. Default 75 s.
    pub idle_limit: Duration,
    /// How long a client may pause in sending its body, or in taking its answer. Default 60 s.
    pub pause_limit: Duration,
    /// How long the requests in flight get to finish at the end. Default 30 s.
    pub drain_limit: Duration,
    /// Whether each request is reported to [`ACCESS_LOG`](crate::ACCESS_LOG). Default off.
    pub logs_access: bool,
}

impl Default for Options {
    fn default() -> Self {
        let [idle_limit, pause_limit, drain_limit] = [75, 60, 30].map(Duration::from_secs);
        Self {
            tls: None,
            idle_limit,
            pause_limit,
            drain_limit,
            logs_access: false,
        }
    }
}

/// The worker threads that serve a set of routes. Dropping it stops them.
#[derive(Debug)]
pub struct Proxy {
    workers: Vec<Worker>,
    options: Mutex<Options>,
}

/// A connection that is yet to be served.
#[derive(Debug)]
struct Accepted {
    stream: TcpStream,
    address: SocketAddr,
    options: Options,
    draining: watch::Receiver<()>,
    slot: OwnedSemaphorePermit,
}

impl Proxy {
    /// Starts the workers.
    pub fn start(routes: &[Route], workers: NonZeroUsize) -> io::Result<Self> {
        let workers = (0..workers.get()).map(Worker::start);
        let proxy = Self {
            workers: workers.collect::<io::Result<_>>()?,
            options: Mutex::default(),
        };
        proxy.set_routes(routes);
        Ok(proxy)
    }

    /// Replaces the routes. Requests in flight finish on the old ones, and connections stay open.
    pub fn set_routes(&self, routes: &[Route]) {
        self.workers
            .iter()
            .for_each(|worker| worker.set_routes(routes));
    }

    /// Replaces the options, for the connections that come from now on.
    pub fn set_options(&self, options: Options) {
        *self.options.lock() = options;
    }

    /// Deals the listener's connections to the workers in turn, until `stop` completes. It then lets
    /// the requests in flight finish, up to [`Options::drain_limit`].
    pub async fn serve(&self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        let (drain, draining) = watch::channel(());
        let mut stop = pin!(stop);
        let mut is_failing = false;
        for worker in self.workers.iter().cycle() {
            let accept = async {
                let slot = slots
                    .clone()
                    .acquire_owned()
                    .await
                    .map_err(io::Error::other)?;
                let (stream, address) = listener.accept().await?;
                let options = self.options.lock().clone();
                let draining = draining.clone();
                worker.adopt(Accepted {
                    stream: stream.into_std()?,
                    address,
                    options,
                    draining,
                    slot,
                });
                io::Result::Ok(())
            };
            let accepted = tokio::select! {
                accepted = accept => accepted,
                () = &mut stop => break,
            };
            let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
            if let Err(error) = accepted {
                if !was_failing {
                    tracing::warn!(%error, "could not accept a connection");
                }
                // Most likely out of file descriptors, which trying again at once cannot mend.
                sleep(ACCEPT_PAUSE).await;
            }
        }
        drop((listener, drain));
        let limit = self.options.lock().drain_limit;
        if timeout(limit, slots.acquire_many(MAX_CONNECTIONS))
            .await
            .is_err()
        {
            tracing::warn!("requests were still in flight after {limit:?}; cutting them off");
        }
    }
}
