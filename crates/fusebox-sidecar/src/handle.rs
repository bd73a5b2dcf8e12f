//! Changing and stopping a running sidecar.

use std::sync::Arc;

use fusebox::Registry;
use fusebox_config::{Config, Server};
use fusebox_proxy::{Options, Proxy};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::certificates::Certificates;
use crate::consumers::{Consumers, Launch};
use crate::error::Error;
use crate::routes::Routes;

/// Reconfigures or stops a [`Sidecar`](crate::Sidecar). Clones control the same one.
#[derive(Clone, Debug)]
pub struct Handle(pub(crate) Arc<Shared>);

/// The state that a sidecar shares with its handles.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) registry: Registry,
    pub(crate) proxy: Proxy,
    /// The process's settings as they were at the start. A reload does not change them.
    pub(crate) server: Server,
    pub(crate) shutdown: CancellationToken,
    pub(crate) abort: CancellationToken,
    in_force: Mutex<InForce>,
}

/// The current configuration, and what was built from it.
#[derive(Debug)]
struct InForce {
    config: Config,
    certificates: Certificates,
    routes: Routes,
    /// `None` once the sidecar is stopping.
    consumers: Option<Consumers>,
}

impl Handle {
    /// Gives `proxy` and `consumers` their first configuration.
    pub(crate) fn start(
        config: &Config,
        registry: &Registry,
        proxy: Proxy,
        consumers: Consumers,
    ) -> Result<Self, Error> {
        let handle = Self(Arc::new(Shared {
            registry: registry.clone(),
            proxy,
            server: config.server.clone(),
            shutdown: CancellationToken::new(),
            abort: CancellationToken::new(),
            in_force: Mutex::new(InForce {
                config: config.clone(),
                certificates: Certificates::default(),
                routes: Routes::default(),
                consumers: Some(consumers),
            }),
        }));
        handle.reconfigure(config)?;
        Ok(handle)
    }

    /// Replaces the policies, routes, certificates and consumers, without disturbing the requests
    /// in flight. A configuration that cannot run is rejected before anything changes.
    ///
    /// [`Config::server`] keeps the values that the sidecar started with. This visits every key of
    /// the keyed policies, so with many keys call it on a blocking thread.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, if it has a consumer to start.
    pub fn reconfigure(&self, config: &Config) -> Result<(), Error> {
        if config.routes.is_empty() && config.consumers.is_empty() {
            return Err(Error::NothingToRun);
        }
        let Shared {
            registry,
            proxy,
            server,
            ..
        } = &*self.0;
        let in_force = &mut *self.0.in_force.lock();
        let certificates = Certificates::load(config, &in_force.certificates)?;
        let launches = config
            .consumers
            .iter()
            .map(|consumer| Launch::new(consumer, config, &certificates))
            .collect::<Result<_, _>>()?;

        config.replace(&in_force.config, registry)?;
        in_force.config = config.clone();
        proxy.set_routes(&in_force.routes.set(config, &certificates, registry)?);
        proxy.set_options(proxy_options(server, &certificates));
        in_force.certificates = certificates;
        match &mut in_force.consumers {
            Some(consumers) => consumers.set(launches, registry),
            None => Ok(()),
        }
    }

    /// Starts a graceful shutdown: readiness fails, the consumers stop fetching, and
    /// [`serve`](crate::Sidecar::serve) returns once the work in flight has finished.
    pub fn shut_down(&self) {
        self.0.shutdown.cancel();
    }

    /// Makes [`serve`](crate::Sidecar::serve) return without waiting for the work in flight.
    pub fn abort(&self) {
        self.0.abort.cancel();
    }

    /// Takes the consumers out, so that no later reload starts one.
    pub(crate) fn take_consumers(&self) -> Option<Consumers> {
        self.0.in_force.lock().consumers.take()
    }
}

fn proxy_options(server: &Server, certificates: &Certificates) -> Options {
    Options {
        server: server.clone(),
        tls: certificates.server.clone(),
    }
}
