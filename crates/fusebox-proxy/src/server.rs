use std::collections::HashMap;
use std::io;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fusebox::Pattern;
use fusebox_upstream::Client;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::Route;
use crate::exchange::Lane;
use crate::router::Router;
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
        let limits: Vec<_> =
            routes.iter().map(|it| Arc::new(Semaphore::new(it.max_in_flight))).collect();
        let workers = (0..workers.get()).map(|_| Worker::start(lanes(routes, &limits)?));
        Ok(Self { workers: workers.collect::<io::Result<_>>()? })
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

/// One worker's routes. Those with the same upstream share its connections.
fn lanes(routes: &[Route], limits: &[Arc<Semaphore>]) -> io::Result<Router<Arc<Lane>>> {
    let mut clients = HashMap::new();
    let lane = |(route, in_flight): (&Route, &Arc<Semaphore>)| {
        let upstream = &route.upstream;
        let lane = Lane {
            route: route.clone(),
            host: upstream.as_str().parse().map_err(io::Error::other)?,
            failures: route.breaker.settings().errors,
            in_flight: in_flight.clone(),
            client: clients
                .entry(upstream.clone())
                .or_insert_with(|| Client::new(upstream.clone()))
                .clone(),
        };
        Ok((route.path.clone(), Arc::new(lane)))
    };
    routes.iter().zip(limits).map(lane).collect()
}
