use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use influxdb_line_protocol::LineProtocolBuilder;
use reqwest::Client;
use reqwest::header::AUTHORIZATION;

use super::{Format, InvalidSink, Sink, host_name, secret, url};
use crate::metrics::{Kind, Point};

impl Sink {
    /// An InfluxDB, through the write API of 1.x. The login is a user name and a password.
    pub fn influxdb_v1(
        url: &str,
        database: &str,
        login: Option<(&str, &str)>,
    ) -> Result<Self, InvalidSink> {
        let basic = |(name, password)| {
            format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{name}:{password}"))
            )
        };
        influxdb(url, &["write"], &[("db", database)], login.map(basic))
    }

    /// An InfluxDB, through the write API of 2.x.
    pub fn influxdb_v2(
        url: &str,
        org: &str,
        bucket: &str,
        token: &str,
    ) -> Result<Self, InvalidSink> {
        let query = [("org", org), ("bucket", bucket)];
        influxdb(
            url,
            &["api", "v2", "write"],
            &query,
            Some(format!("Token {token}")),
        )
    }
}

fn influxdb(
    base: &str,
    path: &[&str],
    query: &[(&str, &str)],
    authorization: Option<String>,
) -> Result<Sink, InvalidSink> {
    let mut url = url("InfluxDB's `url`", base, path)?;
    url.query_pairs_mut()
        .extend_pairs(query)
        .append_pair("precision", "ms");
    let format = Lines { host: host_name() };
    let mut sink = Sink::new(
        "influxdb",
        url,
        "text/plain; charset=utf-8",
        format,
        Client::builder(),
    )?;
    if let Some(value) = authorization {
        sink.headers
            .insert(AUTHORIZATION, secret("InfluxDB's `token`", value)?);
    }
    Ok(sink)
}

struct Lines {
    host: String,
}

/// Every field is a float, since a field can never change its type.
impl Format for Lines {
    fn encode(&self, points: &[Point], _: &[SystemTime], now: SystemTime) -> Vec<u8> {
        let millis = now
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis() as i64;
        let line = |lines: LineProtocolBuilder<_>, point: &Point| {
            let suffix = if point.family.kind == Kind::Counter {
                "_total"
            } else {
                ""
            };
            let mut line = lines.measurement(&[&point.family.name, suffix].concat());
            let host = point
                .labels()
                .all(|(key, _)| key != "host")
                .then_some(("host", &*self.host));
            for (key, value) in point
                .labels()
                .chain(host)
                .filter(|(_, value)| !value.is_empty())
            {
                // The protocol has no escape for a newline, and its versions differ on a backslash.
                line = line.tag(
                    key,
                    &value.replace(|c: char| c == '\\' || c.is_control(), "\u{fffd}"),
                );
            }
            let field = if point.family.kind == Kind::Histogram {
                "sum"
            } else {
                "value"
            };
            let mut line = line.field(field, point.value);
            let mut so_far = 0.0;
            for (bound, count) in &point.buckets {
                so_far += *count as f64;
                let field = if bound.is_finite() {
                    format!("le_{bound}")
                } else {
                    "count".into()
                };
                line = line.field(&field, so_far);
            }
            line.timestamp(millis).close_line()
        };
        points.iter().fold(LineProtocolBuilder::new(), line).build()
    }
}
