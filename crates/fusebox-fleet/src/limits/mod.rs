//! Rate limits for the whole fleet. Redis counts each window's permits, and replicas lease them ahead
//! of their calls.

mod demand;
mod quota;
mod windows;

use std::collections::HashMap;
use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use fusebox::{Pattern, RateLimiter, Registry};
use redis::Script;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use self::quota::{Quota, Wish};
use crate::START_LIMIT;
use crate::standing::Standing;

static LEASE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("../scripts/common.lua"),
        include_str!("../scripts/lease.lua")
    ))
});

const TICK: Duration = Duration::from_millis(40);
const SCAN_EVERY: Duration = Duration::from_millis(500);
/// Less than the permits in hand last, so that a replica falls back before it runs out.
const ANSWER_LIMIT: Duration = Duration::from_millis(200);
/// How long the start waits for Redis before the limiters take their shares.
const FIRST_LINK_LIMIT: Duration = Duration::from_millis(700);

#[derive(Serialize)]
struct Ask<'a> {
    limits: HashMap<&'a str, Wish>,
}

#[derive(Deserialize)]
struct Answer {
    now: u64,
    limits: HashMap<String, Granted>,
}

#[derive(Deserialize)]
struct Granted {
    replicas: u32,
    granted: HashMap<u64, u32>,
}

pub(crate) fn shared(registry: &Registry) -> Vec<RateLimiter> {
    registry
        .all::<RateLimiter>()
        .into_iter()
        .filter(|it| it.settings().is_shared)
        .collect()
}

pub(crate) struct Limits {
    registry: Registry,
    standing: Arc<Standing>,
    expected_replicas: NonZeroU32,
    quotas: HashMap<String, Quota>,
}

impl Limits {
    pub(crate) fn new(
        registry: &Registry,
        standing: Arc<Standing>,
        expected_replicas: NonZeroU32,
    ) -> Self {
        Self {
            registry: registry.clone(),
            standing,
            expected_replicas,
            quotas: HashMap::new(),
        }
    }

    pub(crate) async fn run(&mut self) -> Infallible {
        self.scan();
        let mut link = self.standing.link.subscribe();
        let limit = if self.quotas.is_empty() {
            START_LIMIT
        } else {
            FIRST_LINK_LIMIT
        };
        _ = timeout(limit, link.changed()).await;
        self.tick().await;
        self.standing.started.notify_one();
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
            self.tick().await;
        }
    }

    fn scan(&mut self) {
        let mut old = std::mem::take(&mut self.quotas);
        for limiter in shared(&self.registry) {
            let name = limiter.name().to_owned();
            let kept = old
                .remove(&name)
                .and_then(|it| it.carried_over_to(&limiter));
            self.quotas.insert(
                name,
                kept.unwrap_or_else(|| Quota::new(limiter, self.expected_replicas.get())),
            );
        }
        if self.quotas.is_empty() {
            self.standing.leased(None);
        }
    }

    async fn tick(&mut self) {
        self.quotas.values_mut().for_each(Quota::measure_demand);
        self.lease(Quota::wish).await;
        // The first answer only tells the time.
        if self.quotas.values().any(Quota::is_new) {
            self.lease(Quota::wish).await;
        }
    }

    pub(crate) async fn leave(mut self) {
        self.lease(Quota::last_wish).await;
    }

    async fn lease(&mut self, wish: fn(&mut Quota) -> Option<Wish>) {
        let link = self.standing.link.borrow().clone();
        if let Some(mut link) = link {
            let wishes = self
                .quotas
                .iter_mut()
                .filter_map(|(name, quota)| Some((&**name, wish(quota)?)));
            let ask = Ask {
                limits: wishes.collect(),
            };
            if ask.limits.is_empty() {
                return;
            }
            let asked_at = Instant::now();
            let answer = link.run::<Answer>(&LEASE, &ask, ANSWER_LIMIT).await;
            self.standing.leased(answer.as_ref().err());
            if let Ok(answer) = answer {
                for (name, Granted { replicas, granted }) in answer.limits {
                    if let Some(quota) = self.quotas.get_mut(&name) {
                        quota.receive(answer.now, asked_at.elapsed(), replicas, &granted);
                    }
                }
                return;
            }
        }
        self.quotas.values_mut().for_each(Quota::take_own_share);
    }
}
