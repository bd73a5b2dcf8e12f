//! The example, as a process, through an outage of its dependency.

use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use axum::Router;
use axum::http::StatusCode;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::Command;

#[tokio::test]
async fn the_service_keeps_responding_and_stops_calling() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let works_once = async || {
        if CALLS.fetch_add(1, SeqCst) == 0 {
            Ok("real")
        } else {
            Err(StatusCode::BAD_GATEWAY)
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    // `cargo test` builds it, beside the folder that this test is in.
    let example = std::env::current_exe()
        .unwrap()
        .with_file_name("../examples/service");
    let mut service = Command::new(example)
        .env(
            "PRICES_URL",
            format!("http://{}", listener.local_addr().unwrap()),
        )
        .envs([("LISTEN", "127.0.0.1:0"), ("NO_PROXY", "*")])
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(works_once)).into_future());
    let url = BufReader::new(service.stdout.take().unwrap())
        .lines()
        .next_line()
        .await
        .unwrap()
        .unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = async |path| {
        client
            .get(format!("{url}{path}"))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };

    assert_eq!(get("/prices").await, "real");
    for _ in 0..10 {
        assert_eq!(get("/prices").await, "{}");
    }
    assert_eq!(CALLS.load(SeqCst), 4);
    assert!(
        get("/actuator/circuitbreakers")
            .await
            .contains(r#""state":"OPEN""#)
    );
    assert!(get("/fusebox/").await.contains("<title>"));
}
