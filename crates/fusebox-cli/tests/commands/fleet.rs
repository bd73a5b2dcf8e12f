//! Several sidecars and one Redis.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::redis::Redis;
use crate::support::{Sidecar, Upstream, client, eventually, finish, folder_with, fusebox};

const LONG: &str = "circuitBreaker: {minimumNumberOfCalls: 4, waitDurationInOpenState: 60s}";
const SHORT: &str = "circuitBreaker: {minimumNumberOfCalls: 4, waitDurationInOpenState: 1s}";
const PROMPT: Duration = Duration::from_millis(250);

/// Each has an upstream of its own, so that one can be sick alone and its requests are counted.
struct Replica {
    sidecar: Sidecar,
    upstream: Arc<Upstream>,
    _folder: tempfile::TempDir,
}

impl Replica {
    async fn new(redis: &Redis, policy: &str) -> Self {
        let upstream = Upstream::answering(200).await;
        let config = format!(
            "fusebox.fleet: {{redis: '{}', namespace: shop}}\nfusebox.routes.stock: {{upstream: '{}', {policy}}}",
            redis.url(),
            upstream.url()
        );
        let folder = folder_with(&[("app.yml", &config)]);
        Self {
            sidecar: Sidecar::start(folder.path(), &["app.yml"]).await,
            upstream,
            _folder: folder,
        }
    }

    async fn three(redis: &Redis, policy: &str) -> [Self; 3] {
        let new = || Self::new(redis, policy);
        let all = <[_; 3]>::from(tokio::join!(new(), new(), new()));
        for replica in &all {
            replica.reports("fusebox_fleet_replicas", 3).await;
        }
        all
    }

    async fn call(&self) -> u16 {
        self.sidecar.get("/").await.status().as_u16()
    }

    async fn trip(&self) {
        self.upstream.status.store(500, SeqCst);
        while self.call().await == 500 {}
    }

    async fn state(&self) -> String {
        self.sidecar.breaker("stock").await["state"]
            .as_str()
            .unwrap()
            .into()
    }

    async fn becomes(&self, state: &str) {
        eventually(async || self.state().await == state).await;
    }

    async fn steer(&self, order: &str) {
        let url = format!(
            "http://{}/actuator/circuitbreakers/stock",
            self.sidecar.admin
        );
        let sent = client()
            .post(url)
            .json(&json!({"updateState": order}))
            .send()
            .await;
        sent.unwrap().error_for_status().unwrap();
    }

    async fn reports(&self, metric: &str, value: u32) {
        let has = |line: &str| line.starts_with(metric) && line.ends_with(&format!(" {value}.0"));
        eventually(async || self.admin_text("/metrics").await.lines().any(has)).await;
    }

    async fn admin_text(&self, path: &str) -> String {
        self.sidecar.admin_get(path).await.text().await.unwrap()
    }

    async fn run(&self, args: &[&str]) -> String {
        finish(fusebox(
            ".".as_ref(),
            &[args, &["--admin", &self.sidecar.admin]].concat(),
        ))
        .await
        .stdout
    }
}

#[tokio::test]
async fn one_trip_stays_local_two_open_the_third_and_a_late_fourth_is_open_from_the_start() {
    let redis = Redis::start();
    let [first, second, third] = Replica::three(&redis, LONG).await;
    first.trip().await;
    sleep(Duration::from_millis(1300)).await;
    assert_eq!([second.state().await, third.state().await], ["CLOSED"; 2]);

    second.trip().await;
    third.becomes("OPEN").await;
    let fourth = Replica::new(&redis, LONG).await;
    for replica in [&fourth, &third] {
        assert_eq!(
            (replica.call().await, replica.upstream.requests()),
            (503, 0)
        );
    }
    third.reports("fusebox_fleet_replicas", 4).await;
    let own = first.run(&["status"]).await;
    let adopted = third.run(&["status"]).await;
    assert!(own.contains("OPEN (local)"), "{own}");
    assert!(
        adopted.contains("OPEN (adopted)") && adopted.contains("Fleet shop: 4 replicas: "),
        "{adopted}"
    );
}

/// By the median, since other tests share the machine. A heartbeat alone would take twice the limit.
#[tokio::test]
async fn trips_and_overrides_spread_promptly() {
    let redis = Redis::start();
    let all = Replica::three(&redis, LONG).await;
    let mut trips = Vec::new();
    let mut overrides = Vec::new();
    for _ in 0..9 {
        tokio::join!(all[0].trip(), all[1].trip());
        let tripped = Instant::now();
        all[2].becomes("OPEN").await;
        trips.push(tripped.elapsed());

        let ordered = Instant::now();
        all[2].steer("CLOSE").await;
        tokio::join!(all[0].becomes("CLOSED"), all[1].becomes("CLOSED"));
        overrides.push(ordered.elapsed());
    }
    for mut times in [trips, overrides] {
        times.sort();
        assert!(times[4] < PROMPT, "{times:?}");
    }
    assert_eq!(all[2].upstream.requests(), 0);
}

#[tokio::test]
async fn an_override_outlives_every_replica_until_it_is_lifted() {
    let redis = Redis::start();
    let all = Replica::three(&redis, LONG).await;
    all[0].run(&["breaker", "stock", "open"]).await;
    join_all(all.iter().map(|it| it.becomes("FORCED_OPEN"))).await;
    drop(all);

    let [one, other] = [
        Replica::new(&redis, LONG).await,
        Replica::new(&redis, LONG).await,
    ];
    assert_eq!([other.call().await, one.call().await], [503; 2]);
    one.run(&["breaker", "stock", "reset"]).await;
    other.becomes("CLOSED").await;
    assert_eq!(Replica::new(&redis, LONG).await.call().await, 200);
}

#[tokio::test]
async fn no_request_waits_for_a_frozen_or_dead_redis_and_sharing_resumes() {
    let mut redis = Redis::start();
    let policy = format!(
        "{LONG}, rateLimiter: {{shared: true, limitForPeriod: 100000, limitRefreshPeriod: 1s}}"
    );
    let all = Replica::three(&redis, &policy).await;
    let median_under_load = async || {
        let started = Instant::now();
        let mut times = Vec::new();
        while started.elapsed() < Duration::from_secs(2) {
            let sent = Instant::now();
            assert_eq!(join_all(all.iter().map(Replica::call)).await, [200; 3]);
            times.push(sent.elapsed());
        }
        times.sort();
        times[times.len() / 2]
    };
    let usual = median_under_load().await;
    redis.signal(Signal::STOP);
    let frozen = median_under_load().await;
    redis.kill();
    let dead = median_under_load().await;
    assert!(
        frozen.max(dead) < usual + Duration::from_millis(50),
        "{usual:?} {frozen:?} {dead:?}"
    );

    all[0].reports("fusebox_fleet_up", 0).await;
    assert!(
        all[0]
            .admin_text("/actuator/health")
            .await
            .contains("on its own")
    );
    assert_eq!(
        all[0]
            .sidecar
            .admin_get("/actuator/health/readiness")
            .await
            .status(),
        200
    );
    redis.restart(&[]);
    join_all(all.iter().map(|it| it.reports("fusebox_fleet_up", 1))).await;
    all[0].steer("FORCE_OPEN").await;
    all[2].becomes("FORCED_OPEN").await;
}

#[tokio::test]
async fn the_fleet_recovers_when_its_prober_is_killed() {
    let redis = Redis::start();
    let [prober, voter, other] = Replica::three(&redis, SHORT).await;
    tokio::join!(prober.trip(), voter.trip());
    other.becomes("OPEN").await;
    let _hang = prober.upstream.gate.write().await;
    let before = prober.upstream.requests();
    let url = format!("http://{}/", prober.sidecar.address);
    tokio::select! {
        () = eventually(async || client().get(&url).send().await.is_err()) => panic!("it did not hang"),
        () = eventually(async || prober.upstream.requests() > before) => prober.sidecar.signal(Signal::KILL),
    }
    voter.upstream.status.store(200, SeqCst);
    eventually(async || voter.call().await == 200 && voter.state().await == "CLOSED").await;
    other.becomes("CLOSED").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shared_limit_holds_for_three_unevenly_loaded_replicas() {
    let redis = Redis::start();
    let limit = "rateLimiter: {shared: true, limitForPeriod: 1000, limitRefreshPeriod: 1s, timeoutDuration: 0s}";
    let all = Replica::three(&redis, limit).await;
    // The windows are Redis's seconds, and it runs on this machine's clock.
    let since_epoch = || std::time::UNIX_EPOCH.elapsed().unwrap();
    let first = since_epoch().as_secs() + 2;
    let offer = async |replica: &Replica, calls_a_second: u32| {
        let mut ticks = interval(Duration::from_secs(1) * 10 / calls_a_second);
        let mut admitted = 0;
        while since_epoch().as_secs() < first + 5 {
            ticks.tick().await;
            let counts = (first..first + 5).contains(&since_epoch().as_secs());
            let answers = join_all((0..10).map(|_| replica.call())).await;
            admitted += answers.iter().filter(|it| counts && **it == 200).count();
        }
        admitted
    };
    let (busy, middling, quiet) = tokio::join!(
        offer(&all[0], 1000),
        offer(&all[1], 300),
        offer(&all[2], 50)
    );
    // A batch that is sent as a second ends may be admitted in the next.
    assert!(
        (4500..=5030).contains(&(busy + middling + quiet)),
        "{busy} {middling} {quiet}"
    );
}

#[tokio::test]
async fn a_value_that_cannot_be_read_is_logged_and_skipped() {
    let redis = Redis::start();
    let mut replica = Replica::new(&redis, LONG).await;
    redis.cli(&["HSET", "fusebox:v1:{shop}:trips", "stock", "{not json"]);
    assert!(
        replica
            .sidecar
            .logged("cannot be read")
            .await
            .contains("the trip of stock")
    );
    assert_eq!(replica.call().await, 200);
}
