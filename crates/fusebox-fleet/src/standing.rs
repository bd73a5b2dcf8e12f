//! What a replica's tasks, its monitoring and its operator have in common.

use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use fusebox::breaker::Override;
use fusebox::component::{Component, Health, Metric, Snapshot};
use fusebox::{Breaker, Pattern};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::Settings;
use crate::link::{Link, LinkError};

const UP: Metric = Metric::gauge("up", "0 while this replica is on its own.");
const REPLICAS: Metric = Metric::gauge("replicas", "Live replicas, when Redis last answered.");
const ADOPTED: Metric = Metric::counter(
    "adopted_trips",
    "Times that a breaker opened on other replicas' word.",
);
const ERRORS: Metric = Metric::counter("errors", "Times that Redis failed to answer.");

/// Past this, an order for one more breaker stays local. They pile up only while Redis is away.
const MAX_UNSENT: usize = 10_000;

pub(crate) struct Standing {
    /// This replica's name, which no other has, nor it after a restart.
    pub(crate) me: String,
    namespace: String,
    /// Empty while Redis is away.
    pub(crate) link: watch::Sender<Option<Link>>,
    /// Notified once the first attempt to join has ended, and has had its effects.
    pub(crate) started: Notify,
    pub(crate) facts: Mutex<Facts>,
    /// The latest order for each breaker that Redis has yet to hear, and when it was given.
    pub(crate) unsent: Mutex<HashMap<String, (Override, Instant)>>,
    pub(crate) has_orders: Notify,
}

#[derive(Debug, Default)]
pub(crate) struct Facts {
    /// Why it is on its own, if it is.
    pub(crate) alone_because: Option<String>,
    /// Whether the last request for permits failed.
    lacks_leases: bool,
    pub(crate) replicas: u32,
    pub(crate) names: Vec<String>,
    pub(crate) adopted: u64,
    errors: u64,
}

impl Standing {
    pub(crate) fn new(settings: &Settings) -> Self {
        let host = gethostname::gethostname()
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_graphic(), "_");
        Self {
            me: format!("{host}/{:08x}", fastrand::u32(..)),
            namespace: settings.namespace.clone(),
            link: watch::Sender::new(None),
            started: Notify::new(),
            facts: Facts {
                alone_because: Some("it has yet to reach Redis".into()),
                ..Facts::default()
            }
            .into(),
            unsent: Mutex::default(),
            has_orders: Notify::new(),
        }
    }

    pub(crate) fn lose_link(&self, error: &LinkError) {
        self.link.send_replace(None);
        let mut facts = self.facts.lock();
        facts.alone_because = Some(error.to_string());
        facts.errors += 1;
    }

    pub(crate) fn leased(&self, error: Option<&LinkError>) {
        let mut facts = self.facts.lock();
        if let Some(error) = error.filter(|_| !facts.lacks_leases) {
            tracing::warn!(
                error = error.to_string(),
                "cannot lease permits; taking an equal share"
            );
        }
        facts.lacks_leases = error.is_some();
        facts.errors += u64::from(error.is_some());
    }

    fn roll(&self, facts: &Facts) -> String {
        let others = facts
            .names
            .iter()
            .filter(|it| **it != self.me)
            .map(|it| format!(", {it}"));
        let more = if facts.replicas as usize > facts.names.len() {
            ", …"
        } else {
            ""
        };
        let plural = if facts.replicas == 1 { "" } else { "s" };
        format!(
            "{} replica{plural}: {} (this one){}{more}",
            facts.replicas,
            self.me,
            Vec::from_iter(others).concat()
        )
    }
}

impl Component for Standing {
    fn snapshot(&self) -> Snapshot {
        let facts = self.facts.lock();
        let (health, summary) = match &facts.alone_because {
            Some(why) => (Health::Degraded, format!("on its own: {why}")),
            None if facts.lacks_leases => {
                (Health::Degraded, "on its own share of each limit".into())
            }
            None => (Health::Up, self.roll(&facts)),
        };
        Snapshot {
            health: Some(health),
            summary,
            ..Snapshot::default()
        }
        .with(&UP, (health == Health::Up).into())
        .with(&REPLICAS, facts.replicas.into())
        .with(&ADOPTED, facts.adopted)
        .with(&ERRORS, facts.errors)
    }

    fn steered(&self, breaker: &Breaker, order: Override) {
        let mut unsent = self.unsent.lock();
        if unsent.len() < MAX_UNSENT || unsent.contains_key(breaker.name()) {
            unsent.insert(breaker.name().into(), (order, Instant::now()));
            self.has_orders.notify_one();
        }
    }
}

impl fmt::Debug for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Standing")
            .field("namespace", &self.namespace)
            .field("me", &self.me)
            .finish_non_exhaustive()
    }
}
