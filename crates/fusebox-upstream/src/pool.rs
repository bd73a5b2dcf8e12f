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
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);

/// The connections to one upstream.
pub(crate) struct Pool<B: RequestBody> {
    pub(crate) origin: Origin,
    addresses: Addresses,
    state: Mutex<PoolState<B>>,
    /// Held while dialling what may turn out to be HTTP/2, which the other requests can then share.
    dialling: tokio::sync::Mutex<()>,
}

struct PoolState<B: RequestBody> {
    /// The idle HTTP/1.1 connections. The latest is reused first, so that the surplus of a burst
    /// expires.
    idle: VecDeque<Box<Connection<B>>>,
    /// How many connections at the front of `idle` have not been used since the last sweep.
    untouched: usize,
    shared: Vec<Arc<Multiplexed<B>>>,
    expects_http2: bool,
    /// The upstream's addresses at the last lookup.
    current: Vec<SocketAddr>,
    is_swept: bool,
}

pub(crate) enum Checkout<B: RequestBody> {
    Http1(Box<Connection<B>>),
    Http2(Arc<Multiplexed<B>>),
}

impl<B: RequestBody> Pool<B> {
    pub(crate) fn new(origin: Origin, resolver: Resolver) -> Arc<Self> {
        let state = PoolState {
            idle: VecDeque::new(),
            untouched: 0,
            shared: Vec::new(),
            expects_http2: origin.may_multiplex(),
            current: Vec::new(),
            is_swept: false,
        };
        Arc::new(Self {
            origin,
            addresses: Addresses::new(resolver),
            state: state.into(),
            dialling: ().into(),
        })
    }

    pub(crate) fn take(&self, policy: ReusePolicy) -> Option<Checkout<B>> {
        let state = &mut *self.state.lock();
        if state.expects_http2 && policy != ReusePolicy::Upgrade {
            state.shared.retain(|connection| connection.is_usable());
            let shared = state
                .shared
                .iter()
                .find(|connection| connection.has_room())?;
            shared.was_used.store(true, Relaxed);
            return Some(Checkout::Http2(shared.clone()));
        }
        let latest = state.idle.pop_back_if(|_| policy == ReusePolicy::Any)?;
        state.untouched = state.untouched.min(state.idle.len());
        Some(Checkout::Http1(latest))
    }

    pub(crate) async fn open(
        self: &Arc<Self>,
        policy: ReusePolicy,
    ) -> Result<Checkout<B>, UpstreamError> {
        if policy == ReusePolicy::Upgrade {
            return self.dial(Protocol::Http1).await;
        }
        let expects_http2 = || self.state.lock().expects_http2;
        let dial_guard = if expects_http2() {
            Some(self.dialling.lock().await)
        } else {
            None
        };
        let _dial_guard = dial_guard.filter(|_| expects_http2());
        if let Some(checkout) = self.take(policy) {
            return Ok(checkout);
        }
        let checkout = self.dial(self.origin.protocol).await?;
        self.state.lock().expects_http2 = matches!(checkout, Checkout::Http2(_));
        Ok(checkout)
    }

    async fn dial(self: &Arc<Self>, protocol: Protocol) -> Result<Checkout<B>, UpstreamError> {
        if !std::mem::replace(&mut self.state.lock().is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        let addresses = match self.look_up().await {
            Ok(addresses) => addresses,
            Err(error) => {
                // The resolver does not report running out of file descriptors, so test for that
                // here.
                TcpSocket::new_v4().map_err(UpstreamError::Connect)?;
                Some(self.state.lock().current.clone())
                    .filter(|last| !last.is_empty())
                    .ok_or(error)?
            }
        };
        let dialled = dial(&self.origin, protocol, &addresses).await?;
        if !dialled.is_http2 {
            return Connection::handshake(dialled).await.map(Checkout::Http1);
        }
        let shared = Multiplexed::handshake(dialled).await?;
        self.state.lock().shared.push(shared.clone());
        Ok(Checkout::Http2(shared))
    }

    /// Resolves the upstream's name, and drops the connections to addresses that the name no longer
    /// has.
    async fn look_up(&self) -> Result<Vec<SocketAddr>, UpstreamError> {
        let found = self
            .addresses
            .resolve(self.origin.host_and_port())
            .await
            .map_err(UpstreamError::Resolve)?;
        let state = &mut *self.state.lock();
        if state.current.iter().any(|old| !found.contains(old)) {
            state
                .idle
                .retain(|connection| found.contains(&connection.peer));
            state.untouched = state.untouched.min(state.idle.len());
            state
                .shared
                .retain(|connection| found.contains(&connection.peer));
        }
        state.current.clone_from(&found);
        Ok(found)
    }

    pub(crate) fn put(&self, mut connection: Box<Connection<B>>) {
        if !connection.is_reusable() {
            return;
        }
        connection.idle_since = Some(Instant::now());
        let mut state = self.state.lock();
        if state.idle.len() < MAX_IDLE && state.current.contains(&connection.peer) {
            state.idle.push_back(connection);
        }
    }
}

async fn sweep<B: RequestBody>(pool: Weak<Pool<B>>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        {
            let PoolState {
                idle,
                untouched,
                shared,
                ..
            } = &mut *pool.state.lock();
            idle.drain(..*untouched);
            *untouched = idle.len();
            shared.retain(|connection| connection.was_used.swap(false, Relaxed));
        }
        // A failed lookup leaves the connections as they are.
        _ = timeout(SWEEP_INTERVAL, pool.look_up()).await;
    }
}
