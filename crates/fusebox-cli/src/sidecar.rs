//! The proxy, the consumers and the admin port, put together from a configuration.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use fusebox::Registry;
use fusebox_config::{Config, Server};
use fusebox_proxy::{Options, Proxy};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::certificates::Certificates;
use crate::consumers::{Consumers, Launch};
use crate::error::Error;
use crate::ports::Ports;
use crate::routes::Routes;
use crate::{admin_port, signals};

#[derive(Debug)]
pub(crate) struct Sidecar {
    pub(crate) registry: Registry,
    pub(crate) address: SocketAddr,
    pub(crate) admin_address: SocketAddr,
    proxy: Proxy,
    /// As it was at the start.
    server: Server,
    routes: Mutex<(Routes, Certificates)>,
    /// None once it is stopping.
    consumers: Mutex<Option<Consumers>>,
}

impl Sidecar {
    /// Takes its ports, so that clients can connect as soon as this returns.
    pub(crate) fn start(config: &Config, registry: Registry) -> Result<(Self, Ports), Error> {
        // The usual soft limit of 1,024 descriptors is less than one route may need.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "could not raise the limit on open files");
        }
        let server = config.server.clone();
        let consumers = Consumers::default();
        let mut ports = Ports::take(&server, &registry)?;
        ports.admin_api = ports.admin_api.routes(consumers.directory.routes());
        let workers = server.workers.or(available_parallelism().ok());
        let sidecar = Self {
            registry,
            address: ports.routes.local_addr()?,
            admin_address: ports.admin.local_addr()?,
            proxy: Proxy::start(&[], workers.unwrap_or(NonZeroUsize::MIN))?,
            server,
            routes: Mutex::default(),
            consumers: Mutex::new(Some(consumers)),
        };
        sidecar.replace(config, config).map(|()| (sidecar, ports))
    }

    /// Changes its policies, routes, certificates and consumers, without disturbing the requests in
    /// flight. What cannot run is refused before anything is changed.
    pub(crate) fn replace(&self, old: &Config, new: &Config) -> Result<(), Error> {
        if new.routes.is_empty() && new.consumers.is_empty() {
            return Err(Error::NothingToRun);
        }
        let (routes, in_force) = &mut *self.routes.lock();
        let certificates = Certificates::load(new, in_force)?;
        let launches = new
            .consumers
            .iter()
            .map(|it| Launch::new(it, new, &certificates))
            .collect::<Result<_, _>>()?;

        new.replace(old, &self.registry)?;
        self.proxy
            .set_routes(&routes.set(new, &certificates, &self.registry)?);
        let mut options = Options::default();
        options.tls.clone_from(&certificates.server);
        options.idle_limit = self.server.idle_timeout;
        options.pause_limit = self.server.client_timeout;
        options.drain_limit = self.server.shutdown_timeout;
        options.logs_access = self.server.logs_access;
        self.proxy.set_options(options);
        *in_force = certificates;
        self.consumers
            .lock()
            .as_mut()
            .map_or(Ok(()), |it| it.set(launches, &self.registry))
    }

    /// Serves until `stop`, then finishes the requests in flight, unless told to stop again.
    pub(crate) async fn serve(
        &self,
        ports: Ports,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let readiness = ports.admin_api.readiness();
        let admin = admin_port::serve(ports.admin, ports.admin_api.router());
        let (stopping, mut is_stopping) = watch::channel(());
        let mut will_drain = is_stopping.clone();
        let drain = async {
            _ = will_drain.changed().await;
            sleep(self.server.shutdown_delay).await;
        };
        let consumers = async {
            _ = is_stopping.changed().await;
            let consumers = self.consumers.lock().take();
            consumers.unwrap_or_default().stop().await;
        };
        let finished = async { tokio::join!(self.proxy.serve(ports.routes, drain), consumers) };
        let stopped_twice = async {
            stop.await;
            let again = signals::stop()?;
            readiness.drain();
            let delay = self.server.shutdown_delay;
            tracing::info!(?delay, "stopping once the requests in flight have finished");
            drop(stopping);
            again.await;
            Ok(())
        };
        tokio::select! {
            _ = finished => Ok(()),
            never = admin => match never {},
            stopped = stopped_twice => stopped,
        }
    }
}
