//! Rate limits for the whole fleet. Redis counts each window's permits, and replicas lease them ahead
//! of their calls.

mod demand;
mod quota;
mod store;
#[cfg(all(test, unix))]
mod tests;
mod windows;

use std::collections::HashMap;
use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fusebox::{Pattern, RateLimiter, Registry};

use tokio::time::{sleep, timeout};

use self::quota::Quota;
use self::store::{Granted, LeaseRequest, LimitRequest, PermitStore};
use crate::START_TIMEOUT;
use crate::connection::Connection;
use crate::state::ReplicaState;

const TICK: Duration = Duration::from_millis(40);
const SCAN_EVERY: Duration = Duration::from_millis(500);
/// How long the start waits for Redis before the limiters take their shares.
const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_millis(700);

/// Returns the registry's shared rate limiters.
pub(crate) fn shared(registry: &Registry) -> Vec<RateLimiter> {
    registry
        .all::<RateLimiter>()
        .into_iter()
        .filter(|limiter| limiter.settings().is_shared)
        .collect()
}

/// Keeps each shared rate limiter supplied with permits.
pub(crate) struct Limits {
    registry: Registry,
    replica: Arc<ReplicaState>,
    expected_replicas: NonZeroU32,
    quotas: HashMap<String, Quota>,
}

impl Limits {
    pub(crate) fn new(
        registry: &Registry,
        replica: Arc<ReplicaState>,
        expected_replicas: NonZeroU32,
    ) -> Self {
        Self {
            registry: registry.clone(),
            replica,
            expected_replicas,
            quotas: HashMap::new(),
        }
    }

    pub(crate) async fn run(&mut self) -> Infallible {
        self.scan();
        let mut connection = self.replica.connection.subscribe();
        let limit = if self.quotas.is_empty() {
            START_TIMEOUT
        } else {
            FIRST_CONNECTION_TIMEOUT
        };
        _ = timeout(limit, connection.changed()).await;
        self.tick(self.connection().as_mut()).await;
        self.replica.started.notify_one();
        let mut scanned = Instant::now();
        loop {
            sleep(if self.quotas.is_empty() {
                SCAN_EVERY
            } else {
                TICK
            })
            .await;
            if scanned.elapsed() >= SCAN_EVERY {
                self.scan();
                scanned = Instant::now();
            }
            self.tick(self.connection().as_mut()).await;
        }
    }

    fn scan(&mut self) {
        let mut old = std::mem::take(&mut self.quotas);
        for limiter in shared(&self.registry) {
            let name = limiter.name().to_owned();
            let kept = old
                .remove(&name)
                .and_then(|quota| quota.carried_over_to(&limiter));
            self.quotas.insert(
                name,
                kept.unwrap_or_else(|| Quota::new(limiter, self.expected_replicas.get())),
            );
        }
        if self.quotas.is_empty() {
            self.replica.record_lease(None);
        }
    }

    fn connection(&self) -> Option<Connection> {
        self.replica.connection.borrow().clone()
    }

    /// Renews the leases. There is no `store` while Redis is unreachable.
    async fn tick(&mut self, mut store: Option<&mut impl PermitStore>) {
        self.quotas.values_mut().for_each(Quota::measure_demand);
        self.lease(store.as_deref_mut(), Quota::request).await;
        // The first response only tells the time.
        if self.quotas.values().any(Quota::is_new) {
            self.lease(store, Quota::request).await;
        }
    }

    pub(crate) async fn leave(mut self) {
        self.lease(self.connection().as_mut(), Quota::last_request)
            .await;
    }

    async fn lease(
        &mut self,
        store: Option<&mut impl PermitStore>,
        request_of: fn(&mut Quota) -> Option<LimitRequest>,
    ) {
        let Some(store) = store else {
            return self.take_own_shares();
        };
        let limits = self
            .quotas
            .iter_mut()
            .filter_map(|(name, quota)| Some((&**name, request_of(quota)?)));
        let request = LeaseRequest {
            limits: limits.collect(),
        };
        if request.limits.is_empty() {
            return;
        }
        let response = store.lease(&request).await;
        self.replica.record_lease(response.as_ref().err());
        let Ok(response) = response else {
            return self.take_own_shares();
        };
        for (name, Granted { replicas, granted }) in response.limits {
            if let Some(quota) = self.quotas.get_mut(&name) {
                quota.receive(response.now, response.round_trip, replicas, &granted);
            }
        }
    }

    fn take_own_shares(&mut self) {
        self.quotas.values_mut().for_each(Quota::take_own_share);
    }
}
