//! The proxy, the consumers and the admin port, put together from a configuration.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use fusebox::Registry;
use fusebox_config::Config;
use fusebox_observe::Admin;
use fusebox_proxy::Proxy;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};

use crate::consumers::{Consumers, Launch};
use crate::error::Error;
use crate::routes::Routes;
use crate::{admin_port, signals};

const BACKLOG: u32 = 4096;

#[derive(Debug)]
pub(crate) struct Sidecar {
    pub(crate) registry: Registry,
    pub(crate) address: SocketAddr,
    pub(crate) admin_address: SocketAddr,
    proxy: Proxy,
    routes: Mutex<Routes>,
    /// None once it is stopping.
    consumers: Mutex<Option<Consumers>>,
}

/// The sockets that a [`Sidecar`] is to serve.
#[derive(Debug)]
pub(crate) struct Ports {
    routes: TcpListener,
    admin: TcpListener,
    pub(crate) admin_api: Admin,
}

impl Sidecar {
    /// Takes its ports, so that clients can connect as soon as this returns.
    pub(crate) fn start(config: &Config) -> Result<(Self, Ports), Error> {
        let registry = Registry::new();
        let (mut routes, launches) = (Routes::default(), prepare(config, config, &registry)?);
        let served = routes.set(&config.routes, &registry)?;
        // The usual soft limit of 1,024 descriptors is less than one route may need.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "could not raise the limit on open files");
        }
        let token = config.server.admin_token.as_ref().map_or("", |token| &token.0);
        let ports = Ports {
            routes: listen(config.server.listen, "`fusebox.listen` or `--listen`")?,
            admin: listen(config.server.admin_listen, "`fusebox.admin.listen` or `--admin`")?,
            admin_api: Admin::new(&registry).token(token).dashboard_at_root(),
        };
        let workers = config.server.workers.or(available_parallelism().ok());
        let mut consumers = Consumers::default();
        consumers.set(launches, &registry)?;
        let sidecar = Self {
            consumers: Mutex::new(Some(consumers)),
            registry,
            address: ports.routes.local_addr()?,
            admin_address: ports.admin.local_addr()?,
            proxy: Proxy::start(&served, workers.unwrap_or(NonZeroUsize::MIN))?,
            routes: Mutex::new(routes),
        };
        Ok((sidecar, ports))
    }

    /// Changes its policies, routes and consumers, without disturbing the requests in flight.
    pub(crate) fn replace(&self, old: &Config, new: &Config) -> Result<(), Error> {
        let launches = prepare(new, old, &self.registry)?;
        self.proxy.set_routes(&self.routes.lock().set(&new.routes, &self.registry)?);
        self.consumers.lock().as_mut().map_or(Ok(()), |it| it.set(launches, &self.registry))
    }

    /// Serves until `stop`, then finishes the requests in flight, unless told to stop again.
    pub(crate) async fn serve(
        &self,
        ports: Ports,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let readiness = ports.admin_api.readiness();
        let admin = admin_port::serve(ports.admin, ports.admin_api.router());
        let (drain, draining) = tokio::sync::watch::channel(());
        let drained = || {
            let mut draining = draining.clone();
            async move { draining.changed().await.unwrap_or_default() }
        };
        let consumers = async {
            drained().await;
            let consumers = self.consumers.lock().take();
            consumers.unwrap_or_default().stop().await;
        };
        let finished = async { tokio::join!(self.proxy.serve(ports.routes, drained()), consumers) };
        let stopped_twice = async {
            stop.await;
            readiness.drain();
            tracing::info!("stopping once the requests in flight have finished");
            drop(drain);
            signals::stop()?.await;
            Ok(())
        };
        tokio::select! {
            _ = finished => Ok(()),
            never = admin => match never {},
            stopped = stopped_twice => stopped,
        }
    }
}

/// A socket that holds `address`. It never shares it, so a second Fusebox finds it in use.
pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    // On Unix this only allows a quick restart. On Windows it would allow sharing.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    Ok(socket)
}

fn listen(address: SocketAddr, setting: &'static str) -> Result<TcpListener, Error> {
    let listener = bind(address).and_then(|socket| socket.listen(BACKLOG));
    listener.map_err(|error| Error::Listen { address, setting, error })
}

/// Refuses what cannot run before anything is changed, and then puts the policies in the registry.
fn prepare<'c>(
    config: &'c Config,
    old: &Config,
    registry: &Registry,
) -> Result<Vec<Launch<'c>>, Error> {
    if config.routes.is_empty() && config.consumers.is_empty() {
        return Err(Error::NothingToRun);
    }
    let launches = config.consumers.iter().map(Launch::new).collect::<Result<_, _>>()?;
    config.replace(old, registry)?;
    Ok(launches)
}
