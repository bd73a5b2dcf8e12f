//! An upstream whose name moves to another address.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use bytes::Bytes;
use fusebox_upstream::Client;
use http::Request;
use http::uri::Authority;
use http_body_util::{BodyExt, Empty};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::time;

async fn server(name: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(name)).into_future());
    address
}

async fn responding_server(client: &Client<Empty<Bytes>>) -> Bytes {
    let request = Request::get("/")
        .header("host", "shop")
        .body(Empty::new())
        .unwrap();
    client
        .send(request)
        .await
        .unwrap()
        .collect()
        .await
        .unwrap()
        .to_bytes()
}

async fn advance_seconds(seconds: u64) {
    time::pause();
    time::advance(Duration::from_secs(seconds)).await;
    time::resume();
}

#[tokio::test]
async fn busy_connections_follow_the_name_and_outlast_a_failed_lookup() {
    let old = server("old").await;
    let new = server("new").await;
    let closed = TcpListener::bind("127.0.0.1:0")
        .await
        .unwrap()
        .local_addr()
        .unwrap();
    let records = Arc::new(Mutex::new(Some(vec![closed, old])));
    let current_records = records.clone();
    let (asked, mut lookups) = tokio::sync::mpsc::unbounded_channel();
    let resolver = Arc::new(move |_: &str, _| {
        let found = current_records
            .lock()
            .clone()
            .ok_or(io::ErrorKind::TimedOut.into());
        _ = asked.send(());
        found
    });
    let client = Client::with_resolver(Authority::from_static("shop"), resolver);
    assert_eq!(responding_server(&client).await, "old");
    lookups.recv().await;

    *records.lock() = None;
    advance_seconds(16).await;
    lookups.recv().await;
    assert_eq!(responding_server(&client).await, "old");

    *records.lock() = Some(vec![new]);
    for _ in 0..100 {
        advance_seconds(1).await;
        if responding_server(&client).await == "new" {
            return;
        }
    }
    panic!("the client stayed with the old address");
}
