//! OTLP over HTTP, set up by OpenTelemetry's standard variables.

mod message;

use std::time::Duration;
use std::{env, fs};

use percent_encoding::percent_decode_str;
use reqwest::header::HeaderName;
use reqwest::{Certificate, Client, ClientBuilder, Identity};

use self::message::Messages;
use super::{InvalidSink, Sink, secret, url};

impl Sink {
    /// The OpenTelemetry receiver that the `OTEL_*` variables name, if they name one.
    pub fn otlp_from_env() -> Result<Option<Self>, InvalidSink> {
        let exporters = variable("OTEL_METRICS_EXPORTER").map(|variable| variable.lowercase());
        let is_off = variable("OTEL_SDK_DISABLED")
            .is_some_and(|variable| variable.lowercase() == "true")
            || exporters
                .as_ref()
                .is_some_and(|list| list.split(',').all(|exporter| exporter.trim() != "otlp"));
        let url = match option("ENDPOINT") {
            _ if is_off => return Ok(None),
            Some(endpoint) if endpoint.name.contains("METRICS") => {
                url(&endpoint.name, &endpoint.value, &[])?
            }
            Some(endpoint) => url(&endpoint.name, &endpoint.value, &["v1", "metrics"])?,
            None if exporters.is_some() => url("", "http://localhost:4318/v1/metrics", &[])?,
            None => return Ok(None),
        };
        let is_json = choice("PROTOCOL", &["http/protobuf", "http/json"])? == "http/json";
        let takes_deltas = choice(
            "TEMPORALITY_PREFERENCE",
            &["cumulative", "delta", "lowmemory"],
        )? == "delta";
        let content_type = if is_json {
            "application/json"
        } else {
            "application/x-protobuf"
        };
        let mut sink = Self::new(
            "otlp",
            url,
            content_type,
            Messages::new(is_json, takes_deltas),
            client()?,
        )?;
        sink.takes_deltas = takes_deltas;
        sink.takes_gzip = choice("COMPRESSION", &["none", "gzip"])? == "gzip";
        sink.timeout = option("TIMEOUT").map_or(Ok(sink.timeout), |variable| variable.millis())?;
        sink.interval = variable("OTEL_METRIC_EXPORT_INTERVAL")
            .map_or(Ok(sink.interval), |variable| variable.millis())?;
        if let Some(headers) = option("HEADERS") {
            for pair in headers
                .value
                .split(',')
                .filter(|pair| !pair.trim().is_empty())
            {
                let header = pair.split_once('=').and_then(|(name, value)| {
                    Some((name.trim().parse::<HeaderName>().ok()?, value))
                });
                let (name, value) =
                    header.ok_or_else(|| headers.must_be("a list such as `a=1,b=2`"))?;
                sink.headers.insert(
                    name,
                    secret(
                        &headers.name,
                        Vec::from_iter(percent_decode_str(value.trim())),
                    )?,
                );
            }
        }
        Ok(Some(sink))
    }
}

fn client() -> Result<ClientBuilder, InvalidSink> {
    let mut client = Client::builder();
    if let Some(file) = option("CERTIFICATE") {
        let roots = Certificate::from_pem_bundle(&file.read()?);
        client = client.tls_certs_only(roots.map_err(|_| file.must_be("a PEM file"))?);
    }
    if let Some((certificate, key)) = option("CLIENT_CERTIFICATE").zip(option("CLIENT_KEY")) {
        let identity = Identity::from_pem(&[certificate.read()?, key.read()?].join(&b'\n'));
        client =
            client.identity(identity.map_err(|_| key.must_be("the certificate's key, as PEM"))?);
    }
    Ok(client)
}

struct Variable {
    name: String,
    value: String,
}

impl Variable {
    fn must_be(&self, expected: impl Into<String>) -> InvalidSink {
        InvalidSink::new(&self.name, expected)
    }

    fn lowercase(&self) -> String {
        self.value.to_lowercase()
    }

    fn millis(&self) -> Result<Duration, InvalidSink> {
        let millis = self.value.parse().ok().filter(|millis| *millis > 0);
        millis
            .map(Duration::from_millis)
            .ok_or_else(|| self.must_be("a number of milliseconds above 0"))
    }

    fn read(&self) -> Result<Vec<u8>, InvalidSink> {
        fs::read(&self.value)
            .map_err(|error| self.must_be(format!("a file that can be read: {error}")))
    }
}

/// Reads an environment variable. An empty one counts as unset.
fn variable(name: &str) -> Option<Variable> {
    let value = env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then(|| Variable {
        name: name.into(),
        value,
    })
}

/// Reads an exporter's option from the variable for metrics, or else the one for every signal.
fn option(name: &str) -> Option<Variable> {
    variable(&format!("OTEL_EXPORTER_OTLP_METRICS_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Reads an option that must be one of `choices`. The first is the default.
fn choice(name: &str, choices: &[&'static str]) -> Result<&'static str, InvalidSink> {
    let Some(variable) = option(name) else {
        return Ok(choices[0]);
    };
    let chosen = choices
        .iter()
        .find(|choice| choice.eq_ignore_ascii_case(&variable.value));
    chosen
        .copied()
        .ok_or_else(|| variable.must_be(format!("`{}`", choices.join("` or `"))))
}
