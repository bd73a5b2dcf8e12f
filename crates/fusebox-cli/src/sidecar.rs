//! The proxy, the consumers and the admin port, put together from a configuration.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use fusebox::Registry;
use fusebox_config::Config;
use fusebox_proxy::{Fallback, Proxy, Route};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};

use crate::consumers::Consumers;
use crate::error::Error;
use crate::signals;

const BACKLOG: u32 = 4096;

#[derive(Debug)]
pub(crate) struct Sidecar {
    pub(crate) registry: Registry,
    pub(crate) address: SocketAddr,
    pub(crate) admin_address: SocketAddr,
    proxy: Proxy,
    /// None once it is stopping.
    consumers: Mutex<Option<Consumers>>,
}

/// The sockets that a [`Sidecar`] is to serve.
#[derive(Debug)]
pub(crate) struct Ports {
    routes: TcpListener,
    admin: TcpListener,
}

impl Sidecar {
    /// Takes its ports, so that clients can connect as soon as this returns.
    pub(crate) fn start(config: &Config) -> Result<(Self, Ports), Error> {
        let registry = Registry::new();
        let routes = routes(config, None, &registry)?;
        // The usual soft limit of 1,024 descriptors is less than one route may need.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "could not raise the limit on open files");
        }
        let ports = Ports {
            routes: listen(config.server.listen, "`fusebox.listen` or `--listen`")?,
            admin: listen(config.server.admin_listen, "`fusebox.admin.listen` or `--admin`")?,
        };
        let workers = config.server.workers.or(available_parallelism().ok());
        let mut consumers = Consumers::default();
        consumers.set(&config.consumers, &registry)?;
        let sidecar = Self {
            consumers: Mutex::new(Some(consumers)),
            registry,
            address: ports.routes.local_addr()?,
            admin_address: ports.admin.local_addr()?,
            proxy: Proxy::start(&routes, workers.unwrap_or(NonZeroUsize::MIN))?,
        };
        Ok((sidecar, ports))
    }

    /// Changes its policies, routes and consumers, without disturbing the requests in flight.
    pub(crate) fn replace(&self, old: &Config, new: &Config) -> Result<(), Error> {
        self.proxy.set_routes(&routes(new, Some(old), &self.registry)?);
        self.consumers.lock().as_mut().map_or(Ok(()), |it| it.set(&new.consumers, &self.registry))
    }

    /// Serves until `stop`, then finishes the requests in flight, unless told to stop again.
    pub(crate) async fn serve(
        &self,
        ports: Ports,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let admin = axum::serve(ports.admin, fusebox_observe::router(&self.registry));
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
            tracing::info!("stopping once the requests in flight have finished");
            drop(drain);
            signals::stop()?.await;
            Ok(())
        };
        tokio::select! {
            _ = finished => Ok(()),
            served = admin => Ok(served?),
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

/// Puts the policies in the registry, and gives the routes that they guard.
fn routes(config: &Config, old: Option<&Config>, registry: &Registry) -> Result<Vec<Route>, Error> {
    if config.routes.is_empty() && config.consumers.is_empty() {
        return Err(Error::NothingToRun);
    }
    Consumers::check(&config.consumers)?;
    let mut timed = config.clone();
    timed.breakers.values_mut().for_each(|breaker| breaker.latency = true);
    timed.replace(old.unwrap_or(config), registry)?;
    timed.routes.into_iter().map(|it| route(it, registry)).collect()
}

fn route(config: fusebox_config::Route, registry: &Registry) -> Result<Route, Error> {
    let pipeline = registry.pipeline_of(&config.policies.as_names())?;
    let mut route = Route::new(config.path, config.upstream.authority, pipeline);
    route.upstream_path = config.upstream.path;
    route.fallback = config.fallback.map(|fallback| Fallback {
        status: fallback.status,
        content_type: fallback.content_type,
        body: fallback.body.into(),
        methods: fallback.methods,
    });
    Ok(route)
}
