//! Several sidecars and one Redis.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use crate::redis::Redis;
use crate::support::{Sidecar, Upstream, client, eventually, finish, folder_with, fusebox, soon};

const LONG: &str = "circuitBreaker: {minimumNumberOfCalls: 4, waitDurationInOpenState: 60s}";
const SHORT: &str = "circuitBreaker: {minimumNumberOfCalls: 4, waitDurationInOpenState: 1s}";
const KEYS: &str = "fusebox:v1:{shop}";

/// A sidecar with an upstream of its own, so that one can fail alone and its requests are counted.
struct Replica {
    sidecar: Sidecar,
    upstream: Arc<Upstream>,
    _folder: tempfile::TempDir,
}

impl Replica {
    async fn new(redis: &Redis, policy: &str) -> Self {
        let upstream = Upstream::responding(200).await;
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

    async fn has_metric(&self, metric: &str, value: u32) -> bool {
        let has = |line: &str| line.starts_with(metric) && line.ends_with(&format!(" {value}.0"));
        self.admin_text("/metrics").await.lines().any(has)
    }

    async fn reports(&self, metric: &str, value: u32) {
        eventually(async || self.has_metric(metric, value).await).await;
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

/// Waits until every replica has acted on what Redis holds now. That takes two syncs, since Redis
/// notes a sync before the replica has its response.
async fn all_have_synced(redis: &Redis) {
    let replicas = format!("{KEYS}:replicas");
    // Each sync raises the replica's score, which is the time until which it counts as live.
    let score_at = |rank| -> u64 {
        let entry = redis.cli(&["ZRANGE", &replicas, rank, rank, "WITHSCORES"]);
        entry.lines().last().unwrap().parse().unwrap()
    };
    for _ in 0..2 {
        let latest = score_at("-1");
        eventually(async || score_at("0") > latest).await;
    }
}

/// Returns how many messages have been published in Redis.
fn published(redis: &Redis) -> u64 {
    let stats = redis.cli(&["INFO", "commandstats"]);
    let rest = stats.split("cmdstat_publish:calls=").nth(1).unwrap_or("0");
    rest.split(',').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn one_trip_stays_local_two_open_the_third_and_a_late_fourth_is_open_from_the_start() {
    let redis = Redis::start();
    let [first, second, third] = Replica::three(&redis, LONG).await;
    first.trip().await;
    let votes = format!("{KEYS}:votes:stock");
    eventually(async || redis.cli(&["ZCARD", &votes]) == "1").await;
    all_have_synced(&redis).await;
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

/// A change is published to every replica, so that none has to wait for its next heartbeat.
#[tokio::test]
async fn trips_and_overrides_are_published_and_spread() {
    let redis = Redis::start();
    let all = Replica::three(&redis, LONG).await;
    let channel = format!("{KEYS}:news");
    eventually(async || redis.cli(&["PUBSUB", "NUMSUB", &channel]).ends_with("\n3")).await;
    for _ in 0..9 {
        let before_trip = published(&redis);
        tokio::join!(all[0].trip(), all[1].trip());
        all[2].becomes("OPEN").await;
        let before_override = published(&redis);
        assert!(before_override > before_trip);

        all[2].steer("CLOSE").await;
        tokio::join!(all[0].becomes("CLOSED"), all[1].becomes("CLOSED"));
        assert!(published(&redis) > before_override);
    }
    assert_eq!(all[2].upstream.requests(), 0);
}

#[tokio::test]
async fn an_override_outlives_every_replica_until_it_is_lifted() {
    let redis = Redis::start();
    let all = Replica::three(&redis, LONG).await;
    all[0].run(&["breaker", "stock", "open"]).await;
    join_all(all.iter().map(|replica| replica.becomes("FORCED_OPEN"))).await;
    drop(all);

    let one = Replica::new(&redis, LONG).await;
    let other = Replica::new(&redis, LONG).await;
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
    let call_each = async || assert_eq!(join_all(all.iter().map(Replica::call)).await, [200; 3]);
    // If each request waited for Redis to time out, these would outlast `soon` several times over.
    let call_many = async || {
        for _ in 0..200 {
            call_each().await;
        }
    };
    soon(call_many()).await;
    redis.signal(Signal::STOP);
    eventually(async || {
        call_each().await;
        all[0].has_metric("fusebox_fleet_up", 0).await
    })
    .await;
    soon(call_many()).await;
    redis.kill();
    soon(call_many()).await;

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
    join_all(
        all.iter()
            .map(|replica| replica.reports("fusebox_fleet_up", 1)),
    )
    .await;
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

#[tokio::test]
async fn a_shared_limit_holds_for_three_unevenly_loaded_replicas() {
    const LIMIT: usize = 1000;
    let redis = Redis::start();
    // The period is long, so that the whole test falls in one however slowly it runs.
    let policy = format!(
        "rateLimiter: {{shared: true, limitForPeriod: {LIMIT}, limitRefreshPeriod: 365d, timeoutDuration: 0s}}"
    );
    let all = Replica::three(&redis, &policy).await;
    let offer = async || {
        let calls = all
            .iter()
            .zip([20, 6, 1])
            .flat_map(|(replica, count)| (0..count).map(|_| replica.call()));
        let statuses = join_all(calls).await;
        assert!(
            statuses.iter().all(|status| [200, 429].contains(status)),
            "{statuses:?}"
        );
    };
    let admitted = || all.each_ref().map(|replica| replica.upstream.requests());
    eventually(async || {
        offer().await;
        admitted().iter().sum::<usize>() >= LIMIT
    })
    .await;

    all_have_synced(&redis).await;
    offer().await;
    let admitted = admitted();
    assert_eq!(admitted.iter().sum::<usize>(), LIMIT, "{admitted:?}");
    assert!(
        admitted[0] > LIMIT / 3,
        "the busy replica got only an equal share: {admitted:?}"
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
