//! The loop that keeps a replica in step with its fleet.

use std::collections::HashSet;
use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fusebox::events::{Interest, Subscription};
use fusebox::{Backoff, Breaker, PatternKind, Registry};
use tokio::sync::Notify;
use tokio::time::{sleep, sleep_until};

use crate::breakers::Breakers;
use crate::connection::{Connection, ConnectionError};
use crate::connector::Connector;
use crate::declarations::Declarations;
use crate::limits;
use crate::overrides::Overrides;
use crate::protocol::{SYNC, SyncRequest, SyncResponse};
use crate::state::ReplicaState;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// The least time between two syncs, which bounds what a replica asks of Redis.
const MIN_SYNC_INTERVAL: Duration = Duration::from_millis(10);
const POLL_DEMAND_EVERY: Duration = Duration::from_millis(50);
const SYNC_TIMEOUT: Duration = Duration::from_secs(1);
const RECONNECT: Backoff = Backoff::exponential(Duration::from_millis(50), 2.0)
    .max(Duration::from_secs(1))
    .jitter(0.5);
/// How long replicas take to find Redis again. Until then a few of them would look like a majority.
const SETTLING: Duration = Duration::from_millis(2500);
const NAMES_EVERY: u64 = 16;

pub(crate) struct Synchronizer {
    registry: Registry,
    connector: Connector,
    replica: Arc<ReplicaState>,
    quorum: Option<NonZeroU32>,
    notified: Arc<Notify>,
    changes: Subscription,
    declarations: Declarations,
    breakers: Breakers,
    overrides: Overrides,
    epoch: Option<String>,
    /// When the replica may vote. It is `None` from losing Redis until finding it again.
    settles_at: Option<Instant>,
    syncs: u64,
    failures: u32,
    /// The values that have been logged as unreadable.
    unreadable: HashSet<String>,
}

impl Synchronizer {
    pub(crate) fn new(
        registry: &Registry,
        connector: Connector,
        replica: Arc<ReplicaState>,
        quorum: Option<NonZeroU32>,
    ) -> Self {
        Self {
            registry: registry.clone(),
            connector,
            replica,
            quorum,
            notified: Arc::default(),
            changes: registry.subscribe_to(&[PatternKind::Breaker], Interest::Changes),
            declarations: Declarations::default(),
            breakers: Breakers::default(),
            overrides: Overrides::default(),
            epoch: None,
            settles_at: Some(Instant::now()),
            syncs: 0,
            failures: 0,
            unreadable: HashSet::new(),
        }
    }

    pub(crate) async fn run(&mut self) -> Infallible {
        loop {
            let Err(error) = self.connect_and_sync().await;
            self.breakers.release();
            self.replica.disconnected(&error);
            self.settles_at = None;
            self.failures = self.failures.saturating_add(1);
            if self.failures == 1 {
                tracing::warn!(
                    error = error.to_string(),
                    "cannot reach the fleet's Redis; deciding alone"
                );
            }
            sleep(RECONNECT.wait(self.failures)).await;
        }
    }

    pub(crate) async fn leave(mut self) {
        self.breakers.release();
        if let Some(mut connection) = self.replica.connection.send_replace(None) {
            _ = self.send(&mut connection, true).await;
        }
    }

    async fn connect_and_sync(&mut self) -> Result<Infallible, ConnectionError> {
        let mut connection = self.connector.connect(&self.notified).await?;
        self.sync(&mut connection).await?;
        self.replica
            .connection
            .send_replace(Some(connection.clone()));
        loop {
            sleep(MIN_SYNC_INTERVAL).await;
            self.wait_for_next_sync().await;
            self.sync(&mut connection).await?;
        }
    }

    async fn wait_for_next_sync(&self) {
        let is_urgent = !self.declarations.is_known_to_redis;
        let heartbeat = Instant::now()
            + if is_urgent {
                Duration::ZERO
            } else {
                HEARTBEAT.mul_f32(0.8 + fastrand::f32() / 5.0)
            };
        let latest = self
            .settles_at
            .filter(|at| *at > Instant::now())
            .map_or(heartbeat, |at| at.min(heartbeat));
        let due = async {
            loop {
                let due = self.breakers.due().map_or(latest, |due| due.min(latest));
                if !self.breakers.are_waiting() || due <= Instant::now() + POLL_DEMAND_EVERY {
                    return sleep_until(due.into()).await;
                }
                sleep(POLL_DEMAND_EVERY).await;
            }
        };
        tokio::select! {
            () = due => {}
            () = self.notified.notified() => {}
            () = self.replica.has_overrides.notified() => {}
            Some(_) = self.changes.next() => {}
        }
    }

    async fn send(
        &mut self,
        connection: &mut Connection,
        is_leaving: bool,
    ) -> Result<SyncResponse, ConnectionError> {
        while self.changes.try_next().is_some() {}
        let all = self.registry.all::<Breaker>();
        for new in self
            .declarations
            .update(&all, &limits::shared(&self.registry))
        {
            self.overrides.apply_lasting(new);
        }
        let is_settled = self.is_settled();
        let request = SyncRequest {
            replica: &self.replica.name,
            is_leaving,
            declarations_id: &self.declarations.id,
            previous_declarations_id: self.declarations.previous_id.as_deref(),
            declared: (!self.declarations.is_known_to_redis).then_some(&self.declarations.names),
            replicas: self.replica.status.lock().replicas,
            wants_names: self.syncs.is_multiple_of(NAMES_EVERY),
            quorum: self.quorum,
            epoch: self.epoch.as_deref(),
            breakers: self.breakers.report(&all, is_settled && !is_leaving),
            overrides: self
                .overrides
                .outgoing(&self.registry, &self.replica, is_settled),
            overrides_version: &self.overrides.version,
        };
        connection.run(&SYNC, &request, SYNC_TIMEOUT).await
    }

    async fn sync(&mut self, connection: &mut Connection) -> Result<(), ConnectionError> {
        let mut response = self.send(connection, false).await?;
        let was_emptied = self
            .epoch
            .replace(response.epoch.clone())
            .is_some_and(|old| old != response.epoch);
        if was_emptied || self.settles_at.is_none() {
            self.settles_at = Some(Instant::now() + SETTLING);
        }
        if std::mem::take(&mut self.failures) > 0 {
            tracing::info!("the fleet's Redis responds again");
        }
        self.declarations.previous_id = None;
        self.declarations.is_known_to_redis = !response.needs_declared;
        self.syncs += 1;

        self.overrides
            .version
            .clone_from(&response.overrides_version);
        let unreadable_overrides = self.overrides.apply(
            response.overrides.take(),
            response.now,
            &self.registry,
            &self.replica,
        );
        let adopted = self.breakers.apply(&response, &self.registry);
        let unreadable: HashSet<_> = response
            .unreadable
            .into_keys()
            .chain(unreadable_overrides)
            .collect();
        for what in unreadable.difference(&self.unreadable) {
            tracing::warn!(
                what,
                "skipping a value in the fleet's Redis that cannot be read"
            );
        }
        self.unreadable = unreadable;

        let mut status = self.replica.status.lock();
        status.alone_because = (!self.is_settled()).then(|| "it is rejoining".into());
        status.replicas = response.replicas;
        status.adopted += adopted;
        if let Some(names) = response.names {
            status.names = names.lines().map(String::from).collect();
            status.names.sort_unstable();
        }
        Ok(())
    }

    fn is_settled(&self) -> bool {
        self.settles_at.is_some_and(|at| at <= Instant::now())
    }
}
