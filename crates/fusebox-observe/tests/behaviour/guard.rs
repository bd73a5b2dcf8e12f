use std::net::SocketAddr;

use axum::Extension;
use axum::extract::ConnectInfo;
use fusebox::breaker::State;
use reqwest::{Method, RequestBuilder};
use tokio::net::TcpListener;

use crate::support::{App, breaker};

const OPEN_TO_ALL: [&str; 4] = [
    "/metrics",
    "/actuator/prometheus",
    "/actuator/health/liveness",
    "/actuator/health/readiness",
];
const GUARDED: [&str; 7] = [
    "/",
    "/fusebox",
    "/fusebox/status",
    "/actuator/health",
    "/actuator/circuitbreakers",
    "/actuator/circuitbreakerevents",
    "/actuator/streamcircuitbreakerevents",
];

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_token_guards_all_but_the_probes_and_the_metrics() {
    let app = App::with(|admin| admin.token("s3:cret\n").dashboard_at_root().router()).await;
    let get = |path| {
        app.request(Method::GET, path)
            .header("host", "fusebox.shop.example")
    };
    for path in OPEN_TO_ALL {
        assert_eq!(status(get(path)).await, 200, "{path}");
    }
    for path in GUARDED {
        assert_eq!(status(get(path)).await, 401, "{path}");
        assert_eq!(status(get(path).bearer_auth("s3")).await, 401, "{path}");
        assert_eq!(
            status(get(path).bearer_auth("s3:cret")).await,
            200,
            "{path}"
        );
        assert_eq!(
            status(get(path).basic_auth("anyone", Some("s3:cret"))).await,
            200,
            "{path}"
        );
    }
    let guarded = app.add(breaker("a"));
    assert_eq!(status(app.steer("a", "DISABLE")).await, 401);
    assert_eq!(guarded.state(), State::Closed);
}

#[tokio::test]
async fn with_no_token_a_rebound_name_gets_only_the_probes_and_the_metrics() {
    let app = App::with(|admin| admin.dashboard_at_root().router()).await;
    let under = |host, path| status(app.request(Method::GET, path).header("host", host));
    for path in OPEN_TO_ALL {
        assert_eq!(under("rebound.example:8099", path).await, 200, "{path}");
    }
    for path in GUARDED {
        for (host, expected) in [
            ("rebound.example:8099", 403),
            ("localhost.rebound.example", 403),
            ("localhost:1", 200),
            ("[::1]:1", 200),
        ] {
            assert_eq!(under(host, path).await, expected, "{host}{path}");
        }
    }
}

#[tokio::test]
async fn a_page_of_another_site_cannot_steer_or_read_even_with_the_browsers_login() {
    let app = App::with(|admin| admin.token("t").router()).await;
    let guarded = app.add(breaker("a"));
    let steer = || app.steer("a", "DISABLE").basic_auth("", Some("t"));
    let read = || {
        app.request(Method::GET, "/fusebox")
            .basic_auth("", Some("t"))
    };
    for (header, value) in [
        ("origin", "http://other.example"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
    ] {
        assert_eq!(status(steer().header(header, value)).await, 403, "{value}");
        assert_eq!(status(read().header(header, value)).await, 403, "{value}");
    }
    let form = app
        .request(Method::POST, "/actuator/circuitbreakers/a")
        .bearer_auth("t")
        .header("content-type", "text/plain");
    assert_eq!(status(form.body(r#"{"updateState":"DISABLE"}"#)).await, 415);
    assert_eq!(guarded.state(), State::Closed);

    let link = read()
        .header("sec-fetch-site", "cross-site")
        .header("sec-fetch-dest", "document")
        .send()
        .await
        .unwrap();
    assert_eq!(link.status(), 200);
    assert!(
        link.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .contains("frame-ancestors 'none'")
    );
    assert_eq!(status(steer().header("origin", &app.url)).await, 200);
}

#[tokio::test]
async fn with_no_token_only_a_client_known_to_be_on_loopback_steers() {
    let remote = ConnectInfo(SocketAddr::from(([192, 0, 2, 1], 1)));
    let afar = App::with(|admin| admin.router().layer(Extension(remote))).await;
    assert_eq!(afar.get("/fusebox/status").await.status(), 403);

    let mut app = App::new().await;
    app.add(breaker("a"));
    assert_eq!(
        status(
            app.steer("a", "DISABLE")
                .header("x-forwarded-for", "192.0.2.1")
        )
        .await,
        403
    );

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    app.url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, fusebox_observe::router(&app.registry)).into_future());
    assert_eq!(app.get("/actuator/circuitbreakers").await.status(), 200);
    let refused = app.steer("a", "DISABLE").send().await.unwrap();
    assert!(
        refused
            .text()
            .await
            .unwrap()
            .contains("into_make_service_with_connect_info")
    );
}
