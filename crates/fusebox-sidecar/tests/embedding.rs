//! The sidecar, run inside another program.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use fusebox::{Breaker, Registry};
use fusebox_config::{Config, Loader};
use fusebox_sidecar::{Error, Reloader, Sidecar};
use tokio::net::TcpListener;
use tokio::sync::Barrier;
use tokio::time::{sleep, timeout};

const TIMEOUT: Duration = Duration::from_secs(30);

async fn upstream(app: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

async fn upstream_saying(body: &'static str) -> SocketAddr {
    upstream(Router::new().route("/", get(body))).await
}

fn loader() -> Loader {
    Loader::new()
        .environment::<&str, &str>([])
        .set("test", "fusebox.listen", "127.0.0.1:0")
        .set("test", "fusebox.admin.listen", "127.0.0.1:0")
}

fn yaml(upstream: SocketAddr) -> String {
    format!("fusebox.routes.api.upstream: http://{upstream}\n")
}

fn config(upstream: SocketAddr) -> Config {
    loader().text("test.yml", yaml(upstream)).load().unwrap()
}

async fn body_of(address: SocketAddr, path: &str) -> String {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client.get(format!("http://{address}{path}"));
    request.send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn it_serves_is_reconfigured_and_shuts_down() {
    let registry = Registry::new();
    let sidecar = Sidecar::start(&config(upstream_saying("old").await), &registry)
        .await
        .unwrap()
        .map_admin(|admin| admin.routes(Router::new().route("/mine", get("mine"))));
    let address = sidecar.address();
    let admin_address = sidecar.admin_address();
    let handle = sidecar.handle();
    let served = tokio::spawn(sidecar.serve());
    assert_eq!(body_of(address, "/").await, "old");
    assert_eq!(body_of(admin_address, "/mine").await, "mine");

    let rejected = handle.reconfigure(&loader().load().unwrap());
    assert!(matches!(rejected, Err(Error::NothingToRun)));
    assert_eq!(body_of(address, "/").await, "old");

    let new = config(upstream_saying("new").await);
    handle.reconfigure(&new).unwrap();
    assert_eq!(body_of(address, "/").await, "new");

    handle.shut_down();
    served.await.unwrap().unwrap();
    let breaker: Breaker = registry.get("api").unwrap();
    assert_eq!(breaker.metrics().totals.successes, 3);
}

#[tokio::test]
async fn a_shutdown_waits_for_a_request_and_an_abort_does_not() {
    let arrived = Arc::new(Barrier::new(2));
    let hang = {
        let arrived = arrived.clone();
        async move || {
            arrived.wait().await;
            pending::<()>().await;
        }
    };
    let config = config(upstream(Router::new().route("/", get(hang))).await);
    let sidecar = Sidecar::start(&config, &Registry::new()).await.unwrap();
    let admin_address = sidecar.admin_address();
    let handle = sidecar.handle();
    tokio::spawn(body_of(sidecar.address(), "/"));
    let served = tokio::spawn(sidecar.serve());
    arrived.wait().await;

    handle.shut_down();
    let not_ready = async {
        let path = "/actuator/health/readiness";
        while body_of(admin_address, path).await.contains("\"UP\"") {}
    };
    timeout(TIMEOUT, not_ready).await.unwrap();
    assert!(!served.is_finished());

    handle.abort();
    let served = timeout(TIMEOUT / 3, served).await.unwrap();
    served.unwrap().unwrap();
}

#[tokio::test]
async fn a_port_in_use_is_an_error_that_names_its_key() {
    let taken = upstream_saying("").await;
    let config = loader()
        .text("test.yml", yaml(taken))
        .set("test", "fusebox.admin.listen", taken.to_string())
        .load()
        .unwrap();
    let error = Sidecar::start(&config, &Registry::new()).await.unwrap_err();
    assert!(matches!(error, Error::Listen { key, .. } if key == "fusebox.admin.listen"));
}

#[tokio::test]
async fn a_reloader_applies_an_edit() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fusebox.yml");
    std::fs::write(&file, yaml(upstream_saying("old").await)).unwrap();
    let (config, reloader) = Reloader::load(loader(), [&file]).unwrap();
    let sidecar = Sidecar::start(&config, &Registry::new()).await.unwrap();
    let address = sidecar.address();
    tokio::spawn(reloader.run(sidecar.handle(), pending));
    tokio::spawn(sidecar.serve());
    assert_eq!(body_of(address, "/").await, "old");

    let edited = yaml(upstream_saying("new").await) + "# edited\n";
    std::fs::write(&file, edited).unwrap();
    let applied = async {
        while body_of(address, "/").await != "new" {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(TIMEOUT, applied).await.unwrap();
}
