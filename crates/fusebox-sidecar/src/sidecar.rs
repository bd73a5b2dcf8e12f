//! A sidecar's life: starting, serving and shutting down.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use fusebox::Registry;
use fusebox_config::Config;
use fusebox_fleet::Fleet;
use fusebox_observe::Admin;
use fusebox_observe::push::Sink;
use fusebox_proxy::{Options, Proxy};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::consumers::Consumers;
use crate::error::Error;
use crate::handle::Handle;
use crate::ports::Port;
use crate::{admin_port, fleet, sinks};

/// The proxy, the queue consumers and the admin port of one configuration.
///
/// Dropping it closes its ports and stops its consumers.
#[derive(Debug)]
#[must_use = "a sidecar responds to nothing until `serve` is awaited"]
pub struct Sidecar {
    tasks: Tasks,
    port: Port,
    admin_port: Port,
    admin: Admin,
    fleet: Option<Fleet>,
    sinks: Vec<Sink>,
}

/// The tasks that run from `start` on. They end on drop, even if a [`Handle`] lives on.
#[derive(Debug)]
struct Tasks {
    handle: Handle,
    /// Receives the name of a consumer that has panicked.
    panics: mpsc::Receiver<String>,
    _transition_log: JoinSet<()>,
}

impl Sidecar {
    /// Puts the configuration's policies in `registry`, joins its fleet, binds its ports and starts
    /// its consumers. Clients can connect as soon as this returns.
    pub async fn start(config: &Config, registry: &Registry) -> Result<Self, Error> {
        let server = &config.server;
        let sinks = sinks::configured(server)?;
        let mut transition_log = JoinSet::new();
        transition_log.spawn(fusebox_observe::log_transitions(registry));
        let fleet = fleet::join(config, registry).await?;
        let port = Port::listen(server.listen, "fusebox.listen")?;
        let admin_port = Port::listen(server.admin_listen, "fusebox.admin.listen")?;

        let (report_panic, panics) = mpsc::channel(1);
        let consumers = Consumers::new(report_panic);
        let admin = Admin::new(registry)
            .token(server.admin_token.as_ref().map_or("", |token| &token.0))
            .dashboard_at_root()
            .routes(consumers.admin_routes());
        let workers = server.workers.or(available_parallelism().ok());
        let options = Options {
            server: server.clone(),
            tls: None,
        };
        let proxy = Proxy::start(workers.unwrap_or(NonZeroUsize::MIN), options)?;
        let tasks = Tasks {
            handle: Handle::start(config, registry, proxy, consumers)?,
            panics,
            _transition_log: transition_log,
        };
        Ok(Self {
            tasks,
            port,
            admin_port,
            admin,
            fleet,
            sinks,
        })
    }

    /// Also pushes metrics to the sinks that the environment names, in the standard `OTEL_*`
    /// variables or `APPLICATIONINSIGHTS_CONNECTION_STRING`. An invalid one is logged and skipped.
    pub fn sinks_from_env(mut self) -> Self {
        let server = &self.tasks.handle.0.server;
        self.sinks.extend(sinks::from_env(server));
        self
    }

    /// Changes the admin API, for example to add routes.
    pub fn map_admin(mut self, change: impl FnOnce(Admin) -> Admin) -> Self {
        self.admin = change(self.admin);
        self
    }

    /// The address that the routes are served on.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// The address of the admin port.
    pub fn admin_address(&self) -> SocketAddr {
        self.admin_port.address
    }

    /// Returns a handle that reconfigures or stops this sidecar.
    pub fn handle(&self) -> Handle {
        self.tasks.handle.clone()
    }

    /// Serves until a [`Handle`] stops it, then pushes the last metrics and leaves the fleet.
    ///
    /// If a consumer panics, the sidecar shuts down and returns [`Error::ConsumerPanicked`]: a
    /// process that looks healthy and consumes nothing is worse than one that is restarted.
    pub async fn serve(mut self) -> Result<(), Error> {
        let handle = self.handle();
        let shared = &handle.0;
        let stopped = CancellationToken::new();
        let mut cleanup = JoinSet::new();
        for sink in self.sinks {
            cleanup.spawn(sink.run(shared.registry.clone(), stopped.clone().cancelled_owned()));
        }

        let readiness = self.admin.readiness();
        let delay = shared.server.shutdown_delay;
        let proxy = shared.proxy.serve(self.port.listener, async {
            shared.shutdown.cancelled().await;
            readiness.drain();
            tracing::info!(?delay, "stopping once the requests in flight have finished");
            sleep(delay).await;
        });
        let proxy = async {
            proxy
                .await
                .inspect_err(|_| handle.shut_down())
                .map_err(Error::from)
        };
        let result = tokio::select! {
            (result, served) = async { tokio::join!(self.tasks.supervise(), proxy) } => result.and(served),
            never = admin_port::serve(self.admin_port.listener, self.admin.router()) => match never {},
            () = shared.abort.cancelled() => Ok(()),
        };

        stopped.cancel();
        cleanup.extend(self.fleet.map(Fleet::leave));
        cleanup.join_all().await;
        result
    }
}

impl Tasks {
    /// Waits for a shutdown, or starts one if a consumer panics, and then stops the consumers.
    async fn supervise(&mut self) -> Result<(), Error> {
        let result = tokio::select! {
            () = self.handle.0.shutdown.cancelled() => Ok(()),
            Some(consumer) = self.panics.recv() => Err(Error::ConsumerPanicked { consumer }),
        };
        self.handle.shut_down();
        if let Some(consumers) = self.handle.take_consumers() {
            consumers.stop().await;
        }
        result
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.handle.take_consumers();
    }
}
