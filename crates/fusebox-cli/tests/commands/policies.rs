//! A file's keys for routes, each seen to take effect.

use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use http::HeaderMap;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Sidecar, Upstream, client, folder_with, serve, soon};

#[tokio::test]
async fn a_stale_response_outlasts_a_reload_but_not_a_change_of_credentials() {
    let upstream = Upstream::responding(200).await;
    let config = |key, more| {
        format!(
            "fusebox.routes.a: {{upstream: '{}', requestHeaders.X-Key: {key}, fallback.stale: 1h{more}}}\n",
            upstream.url()
        )
    };
    let folder = folder_with(&[("app.yml", &config("one", ""))]);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    sidecar.get("/").await.text().await.unwrap();
    upstream.status.store(500, SeqCst);
    for (new, status) in [
        (config("one", ", deadline: 5s"), 200),
        (config("two", ", deadline: 9s"), 500),
    ] {
        std::fs::write(folder.path().join("app.yml"), new).unwrap();
        sidecar.logged("reloaded").await;
        assert_eq!(sidecar.get("/").await.status(), status);
    }
}

#[tokio::test]
async fn retries_have_a_budget_by_default() {
    let upstream = Upstream::responding(500).await;
    let config = format!(
        "fusebox.routes.a: {{upstream: '{}', retry.waitDuration: 0, circuitBreaker.initialState: METRICS_ONLY}}",
        upstream.url()
    );
    let folder = folder_with(&[("app.yml", &config)]);
    let sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    let started = std::time::Instant::now();
    for _ in 0..500 {
        sidecar.get("/").await;
    }
    let floor = 10 * (2 + started.elapsed().as_secs() as usize);
    assert!(
        (550..=600 + floor).contains(&upstream.requests()),
        "{}",
        upstream.requests()
    );
}

#[tokio::test]
async fn keys_lists_hosts_and_the_cache_come_from_the_file() {
    let cached = serve(Router::new().fallback(async |headers: HeaderMap| {
        (
            [("cache-control", "max-age=60")],
            headers["x-key"].to_str().unwrap().to_owned(),
        )
    }))
    .await;
    let bad = Upstream::responding(500).await;
    let good = Upstream::responding(200).await;
    let config = format!(
        "fusebox.routes:
  cached: {{host: cached.example, upstream: 'http://{cached}', cache: true, requestHeaders.X-Key: s3cret}}
  pair: {{path: /pair, upstream: ['{}', '{good}'], retry.waitDuration: 0}}
  each: {{path: /each, upstream: '{good}', rateLimiter: {{keyBy: 'header:X-Tenant', limitForPeriod: 1, limitRefreshPeriod: 1h}}}}
",
        bad.url(),
        good = good.url()
    );
    let folder = folder_with(&[("app.yml", &config)]);
    let sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    let get = async |path, (name, value)| {
        client()
            .get(format!("http://{}{path}", sidecar.address))
            .header(name, value)
            .send()
            .await
            .unwrap()
    };

    assert_eq!(
        get("/", ("host", "cached.example"))
            .await
            .text()
            .await
            .unwrap(),
        "s3cret"
    );
    assert!(
        get("/", ("host", "cached.example"))
            .await
            .headers()
            .contains_key("age")
    );
    assert_eq!(sidecar.get("/").await.status(), 404);
    for _ in 0..40 {
        assert_eq!(sidecar.get("/pair").await.status(), 200);
    }
    assert_eq!(
        sidecar.breaker(&format!("pair/{}", bad.address)).await["state"],
        "OPEN"
    );
    for (tenant, status) in [("a", 200), ("a", 429), ("b", 200)] {
        assert_eq!(get("/each", ("x-tenant", tenant)).await.status(), status);
    }
}

#[tokio::test]
async fn the_access_log_has_a_line_for_each_request_and_no_query() {
    let config = "fusebox: {accessLog: true, log.format: json, routes.a: {upstream: 'http://127.0.0.1:1', fallback.body: popular}}";
    let folder = folder_with(&[("app.yml", config)]);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    sidecar.get("/home?token=s3cret").await;
    let line = sidecar.logged("\"request\"").await;
    let entry: Value = serde_json::from_str(&line).unwrap();
    let shown = ["route", "method", "path", "status", "fallback", "bytes"]
        .map(|key| entry[key].to_string())
        .join(" ");
    assert_eq!(shown, r#""a" "GET" "/home" 200 "static" 7"#);
    assert!(!line.contains("s3cret"));
}

#[tokio::test]
async fn sigterm_keeps_serving_for_the_delay_and_then_drains_up_to_the_deadline() {
    let upstream = Upstream::responding(200).await;
    let config = format!(
        "fusebox: {{shutdownDelay: 3s, shutdownTimeout: 200ms, routes.a.upstream: '{}'}}",
        upstream.url()
    );
    let folder = folder_with(&[("app.yml", &config)]);
    let mut sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    sidecar.signal(Signal::TERM);
    sidecar.logged("stopping").await;
    assert_eq!(
        sidecar
            .admin_get("/actuator/health/readiness")
            .await
            .status(),
        503
    );
    assert_eq!(sidecar.get("/").await.status(), 200);

    let _hanging = upstream.gate.write().await;
    let cut_off = client().get(format!("http://{}/", sidecar.address)).send();
    assert!(soon(cut_off).await.is_err());
    sidecar.logged("cutting them off").await;
    assert!(soon(sidecar.child.wait()).await.unwrap().success());
}
