use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fusebox::breaker::{Override, Rate, State, Window};
use fusebox::component::{Health, Snapshot};
use fusebox::{Breaker, Registry};
use fusebox_fleet::{Fleet, Settings};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::redis::Redis;

pub(crate) const LONG: Duration = Duration::from_secs(60);
pub(crate) const PROBES: u32 = 3;

/// Waits for a condition. Only a failing test ever waits for the time limit.
pub(crate) async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(30), "never: {what}");
        sleep(Duration::from_millis(2)).await;
    }
}

/// Returns the time in Redis, in milliseconds.
pub(crate) fn redis_time(redis: &Redis) -> u64 {
    let time = redis.cli(&["TIME"]);
    let (seconds, micros) = time.split_once('\n').unwrap();
    seconds.parse::<u64>().unwrap() * 1000 + micros.parse::<u64>().unwrap() / 1000
}

/// Returns when each live replica will count as gone, which each of its syncs puts off.
fn expiries(redis: &Redis) -> HashMap<String, String> {
    let now = redis_time(redis).to_string();
    let key = "fusebox:v1:{shop}:replicas";
    let listed = redis.cli(&["ZRANGEBYSCORE", key, &now, "+inf", "WITHSCORES"]);
    let lines: Vec<_> = listed.lines().collect();
    lines
        .chunks_exact(2)
        .map(|pair| (pair[0].into(), pair[1].into()))
        .collect()
}

/// Waits until whatever any live replica had to report has been acted on by all the others.
///
/// That takes four rounds of syncs: one that may have been under way, one that reports, one that
/// brings the result, and one that shows that the result has been applied.
pub(crate) async fn everyone_syncs(redis: &Redis) {
    let rounds = async {
        for _ in 0..4 {
            let before = expiries(redis);
            while expiries(redis)
                .iter()
                .any(|(name, expiry)| before.get(name) == Some(expiry))
            {
                sleep(Duration::from_millis(50)).await;
            }
        }
    };
    timeout(Duration::from_secs(60), rounds).await.unwrap();
}

pub(crate) struct Replica {
    pub(crate) registry: Registry,
    pub(crate) breaker: Breaker,
    pub(crate) fleet: Option<Fleet>,
    /// Whether the replica's calls fail.
    pub(crate) is_failing: Arc<AtomicBool>,
    /// How many calls have reached the dependency.
    pub(crate) calls: Arc<AtomicU32>,
    tasks: JoinSet<()>,
}

impl Replica {
    pub(crate) async fn new(redis: &Redis, wait: Duration) -> Self {
        Self::with(Settings::new(redis.url(), "shop"), wait, Registry::new()).await
    }

    pub(crate) async fn several<const N: usize>(redis: &Redis, wait: Duration) -> [Self; N] {
        let mut all = Vec::new();
        for _ in 0..N {
            all.push(Self::new(redis, wait).await);
        }
        all.try_into().ok().unwrap()
    }

    pub(crate) async fn with(settings: Settings, wait: Duration, registry: Registry) -> Self {
        let rule = Rate {
            window: Window::Calls(4),
            probes: PROBES,
            ..Rate::default()
        };
        let breaker = Breaker::builder("inventory")
            .rule(rule)
            .open_wait(wait)
            .clock(registry.clock())
            .build()
            .unwrap();
        registry.insert(breaker.clone()).unwrap();
        let fleet = Some(Fleet::join(&registry, settings).await.unwrap());
        Self {
            registry,
            breaker,
            fleet,
            is_failing: Arc::default(),
            calls: Arc::default(),
            tasks: JoinSet::new(),
        }
    }

    pub(crate) fn trip(&self) {
        self.is_failing.store(true, SeqCst);
        while !matches!(
            self.breaker.call(|| Err::<(), _>(())),
            Err(fusebox::Error::BreakerOpen(_))
        ) {}
    }

    /// Makes a call every few milliseconds from now on.
    pub(crate) fn keep_calling(&mut self) {
        let breaker = self.breaker.clone();
        let is_failing = self.is_failing.clone();
        let calls = self.calls.clone();
        self.tasks.spawn(async move {
            loop {
                _ = breaker.call(|| {
                    calls.fetch_add(1, SeqCst);
                    if is_failing.load(SeqCst) {
                        Err(())
                    } else {
                        Ok(())
                    }
                });
                sleep(Duration::from_millis(5)).await;
            }
        });
    }

    pub(crate) fn steer(&self, action: Override) {
        self.registry.steer(&self.breaker, action);
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.registry
            .snapshots()
            .into_iter()
            .find(|published| published.kind == "fleet")
            .unwrap()
            .snapshot
    }

    /// Returns the replica's name in the fleet. Its health must be up.
    pub(crate) fn name(&self) -> String {
        self.snapshot().summary.split(' ').nth(2).unwrap().into()
    }

    /// Returns how often Redis has failed to respond.
    pub(crate) fn errors(&self) -> u64 {
        self.snapshot().figures[3].value
    }

    pub(crate) async fn becomes(&self, state: State) {
        eventually(state.as_str(), || self.breaker.state() == state).await;
    }

    pub(crate) async fn has_health(&self, health: Health) {
        eventually("the replica has the expected health", || {
            self.snapshot().health == Some(health)
        })
        .await;
    }
}

/// Starts a proxy to Redis. Returns settings that use it, and a switch that cuts it off when false.
pub(crate) async fn proxy(redis: &Redis) -> (Settings, watch::Sender<bool>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = redis.port;
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let (switch, is_connected) = watch::channel(true);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut is_connected = is_connected.clone();
            tokio::spawn(async move {
                let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await else {
                    return;
                };
                _ = [&client, &server].map(|socket| socket.set_nodelay(true));
                tokio::select! {
                    biased;
                    _ = is_connected.wait_for(|is_connected| !is_connected) => {}
                    _ = copy_bidirectional(&mut client, &mut server) => {}
                }
            });
        }
    });
    (Settings::new(url, "shop"), switch)
}
