//! Pushing metrics to InfluxDB, to an OpenTelemetry receiver or to Azure Application Insights.
//!
//! Each push reads the registry anew, and nothing is queued. So a sink that is down or slow delays
//! no call and takes no more memory, and its next push makes up for the counts that it missed.
//!
//! ```no_run
//! # async fn push(registry: fusebox::Registry) -> Result<(), fusebox_observe::push::InvalidSink> {
//! use fusebox_observe::push::Sink;
//!
//! let sink = Sink::influxdb_v1("http://127.0.0.1:8086", "shop", None)?;
//! tokio::spawn(sink.run(registry, std::future::pending()));
//! # Ok(())
//! # }
//! ```

mod application_insights;
mod deltas;
mod influxdb;
mod otlp;
mod pusher;

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{ClientBuilder, Url, redirect};

use crate::metrics::Point;

/// Somewhere that metrics are pushed to.
#[must_use]
pub struct Sink {
    name: &'static str,
    url: Url,
    headers: HeaderMap,
    format: Box<dyn Format>,
    interval: Duration,
    timeout: Duration,
    /// Whether the sink takes what was counted since its last push, in place of totals.
    takes_deltas: bool,
    takes_gzip: bool,
    client: reqwest::Client,
}

trait Format: Send + Sync {
    /// Encodes a request body. `since` has, for each point, the time from which it counts.
    fn encode(&self, points: &[Point], since: &[SystemTime], now: SystemTime) -> Vec<u8>;

    /// Returns what the body of a successful response says was rejected.
    fn partial_rejection(&self, _body: &[u8]) -> Option<String> {
        None
    }
}

/// Why a sink cannot be set up. It never repeats a value, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{setting} must be {expected}")]
pub struct InvalidSink {
    setting: String,
    expected: String,
}

impl InvalidSink {
    fn new(setting: impl Into<String>, expected: impl Into<String>) -> Self {
        Self {
            setting: setting.into(),
            expected: expected.into(),
        }
    }
}

impl Sink {
    fn new(
        name: &'static str,
        url: Url,
        content_type: &'static str,
        format: impl Format + 'static,
        client: ClientBuilder,
    ) -> Result<Self, InvalidSink> {
        // Following a redirect would take the credentials along.
        let client = client.redirect(redirect::Policy::none()).build();
        Ok(Self {
            name,
            url,
            headers: HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]),
            format: Box::new(format),
            interval: Duration::from_secs(60),
            timeout: Duration::from_secs(10),
            takes_deltas: false,
            takes_gzip: true,
            client: client.map_err(|error| {
                InvalidSink::new("the TLS certificates", format!("usable: {error}"))
            })?,
        })
    }

    /// Pushes this often, in place of each minute.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }
}

impl Debug for Sink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sink").field(&self.name).finish()
    }
}

/// Parses `base`, and appends `path` to it.
fn url(setting: &str, base: &str, path: &[&str]) -> Result<Url, InvalidSink> {
    let with_path = || {
        let mut url = Url::parse(base)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))?;
        if !path.is_empty() {
            url.path_segments_mut().ok()?.pop_if_empty().extend(path);
        }
        Some(url)
    };
    with_path().ok_or_else(|| InvalidSink::new(setting, "an `http://` or `https://` URL"))
}

fn secret(setting: &str, value: impl AsRef<[u8]>) -> Result<HeaderValue, InvalidSink> {
    let value = HeaderValue::from_bytes(value.as_ref());
    let mut value = value.map_err(|_| InvalidSink::new(setting, "one line of text"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Returns the host's name, which tells one replica's series from another's.
fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into()
}
