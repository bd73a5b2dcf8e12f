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
use crate::dialler::Dialler;
use crate::limits;
use crate::link::{Link, LinkError};
use crate::orders::Orders;
use crate::protocol::{Answer, Ask, SYNC};
use crate::roster::Roster;
use crate::standing::Standing;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// The least time between two syncs, which bounds what a replica asks of Redis.
const BREATH: Duration = Duration::from_millis(10);
const LOOK_FOR_CALLS_EVERY: Duration = Duration::from_millis(50);
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
const REDIAL: Backoff = Backoff::exponential(Duration::from_millis(50), 2.0)
    .max(Duration::from_secs(1))
    .jitter(0.5);
/// How long replicas take to find Redis again. Until then a few of them would look like a majority.
const SETTLING: Duration = Duration::from_millis(2500);
const NAMES_EVERY: u64 = 16;

pub(crate) struct Member {
    registry: Registry,
    dialler: Dialler,
    standing: Arc<Standing>,
    quorum: Option<NonZeroU32>,
    news: Arc<Notify>,
    changes: Subscription,
    roster: Roster,
    breakers: Breakers,
    orders: Orders,
    epoch: Option<String>,
    /// None once it has lost Redis, until it has found it again.
    settles_at: Option<Instant>,
    syncs: u64,
    failures: u32,
    /// What it has logged as unreadable.
    unreadable: HashSet<String>,
}

impl Member {
    pub(crate) fn new(
        registry: &Registry,
        dialler: Dialler,
        standing: Arc<Standing>,
        quorum: Option<NonZeroU32>,
    ) -> Self {
        Self {
            registry: registry.clone(),
            dialler,
            standing,
            quorum,
            news: Arc::default(),
            changes: registry.subscribe_to(&[PatternKind::Breaker], Interest::Changes),
            roster: Roster::default(),
            breakers: Breakers::default(),
            orders: Orders::default(),
            epoch: None,
            settles_at: Some(Instant::now()),
            syncs: 0,
            failures: 0,
            unreadable: HashSet::new(),
        }
    }

    pub(crate) async fn run(&mut self) -> Infallible {
        loop {
            let Err(error) = self.share().await;
            self.breakers.release();
            self.standing.lose_link(&error);
            self.settles_at = None;
            self.failures = self.failures.saturating_add(1);
            if self.failures == 1 {
                tracing::warn!(
                    error = error.to_string(),
                    "cannot reach the fleet's Redis; going on alone"
                );
            }
            sleep(REDIAL.wait(self.failures)).await;
        }
    }

    pub(crate) async fn leave(mut self) {
        self.breakers.release();
        if let Some(mut link) = self.standing.link.send_replace(None) {
            _ = self.ask(&mut link, true).await;
        }
    }

    async fn share(&mut self) -> Result<Infallible, LinkError> {
        let mut link = self.dialler.dial(&self.news).await?;
        self.sync(&mut link).await?;
        self.standing.link.send_replace(Some(link.clone()));
        loop {
            sleep(BREATH).await;
            self.something_to_say().await;
            self.sync(&mut link).await?;
        }
    }

    async fn something_to_say(&self) {
        let is_urgent = !self.roster.is_known_to_redis;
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
                if !self.breakers.are_waiting() || due <= Instant::now() + LOOK_FOR_CALLS_EVERY {
                    return sleep_until(due.into()).await;
                }
                sleep(LOOK_FOR_CALLS_EVERY).await;
            }
        };
        tokio::select! {
            () = due => {}
            () = self.news.notified() => {}
            () = self.standing.has_orders.notified() => {}
            Some(_) = self.changes.next() => {}
        }
    }

    async fn ask(&mut self, link: &mut Link, is_leaving: bool) -> Result<Answer, LinkError> {
        while self.changes.try_next().is_some() {}
        let all = self.registry.all::<Breaker>();
        for new in self.roster.update(&all, &limits::shared(&self.registry)) {
            self.orders.bind(new);
        }
        let is_settled = self.is_settled();
        let ask = Ask {
            replica: &self.standing.me,
            is_leaving,
            roster: &self.roster.id,
            left_roster: self.roster.left.as_deref(),
            declared: (!self.roster.is_known_to_redis).then_some(&self.roster.names),
            replicas: self.standing.facts.lock().replicas,
            wants_names: self.syncs.is_multiple_of(NAMES_EVERY),
            quorum: self.quorum,
            epoch: self.epoch.as_deref(),
            breakers: self.breakers.report(&all, is_settled && !is_leaving),
            orders: self
                .orders
                .outgoing(&self.registry, &self.standing, is_settled),
            orders_version: &self.orders.version,
        };
        link.run(&SYNC, &ask, ANSWER_LIMIT).await
    }

    async fn sync(&mut self, link: &mut Link) -> Result<(), LinkError> {
        let mut answer = self.ask(link, false).await?;
        let was_emptied = self
            .epoch
            .replace(answer.epoch.clone())
            .is_some_and(|old| old != answer.epoch);
        if was_emptied || self.settles_at.is_none() {
            self.settles_at = Some(Instant::now() + SETTLING);
        }
        if std::mem::take(&mut self.failures) > 0 {
            tracing::info!("the fleet's Redis answers again");
        }
        self.roster.left = None;
        self.roster.is_known_to_redis = !answer.needs_declared;
        self.syncs += 1;

        self.orders.version.clone_from(&answer.orders_version);
        let unreadable_orders = self.orders.hear(
            answer.orders.take(),
            answer.now,
            &self.registry,
            &self.standing,
        );
        let adopted = self.breakers.obey(&answer, &self.registry);
        let unreadable: HashSet<_> = answer
            .unreadable
            .into_keys()
            .chain(unreadable_orders)
            .collect();
        for what in unreadable.difference(&self.unreadable) {
            tracing::warn!(
                what,
                "skipping a value in the fleet's Redis that cannot be read"
            );
        }
        self.unreadable = unreadable;

        let mut facts = self.standing.facts.lock();
        facts.alone_because = (!self.is_settled()).then(|| "it is rejoining".into());
        facts.replicas = answer.replicas;
        facts.adopted += adopted;
        if let Some(names) = answer.names {
            facts.names = names.lines().map(String::from).collect();
            facts.names.sort_unstable();
        }
        Ok(())
    }

    fn is_settled(&self) -> bool {
        self.settles_at.is_some_and(|at| at <= Instant::now())
    }
}
