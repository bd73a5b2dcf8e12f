//! The binary's metrics, as Prometheus and an OpenTelemetry receiver get them.

use std::process::Stdio;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use http::request::Parts;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{AggregationTemporality, Histogram};
use prost::Message;
use rustix::process::Signal;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::support::{Sidecar, client, finish, folder_with, free_address, serve, soon};

const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../monitoring");
const CONFIG: &str = r#"
resilience4j.circuitbreaker.instances: {"<b>\"a\",\nb\\": {}}
fusebox:
  metrics.tags.application: shop
  routes.home:
    upstream: http://127.0.0.1:1
    retry: {maxAttempts: 1}
    rateLimiter: {limitForPeriod: 100, limitRefreshPeriod: 1s}
    fallback.body: popular
  consumers.orders:
    source: {type: nats, url: "nats://127.0.0.1:1", stream: S, consumer: c}
    deliverTo: http://127.0.0.1:1
    deadLetter: dead
"#;

#[tokio::test]
async fn the_alert_rules_pass_their_tests() {
    let mut promtool = Command::new("promtool");
    promtool
        .current_dir(MONITORING)
        .args(["test", "rules", "alerts.test.yml"]);
    let tested = finish(promtool).await;
    assert_eq!(tested.code, 0, "{}{}", tested.stdout, tested.stderr);
}

#[tokio::test]
async fn a_real_prometheus_answers_every_query_that_is_shipped() {
    let folder = folder_with(&[("app.yml", CONFIG)]);
    let sidecar = Sidecar::start(folder.path(), &["app.yml"]).await;
    let address = free_address();
    for _ in 0..12 {
        sidecar.get("/").await;
    }
    let target = format!(
        "{{job_name: j, scrape_interval: 200ms, static_configs: [targets: ['{}']]}}",
        sidecar.admin
    );
    std::fs::write(
        folder.path().join("prometheus.yml"),
        format!("scrape_configs: [{target}]"),
    )
    .unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=db",
        &format!("--web.listen-address={address}"),
    ]);
    let _prometheus = prometheus
        .current_dir(&folder)
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let first_result = async |query: &str| {
        let ask = async || {
            let request = client()
                .get(format!("http://{address}/api/v1/query"))
                .query(&[("query", query)]);
            request.send().await.ok()?.json::<Value>().await.ok()?["data"]["result"]
                .get(0)
                .cloned()
        };
        for _ in 0..400 {
            match ask().await {
                Some(result) => return result,
                None => sleep(Duration::from_millis(100)).await,
            }
        }
        panic!("no result for {query}");
    };

    let open =
        first_result(r#"resilience4j_circuitbreaker_state{state="open",application="shop"} == 1"#)
            .await;
    assert_eq!(open["metric"]["name"], "home");
    assert_eq!(
        first_result(r#"fusebox_route_fallbacks_total{kind="static"}"#).await["value"][1],
        "12"
    );
    let odd =
        first_result(r#"resilience4j_circuitbreaker_failure_rate{name!~"home|orders"}"#).await;
    assert_eq!(odd["metric"]["name"], "<b>\"a\",\nb\\");

    let read = |name| std::fs::read_to_string(format!("{MONITORING}/{name}")).unwrap();
    let grafana: Value = serde_json::from_str(&read("grafana.json")).unwrap();
    let targets = grafana["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    for target in targets {
        let query = target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m");
        first_result(
            &["$job", "$instance", "$breaker"]
                .iter()
                .fold(query, |query, name| query.replace(name, ".*")),
        )
        .await;
    }
    let alerts = read("alerts.yml");
    let words = alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for metric in
        words.filter(|word| word.starts_with("fusebox_") || word.starts_with("resilience4j_"))
    {
        first_result(metric).await;
    }
}

async fn receiver() -> (String, mpsc::UnboundedReceiver<(Parts, Bytes)>) {
    let (pushes, received) = mpsc::unbounded_channel();
    let take = async move |request: Parts, body: Bytes| _ = pushes.send((request, body));
    (
        format!("http://{}", serve(Router::new().fallback(take)).await),
        received,
    )
}

fn latency(request: &ExportMetricsServiceRequest) -> &Histogram {
    let metrics = &request.resource_metrics[0].scope_metrics[0].metrics;
    let calls = metrics
        .iter()
        .find(|metric| metric.name == "resilience4j_circuitbreaker_calls_seconds");
    let Some(Data::Histogram(histogram)) = &calls.unwrap().data else {
        panic!("no histogram")
    };
    histogram
}

fn calls(histogram: &Histogram) -> u64 {
    histogram
        .data_points
        .iter()
        .flat_map(|point| &point.bucket_counts)
        .sum()
}

#[tokio::test]
async fn otlp_follows_the_standard_variables_and_pushes_once_more_at_the_end() {
    let folder = folder_with(&[("app.yml", CONFIG)]);
    let (url, mut pushes) = receiver().await;
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("{url}/otlp/")),
        ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=a%20b, x=y"),
        ("OTEL_SERVICE_NAME", "checkout"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=payments"),
    ];
    let sidecar = Sidecar::start_with(folder.path(), &["app.yml"], &variables).await;
    sidecar.get("/").await;
    sidecar.signal(Signal::TERM);

    let (request, body) = soon(pushes.recv()).await.unwrap();
    assert_eq!(
        (
            request.uri.path(),
            request.headers["api-key"].to_str().unwrap()
        ),
        ("/otlp/v1/metrics", "a b")
    );
    let request = ExportMetricsServiceRequest::decode(body).unwrap();
    let resource = format!("{:?}", request.resource_metrics[0].resource);
    assert!(
        ["checkout", "payments", "service.instance.id"]
            .iter()
            .all(|text| resource.contains(text)),
        "{resource}"
    );
    let histogram = latency(&request);
    assert_eq!(
        (calls(histogram), histogram.aggregation_temporality()),
        (1, AggregationTemporality::Cumulative)
    );
    assert_eq!(
        histogram.data_points[0].explicit_bounds.len() + 1,
        histogram.data_points[0].bucket_counts.len()
    );
}

#[tokio::test]
async fn otlp_can_be_json_and_deltas() {
    let folder = folder_with(&[("app.yml", CONFIG)]);
    let (url, mut pushes) = receiver().await;
    let variables = [
        (
            "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
            &*format!("{url}/as/is"),
        ),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "20"),
    ];
    let sidecar = Sidecar::start_with(folder.path(), &["app.yml"], &variables).await;
    sidecar.get("/").await;
    let mut next = async || {
        let (request, body) = soon(pushes.recv()).await.unwrap();
        assert_eq!(request.uri.path(), "/as/is");
        let request = serde_json::from_slice(&body).unwrap();
        assert_eq!(
            latency(&request).aggregation_temporality(),
            AggregationTemporality::Delta
        );
        calls(latency(&request))
    };
    while next().await == 0 {}
    assert_eq!(next().await, 0);
}

#[tokio::test]
async fn sinks_come_from_the_file_and_a_platforms_variables_cannot_stop_it() {
    let (url, mut pushes) = receiver().await;
    let sinks = format!(
        "fusebox.metrics:\n  interval: 100ms\n  influxdb: {{url: '{url}', org: o, bucket: b, token: t}}\n  \
         applicationInsights.connectionString: InstrumentationKey=k;IngestionEndpoint={url}\n"
    );
    let folder = folder_with(&[("app.yml", CONFIG), ("sinks.yml", &sinks)]);
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ];
    let _sidecar = Sidecar::start_with(folder.path(), &["app.yml", "sinks.yml"], &variables).await;
    let mut paths = std::collections::BTreeSet::new();
    while paths.len() < 2 {
        paths.insert(soon(pushes.recv()).await.unwrap().0.uri.path().to_owned());
    }
    assert_eq!(Vec::from_iter(paths), ["/api/v2/write", "/v2/track"]);
}
