//! The proxy and the admin port, put together from a configuration.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use fusebox::{Breaker, Registry, breaker};
use fusebox_config::Config;
use fusebox_proxy::{Fallback, Proxy, Route};
use tokio::net::{TcpListener, TcpSocket};

use crate::error::Error;
use crate::signals;

const BACKLOG: u32 = 4096;

#[derive(Debug)]
pub(crate) struct Sidecar {
    pub(crate) registry: Registry,
    pub(crate) address: SocketAddr,
    pub(crate) admin_address: SocketAddr,
    proxy: Proxy,
    listener: TcpListener,
    admin_listener: TcpListener,
}

impl Sidecar {
    /// Takes its ports, so that clients can connect as soon as this returns.
    pub(crate) fn start(config: &Config) -> Result<Self, Error> {
        if config.routes.is_empty() {
            return Err(Error::NothingToRun);
        }
        // The usual soft limit of 1,024 descriptors is less than one route may need.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "could not raise the limit on open files");
        }
        let listener = listen(config.server.listen, "`fusebox.listen` or `--listen`")?;
        let admin_listener =
            listen(config.server.admin_listen, "`fusebox.admin.listen` or `--admin`")?;

        let registry = Registry::new();
        for (name, settings) in &config.breakers {
            registry.configure::<Breaker>(
                name,
                breaker::Settings { latency: true, ..settings.clone() },
            )?;
        }
        let routes = config.routes.iter().map(|it| route(it, &registry));
        let routes = routes.collect::<Result<Vec<_>, _>>()?;
        let workers = config.server.workers.or(available_parallelism().ok());
        Ok(Self {
            registry,
            address: listener.local_addr()?,
            admin_address: admin_listener.local_addr()?,
            proxy: Proxy::start(&routes, workers.unwrap_or(NonZeroUsize::MIN))?,
            listener,
            admin_listener,
        })
    }

    /// Serves until `stop`, then finishes the requests in flight, unless told to stop again.
    pub(crate) async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let admin = axum::serve(self.admin_listener, fusebox_observe::router(&self.registry));
        let (drain, draining) = tokio::sync::oneshot::channel::<()>();
        let stopped_twice = async {
            stop.await;
            tracing::info!("stopping once the requests in flight have finished");
            drop(drain);
            signals::stop()?.await;
            Ok(())
        };
        tokio::select! {
            () = self.proxy.serve(self.listener, async { draining.await.unwrap_or_default() }) => Ok(()),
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

fn route(config: &fusebox_config::Route, registry: &Registry) -> Result<Route, Error> {
    let invalid = |error| Error::System(io::Error::other(error));
    let breaker = fusebox::Pipeline::builder()
        .breaker(registry.get(&config.breaker)?)
        .time_limiter(
            fusebox::TimeLimiter::builder(&config.name)
                .limit(std::time::Duration::from_secs(30))
                .build()
                .map_err(invalid)?,
        )
        .bulkhead(
            fusebox::Bulkhead::builder(&config.name).max_calls(1024).build().map_err(invalid)?,
        )
        .build();
    let mut route = Route::new(&config.path, config.upstream.authority.clone(), breaker);
    route.upstream_path.clone_from(&config.upstream.path);
    route.fallback = config.fallback.clone().map(|fallback| Fallback {
        status: fallback.status,
        content_type: fallback.content_type,
        body: fallback.body.into(),
        methods: fallback.methods,
    });
    Ok(route)
}
