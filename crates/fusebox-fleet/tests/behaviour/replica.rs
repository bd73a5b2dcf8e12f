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
use tokio::time::sleep;

use crate::redis::Redis;

pub(crate) const LONG: Duration = Duration::from_secs(60);
pub(crate) const PROBES: u32 = 3;

/// Gives how long it took. Only a failing test ever waits for the limit.
pub(crate) async fn eventually(what: &str, mut condition: impl FnMut() -> bool) -> Duration {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(30), "never: {what}");
        sleep(Duration::from_millis(2)).await;
    }
    started.elapsed()
}

/// Long enough for every replica to have heard from Redis, and to have acted.
pub(crate) async fn a_heartbeat() {
    sleep(Duration::from_millis(1300)).await;
}

pub(crate) struct Replica {
    pub(crate) registry: Registry,
    pub(crate) breaker: Breaker,
    pub(crate) fleet: Option<Fleet>,
    /// Whether its calls fail, and how many have reached the dependency.
    pub(crate) is_failing: Arc<AtomicBool>,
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

    pub(crate) fn steer(&self, order: Override) {
        self.registry.steer(&self.breaker, order);
    }

    pub(crate) fn standing(&self) -> Snapshot {
        self.registry
            .snapshots()
            .into_iter()
            .find(|it| it.kind == "fleet")
            .unwrap()
            .snapshot
    }

    pub(crate) async fn becomes(&self, state: State) -> Duration {
        eventually(state.as_str(), || self.breaker.state() == state).await
    }

    pub(crate) async fn has_health(&self, health: Health) {
        eventually("its health", || self.standing().health == Some(health)).await;
    }
}

/// A way to Redis that can be cut.
pub(crate) async fn cable(redis: &Redis) -> (Settings, watch::Sender<bool>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = redis.port;
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let (plug, is_plugged) = watch::channel(true);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut is_plugged = is_plugged.clone();
            tokio::spawn(async move {
                let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await else {
                    return;
                };
                _ = [&client, &server].map(|it| it.set_nodelay(true));
                tokio::select! {
                    biased;
                    _ = is_plugged.wait_for(|it| !it) => {}
                    _ = copy_bidirectional(&mut client, &mut server) => {}
                }
            });
        }
    });
    (Settings::new(url, "shop"), plug)
}
