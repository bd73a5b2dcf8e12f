use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::{self, consumer::pull, stream};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::support::{Sidecar, eventually, folder_with, soon};

/// Each phase of the test publishes this many messages, so it has work however slow the last was.
const BATCH: usize = 200;
const MESSAGES: usize = 3 * BATCH;

/// Starts a server with an empty stream of orders. Returns it with its URL and a client.
async fn nats(folder: &std::path::Path) -> (Child, String, jetstream::Context) {
    let mut server = Command::new("nats-server")
        .env(
            "PATH",
            format!("{}:/usr/sbin", std::env::var("PATH").unwrap()),
        )
        .args(["-a", "127.0.0.1", "-p", "-1", "-js", "-sd"])
        .arg(folder)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("run `apt-get install nats-server`");
    let mut log = BufReader::new(server.stderr.as_mut().unwrap()).lines();
    let url = loop {
        if let Some((_, address)) = log
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .split_once("client connections on ")
        {
            break format!("nats://{address}");
        }
    };
    let context = jetstream::new(async_nats::connect(&url).await.unwrap());
    let stream = context
        .create_stream(stream::Config {
            name: "orders".into(),
            ..Default::default()
        })
        .await
        .unwrap();
    let durable_name = Some("c".into());
    let ack_wait = Duration::from_secs(2);
    stream
        .create_consumer(pull::Config {
            durable_name,
            ack_wait,
            ..Default::default()
        })
        .await
        .unwrap();
    (server, url, context)
}

#[tokio::test]
async fn a_reload_a_stop_and_a_kill_lose_no_message() {
    let folder = folder_with(&[]);
    let (_server, url, context) = nats(folder.path()).await;
    let publish = async |batch: usize| {
        for number in batch * BATCH..(batch + 1) * BATCH {
            context
                .publish("orders", number.to_string().into())
                .await
                .unwrap()
                .await
                .unwrap();
        }
    };
    let seen = Arc::new(Mutex::new(Vec::new()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let noted = seen.clone();
    let respond = move |headers: HeaderMap, body: String| async move {
        // Slow enough that a stop or a kill finds messages in flight.
        sleep(Duration::from_millis(10)).await;
        if headers["authorization"] != "Bearer x" {
            return StatusCode::UNAUTHORIZED;
        }
        noted.lock().push((
            headers["idempotency-key"].to_str().unwrap().to_owned(),
            body,
        ));
        StatusCode::NO_CONTENT
    };
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().route("/in", axum::routing::post(respond)),
        )
        .into_future(),
    );
    let write = |token: &str, concurrency: u8| {
        let config = format!(
            "fusebox.consumers.orders:
  source: {{type: nats, url: '{url}', stream: orders, consumer: c}}
  deliverTo: http://{address}/in
  requestHeaders.Authorization: Bearer {token}
  concurrency: {concurrency}
  deadLetter: dead
  circuitBreaker: {{errorsThreshold: 3, tripTimeout: 200}}\n"
        );
        std::fs::write(folder.path().join("app.yml"), config).unwrap();
    };
    let distinct = || seen.lock().iter().collect::<BTreeSet<_>>().len();
    let reach = async |count| eventually(async || distinct() >= count).await;

    publish(0).await;
    write("expired", 2);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    sidecar.logged("CLOSED -> OPEN").await;
    for concurrency in [2, 3] {
        write("x", concurrency);
        sidecar.logged("reloaded").await;
    }
    let before = distinct();
    publish(1).await;
    reach(before + 20).await;
    sidecar.signal(Signal::TERM);
    assert!(soon(sidecar.child.wait()).await.unwrap().success());
    assert_eq!(distinct(), seen.lock().len());

    let before = distinct();
    publish(2).await;
    let killed = Sidecar::start(folder.path(), &["app.yml"]).await;
    reach(before + 20).await;
    killed.signal(Signal::KILL);
    let _last = Sidecar::start(folder.path(), &["app.yml"]).await;
    reach(MESSAGES).await;
    // A message that came twice had the same key both times.
    assert_eq!(distinct(), MESSAGES);
    assert_eq!(
        seen.lock()
            .iter()
            .map(|delivery| &delivery.1)
            .collect::<BTreeSet<_>>()
            .len(),
        MESSAGES
    );
}
