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
//! A replica says all that it has to say, and hears all that the fleet has decided, in one script:
//! each second, when one of its breakers changes, and when it is told that there is news. So nothing
//! depends on a message arriving, or on what Redis remembers.

mod breakers;
mod dialler;
mod limits;
mod link;
mod member;
mod orders;
mod protocol;
mod roster;
mod settings;
mod standing;

use std::sync::Arc;
use std::time::Duration;

use fusebox::Registry;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub use settings::{InvalidSettings, Settings, Topology};

use crate::dialler::Dialler;
use crate::limits::Limits;
use crate::member::Member;
use crate::standing::Standing;

const KIND: &str = "fleet";
const START_LIMIT: Duration = Duration::from_secs(1);
const LEAVE_LIMIT: Duration = Duration::from_millis(500);

/// This replica's membership. Once it is dropped, the replica is on its own again.
#[derive(Debug)]
#[must_use = "dropping it leaves the fleet"]
pub struct Fleet {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Fleet {
    /// Starts sharing, in a task on the current tokio runtime. It waits for the fleet's state, for a
    /// second at most, and fails only for bad settings. It shows in health and metrics as `fleet`.
    pub async fn join(registry: &Registry, settings: Settings) -> Result<Self, InvalidSettings> {
        settings.validate()?;
        let dialler = Dialler::new(&settings)?;
        let standing = Arc::new(Standing::new(&settings));
        let registry = registry.clone();
        let (stop, stopped) = oneshot::channel();
        registry.publish(KIND, &settings.namespace, standing.clone());
        let mut member = Member::new(&registry, dialler, standing.clone(), settings.quorum);
        let mut limits = Limits::new(&registry, standing.clone(), settings.expected_replicas);
        let task = tokio::spawn(async move {
            tokio::select! {
                never = member.run() => match never {},
                never = limits.run() => match never {},
                _ = stopped => {}
            }
            registry.withdraw(KIND, &settings.namespace);
            limits.leave().await;
            _ = timeout(LEAVE_LIMIT, member.leave()).await;
        });
        _ = timeout(START_LIMIT, standing.started.notified()).await;
        Ok(Self { stop, task })
    }

    /// Tells the others, so that they stop counting this replica at once, and gives back its permits.
    pub async fn leave(self) {
        drop(self.stop);
        _ = self.task.await;
    }
}
