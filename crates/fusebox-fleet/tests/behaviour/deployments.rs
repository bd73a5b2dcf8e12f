//! Credentials, TLS, Sentinel and Cluster.

use fusebox::Registry;
use fusebox::breaker::{Override, State};
use fusebox::component::Health;
use fusebox_fleet::{Fleet, InvalidSettings, Settings, Topology};

use crate::redis::{Redis, free_port};
use crate::replica::{LONG, Replica, eventually};

/// Returns two replicas that have been seen to share a trip and an override.
async fn sharing(settings: &Settings) -> [Replica; 2] {
    let join = || Replica::with(settings.clone(), LONG, Registry::new());
    let a = join().await;
    let b = join().await;
    let c = join().await;
    a.trip();
    c.trip();
    b.becomes(State::Open).await;
    a.steer(Override::Disable);
    b.becomes(State::Disabled).await;
    [a, b]
}

#[tokio::test]
async fn tls_and_credentials() {
    let folder = tempfile::tempdir().unwrap();
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let chain = identity.cert.pem();
    let key = identity.signing_key.serialize_pem();
    let pem = folder.path().join("both.pem");
    std::fs::write(&pem, [&*chain, &key].concat()).unwrap();
    let files = ["cert", "key", "ca-cert"]
        .map(|kind| format!("tls-{kind}-file {}\n", pem.display()))
        .concat();
    let redis = Redis::with(
        &format!(
            "port 0\ntls-port PORT\n{files}user default off\nuser shop on >p@ss ~fusebox:* &fusebox:* +@all"
        ),
        &[],
    );

    let mut settings = Settings::new(
        format!("rediss://shop:s3cret@localhost:{}", redis.port),
        "shop",
    );
    settings.roots = Some(chain.clone());
    settings.identity = Some((chain, key));
    let refused = Replica::with(settings.clone(), LONG, Registry::new())
        .await
        .snapshot();
    assert!(
        refused.health == Some(Health::Degraded) && !refused.summary.contains("s3cret"),
        "{refused:?}"
    );
    settings.password = Some("p@ss".into());
    sharing(&settings).await;
}

#[tokio::test]
async fn sentinels_lead_to_the_master_and_then_to_its_successor() {
    let mut master = Redis::with("repl-diskless-sync-delay 0", &[]);
    let standby = Redis::with(&format!("replicaof 127.0.0.1 {}", master.port), &[]);
    eventually("the standby has caught up", || {
        standby
            .cli(&["INFO", "replication"])
            .contains("master_link_status:up")
    })
    .await;
    let watching = format!(
        "sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 500",
        master.port
    );
    let sentinel = Redis::with(&watching, &["--sentinel"]);
    let mut settings = Settings::new(format!("redis://127.0.0.1:{}", free_port()), "shop");
    settings.urls.push(sentinel.url());
    settings.topology = Topology::Sentinel("main".into());
    let [a, b] = sharing(&settings).await;

    eventually("the sentinel knows the standby", || {
        sentinel
            .cli(&["SENTINEL", "REPLICAS", "main"])
            .contains("ok")
    })
    .await;
    master.kill();
    b.steer(Override::ForceOpen);
    a.becomes(State::ForcedOpen).await;
}

#[tokio::test]
async fn a_cluster_is_reached_through_a_node_that_has_none_of_its_keys() {
    let buses = [free_port(), free_port()];
    let nodes =
        buses.map(|bus| Redis::with(&format!("cluster-enabled yes\ncluster-port {bus}"), &[]));
    let slot: u32 = nodes[0]
        .cli(&["CLUSTER", "KEYSLOT", "shop"])
        .parse()
        .unwrap();
    nodes[1].cli(&["CLUSTER", "ADDSLOTS", &slot.to_string()]);
    nodes[0].cli(&[
        "CLUSTER",
        "ADDSLOTSRANGE",
        "0",
        &(slot - 1).to_string(),
        &(slot + 1).to_string(),
        "16383",
    ]);
    nodes[0].cli(&[
        "CLUSTER",
        "MEET",
        "127.0.0.1",
        &nodes[1].port.to_string(),
        &buses[1].to_string(),
    ]);
    eventually("the cluster has formed", || {
        nodes
            .iter()
            .all(|node| node.cli(&["CLUSTER", "INFO"]).contains("cluster_state:ok"))
    })
    .await;
    let mut settings = Settings::new(nodes[0].url(), "shop");
    settings.topology = Topology::Cluster;
    sharing(&settings).await;
    assert_eq!(nodes[0].cli(&["DBSIZE"]), "0");
}

#[tokio::test]
async fn bad_settings_are_refused_without_being_repeated() {
    let error = async |url, namespace| {
        Fleet::join(&Registry::new(), Settings::new(url, namespace))
            .await
            .unwrap_err()
    };
    assert_eq!(
        error("redis://127.0.0.1:1", "a}b").await,
        InvalidSettings::Namespace
    );
    for url in [
        "s3cret",
        "redis://:s3cret@127.0.0.1:port",
        "redis://127.0.0.1:1/s3cret",
    ] {
        let message = error(url, "shop").await.to_string();
        assert!(
            message.contains("must be like") && !message.contains("s3cret"),
            "{message}"
        );
    }
}
