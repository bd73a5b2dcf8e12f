//! The admin port, and the commands that talk to it.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Finished, Sidecar, Upstream, finish, folder_with, fusebox, soon};

const CONFIG: &str = r#"
resilience4j.circuitbreaker.instances: {"a\ec\nb/c": {}}
fusebox.routes.shop: {upstream: "http://127.0.0.1:1"}
fusebox.consumers.orders:
  source: {type: nats, url: "nats://127.0.0.1:1", stream: S, consumer: c}
  deliverTo: http://127.0.0.1:1
  deadLetter: dead
"#;
const ODD: &str = "a\x1bc\nb/c";

async fn ask(sidecar: &Sidecar, token: Option<&str>, args: &[&str]) -> Finished {
    let mut command = fusebox(".".as_ref(), &[args, &["--admin", &sidecar.admin]].concat());
    command.envs(token.map(|token| ("FUSEBOX_ADMIN_TOKEN", token)));
    finish(command).await
}

#[tokio::test]
async fn status_puts_open_breakers_first_and_breaker_steers_them() {
    let folder = folder_with(&[("app.yml", CONFIG)]);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml", "--log-format", "json"]).await;
    for _ in 0..11 {
        sidecar.get("/").await;
    }
    let table = ask(&sidecar, None, &["status"]).await.stdout;
    let lines: Vec<_> = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert!(
        lines[1].starts_with("shop OPEN in ")
            && lines[1].contains("s 100%/50% 0 10 1 failure rate 100%"),
        "{table}"
    );
    assert!(lines[2].starts_with(r"a\u{1b}c\nb/c CLOSED"), "{table}");
    assert!(lines[6].starts_with("orders 0 0 0 0"), "{table}");

    for (order, state) in [
        ("open", "FORCED_OPEN"),
        ("close", "CLOSED"),
        ("disable", "DISABLED"),
        ("reset", "CLOSED"),
    ] {
        let said = ask(&sidecar, None, &["breaker", ODD, order]).await.stdout;
        assert_eq!(said, format!("a\\u{{1b}}c\\nb/c is now {state}\n"));
        let line: Value = serde_json::from_str(&sidecar.logged("set by hand").await).unwrap();
        assert_eq!(
            (line["breaker"].as_str(), line["state"].as_str()),
            (Some(ODD), Some(state))
        );
    }
    let unknown = ask(&sidecar, None, &["breaker", "typo", "open"]).await;
    assert_eq!(
        (unknown.code, &*unknown.stderr),
        (1, "error: no breaker is named \"typo\"\n")
    );
}

#[tokio::test]
async fn a_name_cannot_forge_a_line_of_the_text_log() {
    let folder = folder_with(&[("app.yml", CONFIG)]);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    ask(&sidecar, None, &["breaker", ODD, "open"]).await;
    assert!(
        sidecar
            .logged("set by hand")
            .await
            .contains(r#"breaker="a\u{1b}c\nb/c""#)
    );
}

#[tokio::test]
async fn watch_outlasts_the_sidecar() {
    let folder = folder_with(&[("app.yml", CONFIG)]);
    let sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    let mut watch = fusebox(
        folder.path(),
        &["status", "--watch", "--json", "--admin", &sidecar.admin],
    );
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next = async || {
        serde_json::from_str::<Value>(&soon(lines.next_line()).await.unwrap().unwrap()).unwrap()
    };
    assert_eq!(next().await["breakers"][2]["name"], "shop");
    drop(sidecar);
    while !next().await["error"]
        .as_str()
        .is_some_and(|line| line.contains("cannot reach"))
    {}
}

#[tokio::test]
async fn off_loopback_it_does_not_start_without_a_token() {
    let folder = folder_with(&[("app.yml", CONFIG)]);
    let run = finish(fusebox(
        folder.path(),
        &["run", "app.yml", "--admin", "0.0.0.0:0"],
    ))
    .await;
    assert!(
        run.code == 1 && run.stderr.contains("FUSEBOX_ADMIN_TOKEN"),
        "{}",
        run.stderr
    );

    let variables = [("FUSEBOX_ADMIN_TOKEN", "s3cret\n")];
    let sidecar = Sidecar::start_with(folder.path(), &["app.yml"], &variables).await;
    for wrong in [None, Some("guess")] {
        assert!(
            ask(&sidecar, wrong, &["status"])
                .await
                .stderr
                .contains("set FUSEBOX_ADMIN_TOKEN")
        );
    }
    assert_eq!(
        ask(&sidecar, Some("s3cret"), &["breaker", "shop", "open"])
            .await
            .code,
        0
    );
}

#[tokio::test]
async fn readiness_fails_while_it_drains() {
    let upstream = Upstream::responding(200).await;
    let folder = folder_with(&[]);
    let mut sidecar = Sidecar::start(folder.path(), &["--upstream", &upstream.url()]).await;
    assert_eq!(
        sidecar
            .admin_get("/actuator/health/readiness")
            .await
            .status(),
        200
    );
    let _gate = upstream.gate.write().await;
    let _in_flight = tokio::spawn(sidecar.get("/"));
    upstream.has_had(1).await;
    sidecar.signal(Signal::TERM);
    sidecar.logged("stopping").await;
    assert_eq!(
        sidecar
            .admin_get("/actuator/health/readiness")
            .await
            .status(),
        503
    );
    assert_eq!(
        sidecar
            .admin_get("/actuator/health/liveness")
            .await
            .status(),
        200
    );
}
