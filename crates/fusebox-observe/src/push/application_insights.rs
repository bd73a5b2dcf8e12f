use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use jiff::Timestamp;
use reqwest::Client;
use serde_json::json;

use super::{Format, InvalidSink, Sink, host_name, url};
use crate::metrics::{Kind, Point};

const SETTING: &str = "the connection string of Application Insights";

impl Sink {
    /// An Azure Application Insights resource, whose table `customMetrics` gets the metrics.
    pub fn application_insights(connection_string: &str) -> Result<Self, InvalidSink> {
        let pairs = connection_string
            .split(';')
            .filter_map(|pair| pair.split_once('='));
        let fields: HashMap<_, _> = pairs
            .map(|(key, value)| (key.trim().to_lowercase(), value.trim()))
            .collect();
        let field = |key: &str| fields.get(key).copied().filter(|value| !value.is_empty());
        let key = field("instrumentationkey").ok_or_else(|| {
            InvalidSink::new(
                SETTING,
                "of the form `InstrumentationKey=…;IngestionEndpoint=…`",
            )
        })?;
        let endpoint = match (
            field("ingestionendpoint"),
            field("endpointsuffix"),
            field("location"),
        ) {
            (Some(endpoint), ..) => endpoint.into(),
            (None, Some(suffix), Some(location)) => format!("https://{location}.dc.{suffix}"),
            (None, suffix, _) => {
                format!(
                    "https://dc.{}",
                    suffix.unwrap_or("services.visualstudio.com")
                )
            }
        };
        let url = url(
            &format!("the endpoint in {SETTING}"),
            &endpoint,
            &["v2", "track"],
        )?;
        let format = Envelopes {
            key: key.into(),
            host: host_name(),
        };
        let sink = Self::new(
            "applicationInsights",
            url,
            "application/json",
            format,
            Client::builder(),
        )?;
        Ok(Self {
            takes_deltas: true,
            ..sink
        })
    }
}

struct Envelopes {
    key: String,
    host: String,
}

impl Format for Envelopes {
    fn encode(&self, points: &[Point], _: &[SystemTime], now: SystemTime) -> Vec<u8> {
        let time = format!("{:.3}", Timestamp::try_from(now).unwrap_or_default());
        let envelope = |point: &Point| {
            let name = &point.family.name;
            let value = point.value;
            // Azure charges for each envelope, so a series that has counted nothing is left out.
            let metric = match point.family.kind {
                Kind::Counter if value == 0.0 => return None,
                Kind::Histogram if point.count() == 0 => return None,
                Kind::Histogram => {
                    json!({"name": name, "kind": "Aggregation", "value": value, "count": point.count()})
                }
                Kind::Counter | Kind::Gauge => {
                    json!({"name": name, "kind": "Measurement", "value": value})
                }
            };
            let properties: BTreeMap<_, _> = point.labels().collect();
            let role = properties.get("application").unwrap_or(&"fusebox");
            Some(json!({
                "name": "Microsoft.ApplicationInsights.Metric",
                "time": time,
                "iKey": self.key,
                "tags": {"ai.cloud.role": role, "ai.cloud.roleInstance": self.host},
                "data": {"baseType": "MetricData", "baseData": {"ver": 2, "metrics": [metric], "properties": properties}},
            }))
        };
        serde_json::Value::from_iter(points.iter().filter_map(envelope))
            .to_string()
            .into()
    }
}
