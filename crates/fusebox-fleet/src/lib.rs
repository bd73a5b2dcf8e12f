//! Shares a [`Registry`]'s breakers, overrides and rate limits with other replicas, through Redis
//! or Valkey. Every decision stays local, and no call waits on Redis.
//!
//! ```no_run
//! # async fn start(registry: fusebox::Registry) -> Result<(), fusebox_fleet::InvalidSettings> {
//! use fusebox_fleet::{Fleet, Settings};
//!
//! let fleet = Fleet::join(&registry, Settings::new("redis://127.0.0.1:6379", "shop")).await?;
//! // Serve, and at the end:
//! fleet.leave().await;
//! # Ok(())
//! # }
//! ```
//!
//! A replica reports its whole state, and learns all that the fleet has decided, in one script. It
//! runs that script each second, when one of its breakers changes, and when Redis notifies it of a
//! change. So nothing depends on a notification arriving, or on what Redis remembers.

mod breakers;
mod connection;
mod connector;
mod declarations;
mod limits;
mod overrides;
mod protocol;
mod settings;
mod state;
mod sync;

use std::sync::Arc;
use std::time::Duration;

use fusebox::Registry;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub use settings::{InvalidSettings, Settings, Topology};

use crate::connector::Connector;
use crate::limits::Limits;
use crate::state::ReplicaState;
use crate::sync::Synchronizer;

const KIND: &str = "fleet";
const START_TIMEOUT: Duration = Duration::from_secs(1);
const LEAVE_TIMEOUT: Duration = Duration::from_millis(500);

/// This replica's membership of a fleet. Once it is dropped, the replica decides alone again.
#[derive(Debug)]
#[must_use = "dropping it leaves the fleet"]
pub struct Fleet {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Fleet {
    /// Starts sharing, in a task on the current tokio runtime. The call waits at most a second for
    /// the fleet's state, and fails only for bad settings. Health and metrics show the fleet as
    /// `fleet`.
    pub async fn join(registry: &Registry, settings: Settings) -> Result<Self, InvalidSettings> {
        settings.validate()?;
        let connector = Connector::new(&settings)?;
        let replica = Arc::new(ReplicaState::new(&settings));
        let registry = registry.clone();
        let (stop, stopped) = oneshot::channel();
        registry.publish(KIND, &settings.namespace, replica.clone());
        let mut synchronizer =
            Synchronizer::new(&registry, connector, replica.clone(), settings.quorum);
        let mut limits = Limits::new(&registry, replica.clone(), settings.expected_replicas);
        let task = tokio::spawn(async move {
            tokio::select! {
                never = synchronizer.run() => match never {},
                never = limits.run() => match never {},
                _ = stopped => {}
            }
            registry.withdraw(KIND, &settings.namespace);
            limits.leave().await;
            _ = timeout(LEAVE_TIMEOUT, synchronizer.leave()).await;
        });
        _ = timeout(START_TIMEOUT, replica.started.notified()).await;
        Ok(Self { stop, task })
    }

    /// Leaves the fleet. The other replicas stop counting this one at once, and get its unused
    /// permits.
    pub async fn leave(self) {
        drop(self.stop);
        _ = self.task.await;
    }
}
