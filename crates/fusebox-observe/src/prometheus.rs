//! The scrape endpoint, in Prometheus's text format or in OpenMetrics.

use std::fmt;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::Response;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabel, EncodeLabelSet, LabelSetEncoder, NoLabelSet, prometheus_text,
    text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::collect::collect;
use crate::metrics::{Kind, Point, families};
use crate::state::Shared;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A line's usual length, so that the response body seldom has to be reallocated.
const LINE_BYTES: usize = 110;

pub(crate) async fn scrape(State(admin): Shared, headers: HeaderMap) -> Response {
    let accepted = headers
        .get(ACCEPT)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let is_open_metrics = accepted.contains("application/openmetrics-text");
    admin
        .read(move |admin| {
            let points = collect(&admin.registry);
            let lines: usize = points.iter().map(|point| 1 + point.buckets.len()).sum();
            let mut body = String::with_capacity(lines * LINE_BYTES);
            let mut registry = Registry::default();
            registry.register_collector(Box::new(Collected(points)));
            // Writing to a string cannot fail.
            let content_type = if is_open_metrics {
                _ = text::encode(&mut body, &registry);
                OPEN_METRICS
            } else {
                _ = prometheus_text::encode(&mut body, &registry);
                TEXT
            };
            ([(CONTENT_TYPE, content_type)], body)
        })
        .await
}

#[derive(Debug)]
struct Collected(Vec<Point>);

impl Collector for Collected {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (family, points) in families(&self.0) {
            let metric_type = match family.kind {
                Kind::Counter => MetricType::Counter,
                Kind::Gauge => MetricType::Gauge,
                Kind::Histogram => MetricType::Histogram,
            };
            let mut metric =
                encoder.encode_descriptor(&family.name, family.help, None, metric_type)?;
            for point in points {
                let mut series = metric.encode_family(point)?;
                match family.kind {
                    Kind::Counter => {
                        series.encode_counter::<NoLabelSet, _, u64>(&(point.value as u64), None)
                    }
                    Kind::Gauge => series.encode_gauge(&point.value),
                    Kind::Histogram => series.encode_histogram::<NoLabelSet>(
                        point.value,
                        point.count(),
                        &point.buckets,
                        None,
                    ),
                }?;
            }
        }
        Ok(())
    }
}

impl EncodeLabelSet for Point {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        self.labels()
            .try_for_each(|label| label.encode(encoder.encode_label()))
    }
}
