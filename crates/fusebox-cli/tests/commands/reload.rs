use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::support::{Sidecar, Upstream, folder_with};

const RELOADED: &str = "the configuration was reloaded";

fn config(upstream: &Upstream, threshold: u32) -> String {
    format!(
        "fusebox.routes.a.upstream: {}\nresilience4j.circuitbreaker.instances.a:\n  minimumNumberOfCalls: 3\n  failureRateThreshold: {threshold}\n",
        upstream.url()
    )
}

async fn start(status: u16) -> (Sidecar, Arc<Upstream>, TempDir) {
    let upstream = Upstream::responding(status).await;
    let folder = folder_with(&[("v1/app.yml", &config(&upstream, 50))]);
    // As Kubernetes mounts a ConfigMap.
    symlink("v1", folder.path().join("..data")).unwrap();
    symlink("..data/app.yml", folder.path().join("app.yml")).unwrap();
    (
        Sidecar::start(folder.path(), &["app.yml"]).await,
        upstream,
        folder,
    )
}

async fn threshold(sidecar: &Sidecar) -> String {
    sidecar.breaker("a").await["failureRateThreshold"]
        .as_str()
        .unwrap()
        .into()
}

#[tokio::test]
async fn a_change_applies_however_the_file_is_replaced_and_an_open_breaker_stays_open() {
    let (mut sidecar, upstream, folder) = start(500).await;
    let path = |name| folder.path().join(name);
    for _ in 0..3 {
        sidecar.get("/").await;
    }
    for (way, expected) in [("write", 41), ("rename", 42), ("swap", 43)] {
        let text = config(&upstream, expected);
        match way {
            "write" => fs::write(path("app.yml"), text),
            "rename" => fs::write(path("v1/new"), text)
                .and_then(|()| fs::rename(path("v1/new"), path("v1/app.yml"))),
            _ => fs::create_dir(path("v2"))
                .and_then(|()| fs::write(path("v2/app.yml"), text))
                .and_then(|()| symlink("v2", path("..new")))
                .and_then(|()| fs::rename(path("..new"), path("..data"))),
        }
        .unwrap();
        sidecar.logged(RELOADED).await;
        assert_eq!(threshold(&sidecar).await, format!("{expected}.0%"));
    }
    assert_eq!(
        (
            sidecar.get("/").await.status().as_u16(),
            upstream.requests()
        ),
        (503, 3)
    );
}

#[tokio::test]
async fn a_request_in_flight_finishes_although_its_route_is_gone_and_the_window_stays() {
    let (mut sidecar, upstream, folder) = start(200).await;
    sidecar.get("/").await.text().await.unwrap();
    let gate = upstream.gate.write().await;
    let in_flight = tokio::spawn(sidecar.get("/"));
    upstream.has_had(2).await;
    let moved = config(&upstream, 50) + "fusebox: {routes.a.path: /moved, workers: 7}\n";
    fs::write(folder.path().join("app.yml"), moved).unwrap();
    sidecar.signal(Signal::HUP);
    sidecar.logged("needs a restart").await;
    drop(gate);

    assert_eq!(in_flight.await.unwrap().text().await.unwrap(), "real");
    assert_eq!(sidecar.get("/").await.status(), 404);
    assert_eq!(sidecar.breaker("a").await["bufferedCalls"], 2);
}

#[tokio::test]
async fn a_bad_file_keeps_the_old_settings_and_says_why() {
    let (mut sidecar, upstream, folder) = start(200).await;
    let path = folder.path().join("v1/app.yml");
    let good = config(&upstream, 35);
    for (text, why) in [
        (Some(config(&upstream, 500)), "app.yml:4: error"),
        (Some(good[..good.len() - 2].into()), "looks half-written"),
        (Some(String::new()), "is now empty"),
        (Some("other: 1\n".into()), "nothing to run"),
        (None, "cannot read this file"),
    ] {
        text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text))
            .unwrap();
        sidecar.logged(why).await;
        assert_eq!(
            (
                threshold(&sidecar).await.as_str(),
                sidecar.get("/").await.status().as_u16()
            ),
            ("50.0%", 200)
        );
    }
    fs::write(&path, good).unwrap();
    sidecar.logged(RELOADED).await;
    assert_eq!(threshold(&sidecar).await, "35.0%");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_is_not_read_while_its_writer_has_it_open() {
    let (mut sidecar, upstream, folder) = start(200).await;
    let text = config(&upstream, 35);
    let (first_line, rest) = text.split_at(text.find('\n').unwrap() + 1);
    let mut file = File::create(folder.path().join("app.yml")).unwrap();
    file.write_all(first_line.as_bytes()).unwrap();
    assert!(
        timeout(Duration::from_secs(2), sidecar.logged(RELOADED))
            .await
            .is_err()
    );
    file.write_all(rest.as_bytes()).unwrap();
    drop(file);
    sidecar.logged(RELOADED).await;
    assert_eq!(threshold(&sidecar).await, "35.0%");
}

#[tokio::test]
async fn a_fallback_file_is_followed_too() {
    let upstream = Upstream::responding(500).await;
    let text = config(&upstream, 50) + "fusebox.routes.a.fallback.file: popular.txt\n";
    let folder = folder_with(&[("app.yml", &text), ("popular.txt", "old")]);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    fs::write(folder.path().join("popular.txt"), "newer").unwrap();
    sidecar.logged(RELOADED).await;
    assert_eq!(sidecar.get("/").await.text().await.unwrap(), "newer");
}
