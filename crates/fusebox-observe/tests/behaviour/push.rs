use std::fs;
use std::future::pending;
use std::io::Read;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::http::request::Parts;
use flate2::read::GzDecoder;
use fusebox_observe::push::Sink;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::support::{App, ODD, breaker, client, eventually, fail, serve, soon};

const OFTEN: Duration = Duration::from_millis(10);

/// A push that waits for its response.
struct Push {
    request: Parts,
    body: String,
    respond: oneshot::Sender<StatusCode>,
}

async fn receiver() -> (String, mpsc::UnboundedReceiver<Push>) {
    let (pushes, received) = mpsc::unbounded_channel();
    let take = async move |request: Parts, zipped: Bytes| {
        let (respond, status) = oneshot::channel();
        let mut body = String::new();
        GzDecoder::new(&*zipped).read_to_string(&mut body).unwrap();
        _ = pushes.send(Push {
            request,
            body,
            respond,
        });
        status.await.unwrap_or(StatusCode::NO_CONTENT)
    };
    (serve(Router::new().fallback(take)).await, received)
}

struct Stopping(Child);

impl Drop for Stopping {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[tokio::test]
async fn a_real_influxdb_gives_the_points_back() {
    let folder = tempfile::tempdir().unwrap();
    let [http, rpc] = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap());
    let config = format!(
        "reporting-enabled = false\nbind-address = '{rpc}'\n[http]\nbind-address = '{http}'\n\
         [meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'\n"
    );
    fs::write(folder.path().join("i.conf"), config).unwrap();
    let mut influxd = Command::new("influxd");
    influxd
        .args(["run", "-config", "i.conf"])
        .current_dir(&folder)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let _influxd = Stopping(influxd.spawn().expect("run `apt-get install influxdb`"));
    let query = async |query: &str| {
        let request = client()
            .post(format!("http://{http}/query"))
            .query(&[("db", "my shop"), ("q", query)]);
        Some(request.send().await.ok()?.json::<Value>().await.ok()?["results"][0]["series"][0]["values"][0].clone())
    };
    eventually(async || query("CREATE DATABASE \"my shop\"").await).await;

    let app = App::new().await;
    fail(&app.add(breaker(ODD)), 6);
    let sink = Sink::influxdb_v1(&format!("http://{http}"), "my shop", None).unwrap();
    soon(sink.run(app.registry.clone(), async {})).await;

    let refused =
        query("SELECT \"name\", value FROM resilience4j_circuitbreaker_not_permitted_calls_total")
            .await
            .unwrap();
    assert_eq!(
        (&refused[1], &refused[2]),
        (&json!(ODD.replace(['\n', '\\'], "\u{fffd}")), &json!(2))
    );
    let failed = query("SELECT count, \"le_0.001\" FROM resilience4j_circuitbreaker_calls_seconds WHERE kind = 'failed' AND host != ''").await.unwrap();
    assert_eq!((&failed[1], &failed[2]), (&json!(4), &json!(4)));
}

#[tokio::test]
async fn influxdb_gets_its_credentials_in_a_header() {
    let app = App::new().await;
    let (url, mut pushes) = receiver().await;
    app.add(breaker("a"));
    for (sink, target, authorization) in [
        (
            Sink::influxdb_v1(&url, "d", Some(("u", "p"))),
            "/write?db=d&precision=ms",
            "Basic dTpw",
        ),
        (
            Sink::influxdb_v2(&format!("{url}/in/"), "a&b", "c", "t"),
            "/in/api/v2/write?org=a%26b&bucket=c&precision=ms",
            "Token t",
        ),
    ] {
        tokio::spawn(sink.unwrap().run(app.registry.clone(), async {}));
        let push = soon(pushes.recv()).await.unwrap();
        assert_eq!(
            (
                &*push.request.uri.to_string(),
                push.request.headers["authorization"].to_str().unwrap()
            ),
            (target, authorization)
        );
        let lines: Vec<_> = influxdb_line_protocol::parse_lines(&push.body)
            .map(Result::unwrap)
            .collect();
        assert_eq!(
            lines[0].series.measurement,
            "resilience4j_circuitbreaker_state"
        );
    }
}

fn failed_calls(push: &Push) -> Option<u64> {
    let envelopes: Vec<Value> = serde_json::from_str(&push.body).unwrap();
    let mut data = envelopes
        .iter()
        .map(|envelope| &envelope["data"]["baseData"]);
    let calls = data.find(|data| data["metrics"][0]["kind"] == "Aggregation")?;
    assert_eq!(calls["properties"], json!({"name": ODD, "kind": "failed"}));
    calls["metrics"][0]["count"].as_u64()
}

#[tokio::test]
async fn application_insights_gets_each_call_once_though_a_push_fails() {
    let app = App::new().await;
    let (url, mut pushes) = receiver().await;
    let odd = app.add(breaker(ODD));
    fail(&odd, 1);
    let sink =
        Sink::application_insights(&format!(" instrumentationkey=k; IngestionEndpoint={url}/;"))
            .unwrap();
    tokio::spawn(sink.every(OFTEN).run(app.registry.clone(), pending()));

    for (expected, more_calls, status) in [
        (Some(1), 2, 503),
        (Some(3), 0, 200),
        (None, 1, 200),
        (Some(1), 0, 200),
    ] {
        let push = soon(pushes.recv()).await.unwrap();
        assert_eq!(
            (push.request.uri.path(), failed_calls(&push)),
            ("/v2/track", expected)
        );
        let first = serde_json::from_str::<Value>(&push.body).unwrap()[0].take();
        assert_eq!(
            (&first["iKey"], &first["data"]["baseType"]),
            (&json!("k"), &json!("MetricData"))
        );
        let shown =
            app.json("/actuator/health/sinks").await["details"]["applicationInsights"]["status"]
                .take();
        assert_eq!(
            shown,
            if expected == Some(3) {
                "DEGRADED"
            } else {
                "UP"
            }
        );
        fail(&odd, more_calls);
        push.respond
            .send(StatusCode::from_u16(status).unwrap())
            .unwrap();
    }
}

#[tokio::test]
async fn points_that_a_sink_will_not_take_fail_the_push_and_hold_back_no_others() {
    let app = App::new().await;
    let (url, mut pushes) = receiver().await;
    (0..60).for_each(|index| drop(app.add(breaker(&index.to_string()))));
    for status in [400, 206] {
        let running = tokio::spawn(
            Sink::influxdb_v1(&url, "d", None)
                .unwrap()
                .run(app.registry.clone(), async {}),
        );
        soon(pushes.recv())
            .await
            .unwrap()
            .respond
            .send(StatusCode::from_u16(status).unwrap())
            .unwrap();
        assert!(
            soon(pushes.recv())
                .await
                .unwrap()
                .body
                .contains("fusebox_sink_up")
        );
        soon(running).await.unwrap();
        assert!(
            app.get("/metrics")
                .await
                .text()
                .await
                .unwrap()
                .contains("fusebox_sink_up{name=\"influxdb\"} 0")
        );
    }
}

#[tokio::test]
async fn a_sink_that_hangs_gets_one_push_at_a_time_and_holds_up_nothing() {
    let app = App::new().await;
    let (url, mut pushes) = receiver().await;
    let busy = app.add(breaker("a"));
    let (stop, stopped) = oneshot::channel::<()>();
    let sink = Sink::influxdb_v1(&url, "d", None)
        .unwrap()
        .every(Duration::from_millis(1));
    let running = tokio::spawn(sink.run(app.registry.clone(), async { _ = stopped.await }));
    let _hanging = soon(pushes.recv()).await.unwrap();
    for _ in 0..20 {
        fail(&busy, 1000);
        assert_eq!(app.get("/metrics").await.status(), 200);
    }
    assert!(pushes.is_empty());
    drop(stop);
    soon(running).await.unwrap();
    assert_eq!(pushes.len(), 1);
}

#[test]
fn a_bad_setting_is_named_and_not_repeated() {
    for (sink, named) in [
        (Sink::application_insights("s3cret"), "InstrumentationKey="),
        (
            Sink::application_insights("InstrumentationKey=s3cret;IngestionEndpoint=s3cret"),
            "the endpoint",
        ),
        (Sink::influxdb_v1("s3cret:8086", "d", None), "`url`"),
        (
            Sink::influxdb_v2("http://127.0.0.1:1", "o", "b", "s3cret\nx"),
            "`token`",
        ),
    ] {
        let message = sink.unwrap_err().to_string();
        assert!(
            message.contains(named) && !message.contains("s3cret"),
            "{message}"
        );
    }
}
