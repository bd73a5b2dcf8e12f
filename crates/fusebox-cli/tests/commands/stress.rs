//! The sidecar under load, on loopback. Each test is bounded in its count of requests.
#![cfg(target_os = "linux")]

use std::convert::Infallible;
use std::fs;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::task::JoinSet;

use crate::support::{ANY_PORTS, Sidecar, Upstream, eventually, folder_with, serve, soon};

const GIGABYTE: usize = 1 << 30;
static BLOCK: [u8; 1 << 16] = [b'x'; 1 << 16];

impl Sidecar {
    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.id().unwrap()))
            .unwrap()
            .count()
    }

    /// `field` is `VmRSS` for now, or `VmHWM` for the peak.
    fn megabytes(&self, field: &str) -> usize {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.child.id().unwrap())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
            / 1000
    }

    async fn client_asking(&self, path: &str) -> TcpStream {
        let mut client = TcpStream::connect(&self.address).await.unwrap();
        client
            .write_all(format!("GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n").as_bytes())
            .await
            .unwrap();
        client
    }
}

/// Reads a response that comes in one piece.
async fn status(client: &mut TcpStream) -> u16 {
    let mut response = [0; 1024];
    assert_ne!(soon(client.read(&mut response)).await.unwrap(), 0);
    str::from_utf8(&response[9..12]).unwrap().parse().unwrap()
}

fn allow_many_files() {
    assert!(
        rlimit::increase_nofile_limit(u64::MAX).unwrap() >= 16_000,
        "raise `ulimit -Hn` to 16000 or more"
    );
}

#[tokio::test]
async fn a_route_that_hangs_under_1000_clients_costs_another_nothing_and_leaves_nothing_behind() {
    allow_many_files();
    let healthy = Upstream::responding(200).await;
    let hanging = serve(Router::new().fallback(std::future::pending::<()>)).await;
    let config = format!(
        "fusebox: {{workers: 2, routes: {{well.upstream: '{}', sick: {{path: /sick, upstream: 'http://{hanging}', \
         timeLimiter.timeoutDuration: 2s, circuitBreaker.initialState: METRICS_ONLY}}}}}}",
        healthy.url()
    );
    let folder = folder_with(&[("app.yml", &config)]);
    let sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    let descriptors = sidecar.descriptors();
    let mut memory = Vec::new();
    for _ in 0..3 {
        let mut stuck = Vec::new();
        for _ in 0..1000 {
            stuck.push(sidecar.client_asking("/sick").await);
        }
        for _ in 0..400 {
            assert_eq!(sidecar.get("/").await.status(), 200);
        }
        stuck.truncate(500);
        for mut client in stuck {
            assert_eq!(status(&mut client).await, 504);
        }
        eventually(async || sidecar.descriptors() < descriptors + 10).await;
        memory.push(sidecar.megabytes("VmRSS"));
    }
    assert!(memory[2] < memory[0] + 15, "{memory:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gigabyte_passes_each_way_in_flat_memory() {
    let download = async || {
        Body::from_stream(
            stream::repeat(Ok::<_, Infallible>(Bytes::from_static(&BLOCK)))
                .take(GIGABYTE / BLOCK.len()),
        )
    };
    let upload = async |body: Body| {
        body.into_data_stream()
            .fold(0, async |sum, data| sum + data.unwrap().len())
            .await
            .to_string()
    };
    let service = serve(Router::new().route("/", get(download).put(upload))).await;
    let config = format!(
        "fusebox.routes.a: {{upstream: 'http://{service}', retry: {{}}, cache: true, fallback.stale: 1h}}"
    );
    let folder = folder_with(&[("app.yml", &config)]);
    let sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    let before = sidecar.megabytes("VmRSS");

    let mut response = sidecar.get("/").await;
    let mut received = 0;
    while let Some(data) = soon(response.chunk()).await.unwrap() {
        received += data.len();
    }
    let mut client = TcpStream::connect(&sidecar.address).await.unwrap();
    let request = format!(
        "PUT / HTTP/1.1\r\nHost: shop\r\nConnection: close\r\nContent-Length: {GIGABYTE}\r\n\r\n"
    );
    client.write_all(request.as_bytes()).await.unwrap();
    for _ in 0..GIGABYTE / BLOCK.len() {
        soon(client.write_all(&BLOCK)).await.unwrap();
    }
    let mut said = String::new();
    soon(client.read_to_string(&mut said)).await.unwrap();
    assert!(
        received == GIGABYTE && said.ends_with(&GIGABYTE.to_string()),
        "{received}, {said}"
    );
    assert!(
        sidecar.megabytes("VmHWM") < before + 30,
        "{before} to {}",
        sidecar.megabytes("VmHWM")
    );
}

#[tokio::test]
async fn ten_thousand_idle_connections_fit_in_200_megabytes() {
    allow_many_files();
    let upstream = Upstream::responding(200).await;
    let folder = folder_with(&[]);
    let sidecar = Sidecar::start(folder.path(), &["--upstream", &upstream.url()]).await;
    let mut idle = Vec::new();
    for _ in 0..10_000 {
        assert_eq!(
            status(idle.push_mut(sidecar.client_asking("/").await)).await,
            200
        );
    }
    assert!(sidecar.descriptors() > 10_000);
    assert!(
        sidecar.megabytes("VmRSS") < 200,
        "{}",
        sidecar.megabytes("VmRSS")
    );
}

#[tokio::test]
async fn running_out_of_descriptors_is_a_503_that_no_breaker_counts_and_it_passes() {
    let upstream = Upstream::responding(200).await;
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "ulimit -n 64 && exec \"$@\"",
        "-",
        env!("CARGO_BIN_EXE_fusebox"),
        "run",
        "--upstream",
        &upstream.url().replace("127.0.0.1", "localhost"),
    ]);
    limited
        .args(ANY_PORTS)
        .env("FUSEBOX_WORKERS", "1")
        .kill_on_drop(true);
    let mut sidecar = Sidecar::spawn(limited).await;
    let mut clients = Vec::new();
    for _ in 0..100 {
        clients.push(TcpStream::connect(&sidecar.address).await.unwrap());
    }
    sidecar.logged("could not accept").await;
    // A descriptor may come free for a moment. A request that gets it is kept waiting.
    let gate = upstream.gate.write().await;
    let statuses = stream::iter(&mut clients[..20]).map(async |client| {
        client
            .write_all(b"GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
            .await
            .unwrap();
        status(client).await
    });
    assert_eq!(
        statuses
            .buffer_unordered(4)
            .take(17)
            .collect::<Vec<_>>()
            .await,
        [503; 17]
    );
    drop(gate);
    drop(clients);
    eventually(async || sidecar.get("/").await.status() == 200).await;
    assert_eq!(sidecar.breaker("upstream").await["failedCalls"], 0);
}

#[tokio::test]
async fn reloads_under_load_fail_no_request() {
    let upstreams = [
        Upstream::responding(200).await,
        Upstream::responding(200).await,
    ];
    let config = |round: usize| {
        let extra = [
            "retry: {}, cache: true",
            "circuitBreaker.keyBy: clientAddress",
            "fallback.stale: 1m",
        ][round % 3];
        format!(
            "fusebox.routes.r{}: {{upstream: '{}', {extra}}}\n",
            round / 4,
            upstreams[round % 2].url()
        )
    };
    let folder = folder_with(&[("app.yml", &config(0))]);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    for round in 1..=20 {
        let load: JoinSet<_> = (0..100).map(|_| sidecar.get("/")).collect();
        fs::write(folder.path().join("app.yml"), config(round)).unwrap();
        tokio::task::yield_now().await;
        sidecar.signal(Signal::HUP);
        assert!(
            load.join_all()
                .await
                .iter()
                .all(|response| response.status() == 200
                    && !response.headers().contains_key("fusebox-fallback"))
        );
        sidecar.logged("reloaded").await;
    }
    assert!(upstreams.iter().all(|upstream| upstream.requests() > 0));
}
