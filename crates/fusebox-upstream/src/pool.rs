use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio::time::{sleep, timeout};

use crate::addresses::Addresses;
use crate::connection::Connection;
use crate::dial::dial;
use crate::multiplexed::Multiplexed;
use crate::{Origin, Protocol, RequestBody, Resolver, ReusePolicy, UpstreamError};

const MAX_IDLE: usize = 1024;

/// A connection is closed at the second sweep that finds it idle.
const SWEEP_EVERY: Duration = Duration::from_secs(15);

/// The connections to one upstream.
pub(crate) struct Pool<B: RequestBody> {
    pub(crate) origin: Origin,
    addresses: Addresses,
    kept: Mutex<Kept<B>>,
    /// Held while dialling what may turn out to be HTTP/2, which the others can then share.
    dialling: tokio::sync::Mutex<()>,
}

struct Kept<B: RequestBody> {
    /// The latest is reused first, so that the surplus of a burst goes stale.
    idle: VecDeque<Box<Connection<B>>>,
    /// How many at the front have not been used since the last sweep.
    untouched: usize,
    shared: Vec<Arc<Multiplexed<B>>>,
    expects_http2: bool,
    /// What the upstream's name stood for when it was last looked up.
    current: Vec<SocketAddr>,
    is_swept: bool,
}

pub(crate) enum Taken<B: RequestBody> {
    Own(Box<Connection<B>>),
    Shared(Arc<Multiplexed<B>>),
}

impl<B: RequestBody> Pool<B> {
    pub(crate) fn new(origin: Origin, resolver: Resolver) -> Arc<Self> {
        let (idle, shared, current) = Default::default();
        let kept = Kept {
            idle,
            untouched: 0,
            shared,
            expects_http2: origin.may_multiplex(),
            current,
            is_swept: false,
        };
        Arc::new(Self {
            origin,
            addresses: Addresses::new(resolver),
            kept: kept.into(),
            dialling: ().into(),
        })
    }

    pub(crate) fn take(&self, wish: ReusePolicy) -> Option<Taken<B>> {
        let kept = &mut *self.kept.lock();
        if kept.expects_http2 && wish != ReusePolicy::Upgrade {
            kept.shared.retain(|it| it.is_usable());
            let shared = kept.shared.iter().find(|it| it.has_room())?;
            shared.was_used.store(true, Relaxed);
            return Some(Taken::Shared(shared.clone()));
        }
        let latest = kept.idle.pop_back_if(|_| wish == ReusePolicy::Any)?;
        kept.untouched = kept.untouched.min(kept.idle.len());
        Some(Taken::Own(latest))
    }

    pub(crate) async fn open(
        self: &Arc<Self>,
        wish: ReusePolicy,
    ) -> Result<Taken<B>, UpstreamError> {
        if wish == ReusePolicy::Upgrade {
            return self.dial(Protocol::Http1).await;
        }
        let expects_http2 = || self.kept.lock().expects_http2;
        let turn = if expects_http2() {
            Some(self.dialling.lock().await)
        } else {
            None
        };
        let _turn = turn.filter(|_| expects_http2());
        if let Some(taken) = self.take(wish) {
            return Ok(taken);
        }
        let taken = self.dial(self.origin.protocol).await?;
        self.kept.lock().expects_http2 = matches!(taken, Taken::Shared(_));
        Ok(taken)
    }

    async fn dial(self: &Arc<Self>, protocol: Protocol) -> Result<Taken<B>, UpstreamError> {
        if !std::mem::replace(&mut self.kept.lock().is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        let addresses = match self.look_up().await {
            Ok(addresses) => addresses,
            Err(error) => {
                // The resolver does not say when its trouble is that it has no descriptor.
                TcpSocket::new_v4().map_err(UpstreamError::Connect)?;
                Some(self.kept.lock().current.clone())
                    .filter(|last| !last.is_empty())
                    .ok_or(error)?
            }
        };
        let dialled = dial(&self.origin, protocol, &addresses).await?;
        if !dialled.is_http2 {
            return Connection::over(dialled).await.map(Taken::Own);
        }
        let shared = Multiplexed::over(dialled).await?;
        self.kept.lock().shared.push(shared.clone());
        Ok(Taken::Shared(shared))
    }

    /// Also lets go of the connections to addresses that the name no longer has.
    async fn look_up(&self) -> Result<Vec<SocketAddr>, UpstreamError> {
        let found = self
            .addresses
            .of(self.origin.host_and_port())
            .await
            .map_err(UpstreamError::Resolve)?;
        let kept = &mut *self.kept.lock();
        if kept.current.iter().any(|old| !found.contains(old)) {
            kept.idle.retain(|it| found.contains(&it.peer));
            kept.untouched = kept.untouched.min(kept.idle.len());
            kept.shared.retain(|it| found.contains(&it.peer));
        }
        kept.current.clone_from(&found);
        Ok(found)
    }

    pub(crate) fn put(&self, mut connection: Box<Connection<B>>) {
        if !connection.is_reusable() {
            return;
        }
        connection.idle_since = Some(Instant::now());
        let mut kept = self.kept.lock();
        if kept.idle.len() < MAX_IDLE && kept.current.contains(&connection.peer) {
            kept.idle.push_back(connection);
        }
    }
}

async fn sweep<B: RequestBody>(pool: Weak<Pool<B>>) {
    loop {
        sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        {
            let Kept {
                idle,
                untouched,
                shared,
                ..
            } = &mut *pool.kept.lock();
            idle.drain(..*untouched);
            *untouched = idle.len();
            shared.retain(|it| it.was_used.swap(false, Relaxed));
        }
        // A failed lookup leaves the connections as they are.
        _ = timeout(SWEEP_EVERY, pool.look_up()).await;
    }
}
