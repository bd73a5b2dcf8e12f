//! Resolving an upstream's host name, with a short cache.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::Instant;

/// How long a lookup is cached. The system's resolver gives no TTL, so this is short.
const CACHE_TTL: Duration = Duration::from_secs(1);

/// Turns a host and a port into addresses. It may block.
pub type Resolver = Arc<dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

pub(crate) fn system() -> Resolver {
    Arc::new(|host, port| Ok((host, port).to_socket_addrs()?.collect()))
}

/// Makes one lookup at a time, however many connections are wanted, since each takes a thread.
pub(crate) struct Addresses {
    resolver: Resolver,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    latest: Option<(Instant, Result<Vec<SocketAddr>, String>)>,
    /// The lookup in flight, which outlives a caller that gives up.
    lookup: Option<JoinHandle<io::Result<Vec<SocketAddr>>>>,
}

impl Addresses {
    pub(crate) fn new(resolver: Resolver) -> Self {
        Self {
            resolver,
            state: Mutex::default(),
        }
    }

    /// Returns the host's addresses. Each call starts the list at the next address, which spreads
    /// connections over them.
    pub(crate) async fn resolve(&self, (host, port): (&str, u16)) -> io::Result<Vec<SocketAddr>> {
        if let Ok(address) = host.parse::<IpAddr>() {
            return Ok(vec![(address, port).into()]);
        }
        let State { latest, lookup } = &mut *self.state.lock().await;
        let (_, found) =
            if let Some(latest) = latest.as_mut().filter(|(at, _)| at.elapsed() < CACHE_TTL) {
                latest
            } else {
                let resolver = self.resolver.clone();
                let host = host.to_owned();
                let found = lookup
                    .get_or_insert_with(|| spawn_blocking(move || resolver(&host, port)))
                    .await;
                *lookup = None;
                latest.insert((Instant::now(), found?.map_err(|error| error.to_string())))
            };
        let addresses = found
            .as_mut()
            .map_err(|message| io::Error::other(message.clone()))?;
        let ordered = addresses.clone();
        addresses.rotate_left(ordered.len().min(1));
        Ok(ordered)
    }
}
