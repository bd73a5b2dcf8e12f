use std::io;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::Route;
use crate::worker::Worker;

/// Past this, new connections wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 100_000;
const DRAIN_LIMIT: Duration = Duration::from_secs(30);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// The worker threads that serve a set of routes. Dropping it stops them.
#[derive(Debug)]
pub struct Proxy {
    workers: Vec<Worker>,
}

impl Proxy {
    /// Starts the workers.
    pub fn start(routes: &[Route], workers: NonZeroUsize) -> io::Result<Self> {
        let workers = (0..workers.get()).map(|_| Worker::start());
        let proxy = Self { workers: workers.collect::<io::Result<_>>()? };
        proxy.set_routes(routes);
        Ok(proxy)
    }

    /// Replaces the routes. Requests in flight finish on the old ones, and connections stay open.
    pub fn set_routes(&self, routes: &[Route]) {
        self.workers
            .iter()
            .enumerate()
            .for_each(|(index, worker)| worker.set_routes(index, routes));
    }

    /// Deals the listener's connections to the workers in turn, until `stop` completes. It then
    /// gives the requests in flight up to 30 s to finish.
    pub async fn serve(&self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let (slots, connections) =
            (Arc::new(Semaphore::new(MAX_CONNECTIONS)), GracefulShutdown::new());
        let mut stop = pin!(stop);
        for worker in self.workers.iter().cycle() {
            let accept = async {
                let slot = slots.clone().acquire_owned().await.map_err(io::Error::other)?;
                let (stream, peer) = listener.accept().await?;
                worker.adopt(stream.into_std()?, peer, connections.watcher(), slot);
                io::Result::Ok(())
            };
            let accepted = tokio::select! {
                accepted = accept => accepted,
                () = &mut stop => break,
            };
            if let Err(error) = accepted {
                // Most likely out of file descriptors, which trying again at once cannot mend.
                tracing::warn!(%error, "could not accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
        drop(listener);
        if timeout(DRAIN_LIMIT, connections.shutdown()).await.is_err() {
            tracing::warn!("requests were still in flight after {DRAIN_LIMIT:?}; cutting them off");
        }
    }
}
