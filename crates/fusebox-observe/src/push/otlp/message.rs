//! Points as OTLP's messages. They are built here because OpenTelemetry's SDK cannot be given a
//! histogram that is counted already, and counting in the SDK would cost each call a lock.

use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint,
    ResourceMetrics, ScopeMetrics, Sum,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use crate::metrics::{Kind, Point, families};
use crate::push::{Format, host_name};

pub(super) struct Messages {
    resource: Resource,
    temporality: AggregationTemporality,
    is_json: bool,
}

impl Messages {
    pub(super) fn new(is_json: bool, is_delta: bool) -> Self {
        const INSTANCE: &str = "service.instance.id";
        let mut resource = Resource::from(&opentelemetry_sdk::Resource::builder().build());
        if resource
            .attributes
            .iter()
            .all(|attribute| attribute.key != INSTANCE)
        {
            resource.attributes.push(attribute((
                INSTANCE,
                &format!("{}:{}", host_name(), std::process::id()),
            )));
        }
        let temporality = if is_delta {
            AggregationTemporality::Delta
        } else {
            AggregationTemporality::Cumulative
        };
        Self {
            resource,
            temporality,
            is_json,
        }
    }

    fn data<'p>(
        &self,
        kind: Kind,
        points: impl Iterator<Item = (&'p Point, u64)>,
        now: u64,
    ) -> Data {
        let number = |(point, since): (&Point, u64)| NumberDataPoint {
            attributes: point.labels().map(attribute).collect(),
            start_time_unix_nano: since,
            time_unix_nano: now,
            value: Some(point.value.into()),
            ..Default::default()
        };
        let histogram = |(point, since): (&Point, u64)| HistogramDataPoint {
            attributes: point.labels().map(attribute).collect(),
            start_time_unix_nano: since,
            time_unix_nano: now,
            count: point.count(),
            sum: (point.buckets.len() > 1).then_some(point.value),
            bucket_counts: point.buckets.iter().map(|(_, count)| *count).collect(),
            explicit_bounds: point
                .buckets
                .iter()
                .map(|(bound, _)| *bound)
                .filter(|bound| bound.is_finite())
                .collect(),
            ..Default::default()
        };
        let aggregation_temporality = self.temporality.into();
        match kind {
            Kind::Gauge => Data::Gauge(Gauge {
                data_points: points.map(number).collect(),
            }),
            Kind::Counter => Data::Sum(Sum {
                data_points: points.map(number).collect(),
                aggregation_temporality,
                is_monotonic: true,
            }),
            Kind::Histogram => Data::Histogram(Histogram {
                data_points: points.map(histogram).collect(),
                aggregation_temporality,
            }),
        }
    }
}

impl Format for Messages {
    fn partial_rejection(&self, body: &[u8]) -> Option<String> {
        let response = if self.is_json {
            serde_json::from_slice(body).ok()?
        } else {
            ExportMetricsServiceResponse::decode(body).ok()?
        };
        let part = response
            .partial_success
            .filter(|part| part.rejected_data_points > 0)?;
        Some(format!(
            "it refused {} points: {}",
            part.rejected_data_points, part.error_message
        ))
    }

    fn encode(&self, points: &[Point], since: &[SystemTime], now: SystemTime) -> Vec<u8> {
        let nanos = |time: &SystemTime| {
            time.duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_nanos() as u64
        };
        let mut since = since.iter().map(nanos);
        let metrics = families(points).map(|(family, points)| Metric {
            name: family.name.clone(),
            description: family.help.into(),
            unit: if family.kind == Kind::Histogram {
                "s"
            } else {
                ""
            }
            .into(),
            data: Some(self.data(family.kind, points.iter().zip(&mut since), nanos(&now))),
            ..Default::default()
        });
        let scope = InstrumentationScope {
            name: "fusebox".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        };
        let request = ExportMetricsServiceRequest {
            resource_metrics: vec![ResourceMetrics {
                resource: Some(self.resource.clone()),
                scope_metrics: vec![ScopeMetrics {
                    scope: Some(scope),
                    metrics: metrics.collect(),
                    ..Default::default()
                }],
                ..Default::default()
            }],
        };
        if self.is_json {
            serde_json::to_vec(&request).unwrap_or_default()
        } else {
            request.encode_to_vec()
        }
    }
}

fn attribute((key, value): (&str, &str)) -> KeyValue {
    let value = AnyValue {
        value: Some(any_value::Value::StringValue(value.into())),
    };
    KeyValue {
        key: key.into(),
        value: Some(value),
        ..Default::default()
    }
}
