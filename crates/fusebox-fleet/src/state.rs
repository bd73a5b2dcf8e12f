//! The state that a replica's tasks, its monitoring and its operator share.

use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use fusebox::breaker::Override;
use fusebox::component::{Component, Health, Metric, Snapshot};
use fusebox::{Breaker, Pattern};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::Settings;
use crate::connection::{Connection, ConnectionError};

const UP: Metric = Metric::gauge("up", "0 while this replica is on its own.");
const REPLICAS: Metric = Metric::gauge("replicas", "Live replicas, when Redis last responded.");
const ADOPTED: Metric = Metric::counter(
    "adopted_trips",
    "Times that a breaker adopted the other replicas' trip.",
);
const ERRORS: Metric = Metric::counter("errors", "Times that Redis failed to respond.");

/// Past this many, an override of one more breaker stays local. They pile up only while Redis is
/// down.
const MAX_UNSENT: usize = 10_000;

pub(crate) struct ReplicaState {
    /// This replica's name. No other replica has it, and a restart changes it.
    pub(crate) name: String,
    namespace: String,
    /// The connection, which is `None` while Redis is unreachable.
    pub(crate) connection: watch::Sender<Option<Connection>>,
    /// Notified once the first attempt to join has ended, and has had its effects.
    pub(crate) started: Notify,
    pub(crate) status: Mutex<SyncStatus>,
    /// The latest override of each breaker that has yet to reach Redis, and when it was given.
    pub(crate) unsent: Mutex<HashMap<String, (Override, Instant)>>,
    pub(crate) has_overrides: Notify,
}

#[derive(Debug, Default)]
pub(crate) struct SyncStatus {
    /// Why the replica is on its own, if it is.
    pub(crate) alone_because: Option<String>,
    /// Whether the last request for permits failed.
    lacks_leases: bool,
    pub(crate) replicas: u32,
    pub(crate) names: Vec<String>,
    pub(crate) adopted: u64,
    errors: u64,
}

impl ReplicaState {
    pub(crate) fn new(settings: &Settings) -> Self {
        let host = gethostname::gethostname()
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_graphic(), "_");
        Self {
            name: format!("{host}/{:08x}", fastrand::u32(..)),
            namespace: settings.namespace.clone(),
            connection: watch::Sender::new(None),
            started: Notify::new(),
            status: SyncStatus {
                alone_because: Some("it has yet to reach Redis".into()),
                ..SyncStatus::default()
            }
            .into(),
            unsent: Mutex::default(),
            has_overrides: Notify::new(),
        }
    }

    pub(crate) fn disconnected(&self, error: &ConnectionError) {
        self.connection.send_replace(None);
        let mut status = self.status.lock();
        status.alone_because = Some(error.to_string());
        status.errors += 1;
    }

    pub(crate) fn record_lease(&self, error: Option<&ConnectionError>) {
        let mut status = self.status.lock();
        if let Some(error) = error.filter(|_| !status.lacks_leases) {
            tracing::warn!(
                error = error.to_string(),
                "cannot lease permits; taking an equal share"
            );
        }
        status.lacks_leases = error.is_some();
        status.errors += u64::from(error.is_some());
    }

    fn list_replicas(&self, status: &SyncStatus) -> String {
        let others = status
            .names
            .iter()
            .filter(|name| **name != self.name)
            .map(|name| format!(", {name}"));
        let more = if status.replicas as usize > status.names.len() {
            ", …"
        } else {
            ""
        };
        let plural = if status.replicas == 1 { "" } else { "s" };
        format!(
            "{} replica{plural}: {} (this one){}{more}",
            status.replicas,
            self.name,
            Vec::from_iter(others).concat()
        )
    }
}

impl Component for ReplicaState {
    fn snapshot(&self) -> Snapshot {
        let status = self.status.lock();
        let (health, summary) = match &status.alone_because {
            Some(why) => (Health::Degraded, format!("on its own: {why}")),
            None if status.lacks_leases => {
                (Health::Degraded, "on its own share of each limit".into())
            }
            None => (Health::Up, self.list_replicas(&status)),
        };
        Snapshot {
            health: Some(health),
            summary,
            ..Snapshot::default()
        }
        .with(&UP, (health == Health::Up).into())
        .with(&REPLICAS, status.replicas.into())
        .with(&ADOPTED, status.adopted)
        .with(&ERRORS, status.errors)
    }

    fn steered(&self, breaker: &Breaker, action: Override) {
        let mut unsent = self.unsent.lock();
        if unsent.len() < MAX_UNSENT || unsent.contains_key(breaker.name()) {
            unsent.insert(breaker.name().into(), (action, Instant::now()));
            self.has_overrides.notify_one();
        }
    }
}

impl fmt::Debug for ReplicaState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplicaState")
            .field("namespace", &self.namespace)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
