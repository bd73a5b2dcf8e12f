use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::connection::Accepted;
use super::options::Options;
use super::runtime_thread::RuntimeThread;
use super::worker::Worker;
use crate::route::Route;

/// Past this, new connections wait in the listener's backlog.
const MAX_CONNECTIONS: u32 = 100_000;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// The threads that serve a set of routes. Dropping it stops them.
#[derive(Debug)]
pub struct Proxy {
    /// Accepting has a thread of its own, so that nothing else in the process can delay it.
    acceptor: RuntimeThread,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    workers: Vec<Worker>,
    options: Mutex<Arc<Options>>,
}

impl Proxy {
    /// Starts the threads, with no routes.
    pub fn start(workers: NonZeroUsize, options: Options) -> io::Result<Self> {
        let workers = (0..workers.get())
            .map(Worker::start)
            .collect::<io::Result<_>>()?;
        Ok(Self {
            acceptor: RuntimeThread::start("fusebox-accept")?,
            shared: Arc::new(Shared {
                workers,
                options: Mutex::new(options.into()),
            }),
        })
    }

    /// Replaces the routes. Requests in flight finish on the old ones, and connections stay open.
    pub fn set_routes(&self, routes: &[Route]) {
        for worker in &self.shared.workers {
            worker.set_routes(routes);
        }
    }

    /// Replaces the options, for the connections that come from now on.
    pub fn set_options(&self, options: Options) {
        *self.shared.options.lock() = options.into();
    }

    /// Hands the listener's connections to the workers in turn, until `stop` completes. It then lets
    /// the requests in flight finish, for up to the shutdown timeout.
    pub async fn serve(
        &self,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let listener = {
            let _acceptor = self.acceptor.runtime.enter();
            TcpListener::from_std(listener.into_std()?)?
        };
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        let (drain, draining) = watch::channel(());
        let mut accepting = JoinSet::new();
        accepting.spawn_on(
            accept(listener, self.shared.clone(), slots.clone(), draining),
            &self.acceptor.runtime,
        );
        stop.await;
        accepting.shutdown().await;
        drop(drain);
        let limit = self.shared.options.lock().server.shutdown_timeout;
        if timeout(limit, slots.acquire_many(MAX_CONNECTIONS))
            .await
            .is_err()
        {
            tracing::warn!("requests were still in flight after {limit:?}; cutting them off");
        }
        Ok(())
    }
}

async fn accept(
    listener: TcpListener,
    shared: Arc<Shared>,
    slots: Arc<Semaphore>,
    draining: watch::Receiver<()>,
) {
    let mut is_failing = false;
    for worker in shared.workers.iter().cycle() {
        let accepted = async {
            let slot = slots
                .clone()
                .acquire_owned()
                .await
                .map_err(io::Error::other)?;
            let (stream, address) = listener.accept().await?;
            let options = shared.options.lock().clone();
            worker.serve(Accepted {
                stream: stream.into_std()?,
                address,
                options,
                draining: draining.clone(),
                slot,
            });
            io::Result::Ok(())
        }
        .await;
        let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
        if let Err(error) = accepted {
            if !was_failing {
                tracing::warn!(%error, "could not accept a connection");
            }
            // The likely cause is a lack of file descriptors, which trying again at once cannot mend.
            sleep(ACCEPT_PAUSE).await;
        }
    }
}
