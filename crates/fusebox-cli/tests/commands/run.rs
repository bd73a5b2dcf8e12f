use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use serde_json::json;
use tokio::task::JoinSet;

use crate::support::{ANY_PORTS, Sidecar, Upstream, finish, folder_with, fusebox, soon};

const HOME_PAGE: &str = include_str!("../../demo/home-page.yml");

#[tokio::test]
async fn a_spring_block_opens_probes_and_closes_as_it_says() {
    let upstream = Upstream::responding(500).await;
    let config = HOME_PAGE.replace("http://127.0.0.1:8080", &upstream.url());
    let folder = folder_with(&[("app.yml", &config)]);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;

    for _ in 0..20 {
        let response = sidecar.get("/api/home").await;
        assert_eq!(response.headers()["fusebox-fallback"], "static");
        assert!(
            response
                .error_for_status()
                .unwrap()
                .text()
                .await
                .unwrap()
                .contains("Harbour of Glass")
        );
    }
    assert_eq!(upstream.requests(), 5);
    assert_eq!(
        sidecar.breaker("recommendation").await,
        json!({
            "state": "OPEN", "failureRate": "100.0%", "slowCallRate": "0.0%",
            "failureRateThreshold": "50.0%", "slowCallRateThreshold": "100.0%", "bufferedCalls": 5,
            "failedCalls": 5, "slowCalls": 0, "slowFailedCalls": 0, "notPermittedCalls": 15,
        })
    );

    for (status, verdict, requests) in [(500, "OPEN", 8), (200, "CLOSED", 11)] {
        sidecar.logged("OPEN -> HALF_OPEN").await;
        assert_eq!(
            sidecar.breaker("recommendation").await["failureRate"],
            "-1.0%"
        );
        upstream.status.store(status, SeqCst);
        let gate = upstream.gate.write().await;
        let mut clients: JoinSet<_> = (0..100).map(|_| sidecar.get("/api/home")).collect();
        for _ in 0..97 {
            assert!(
                clients
                    .join_next()
                    .await
                    .unwrap()
                    .unwrap()
                    .headers()
                    .contains_key("fusebox-fallback")
            );
        }
        drop(gate);
        clients.join_all().await;
        sidecar.logged(&format!("HALF_OPEN -> {verdict}")).await;
        assert_eq!(upstream.requests(), requests);
    }
    assert_eq!(sidecar.get("/api/home").await.text().await.unwrap(), "real");
}

#[tokio::test]
async fn one_upstream_needs_no_file() {
    let upstream = Upstream::responding(500).await;
    let folder = folder_with(&[]);
    let sidecar = Sidecar::start(folder.path(), &["--upstream", &upstream.url()]).await;
    for _ in 0..10 {
        assert_eq!(sidecar.get("/any/path").await.status(), 500);
    }
    let refused = sidecar.get("/any/path").await;
    assert_eq!(refused.status(), 503);
    assert!(
        (1..=10).contains(
            &refused.headers()["retry-after"]
                .to_str()
                .unwrap()
                .parse()
                .unwrap()
        )
    );
}

#[tokio::test]
async fn sigterm_lets_a_request_in_flight_finish() {
    let upstream = Upstream::responding(200).await;
    let folder = folder_with(&[]);
    let mut sidecar = Sidecar::start(folder.path(), &["--upstream", &upstream.url()]).await;
    let gate = upstream.gate.write().await;
    let in_flight = tokio::spawn(sidecar.get("/"));
    upstream.has_had(1).await;
    sidecar.signal(Signal::TERM);
    sidecar.logged("stopping").await;
    drop(gate);
    assert_eq!(in_flight.await.unwrap().text().await.unwrap(), "real");
    assert!(soon(sidecar.child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_port_that_another_fusebox_has_is_refused() {
    let upstream = Upstream::responding(200).await.url();
    let folder = folder_with(&[]);
    let first = Sidecar::start(folder.path(), &["--upstream", &upstream]).await;
    for (taken, address, free) in [
        ("--listen", &first.address, "--admin"),
        ("--admin", &first.admin, "--listen"),
    ] {
        let args = [
            "run",
            "--upstream",
            &upstream,
            taken,
            address,
            free,
            "127.0.0.1:0",
        ];
        let second = finish(fusebox(folder.path(), &args)).await;
        assert_eq!(second.code, 1);
        assert!(
            second
                .stderr
                .contains(&format!("cannot listen on {address}")),
            "{}",
            second.stderr
        );
        assert!(second.stderr.contains(taken));
    }
}

#[tokio::test]
async fn bad_configuration_is_explained_and_exits_1() {
    let route = "fusebox.routes.a:\n  upstream: http://127.0.0.1:1\n";
    let folder = folder_with(&[
        ("broken.yml", "fusebox:\n  routes: [\n"),
        (
            "conf/no-fallback.yml",
            &format!("{route}  fallback: {{file: gone.json}}"),
        ),
        ("empty.yml", ""),
    ]);
    for (file, expected) in [
        (
            "absent.yml",
            "absent.yml: error: cannot read this file: No such file",
        ),
        ("broken.yml", "broken.yml:2: error: invalid YAML"),
        (
            "conf/no-fallback.yml",
            "no-fallback.yml:3: error: cannot read the fallback file conf/gone.json",
        ),
        ("empty.yml", "there is nothing to run"),
    ] {
        let run = finish(fusebox(
            folder.path(),
            &[&["run", file][..], &ANY_PORTS].concat(),
        ))
        .await;
        assert_eq!((run.code, &*run.stdout), (1, ""));
        assert!(run.stderr.contains(expected), "{}", run.stderr);
    }
}

#[tokio::test]
async fn wrong_usage_exits_2() {
    let folder = folder_with(&[]);
    for args in [
        &[][..],
        &["run"],
        &["run", "app.yml", "--upstream", "http://127.0.0.1:1"],
    ] {
        assert_eq!(
            finish(fusebox(folder.path(), args)).await.code,
            2,
            "{args:?}"
        );
    }
}
