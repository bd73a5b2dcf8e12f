//! The sinks that metrics are pushed to.

use std::env;

use fusebox_config::{InfluxDb, Server};
use fusebox_observe::push::{InvalidSink, Sink};

/// Returns the sinks that the configuration names.
pub(crate) fn configured(server: &Server) -> Result<Vec<Sink>, InvalidSink> {
    let influxdb = server.influxdb.iter().map(influxdb);
    let application_insights = server
        .application_insights
        .iter()
        .map(|connection_string| Sink::application_insights(&connection_string.0));
    influxdb
        .chain(application_insights)
        .map(|sink| Ok(with_interval(sink?, server)))
        .collect()
}

/// Returns the sinks that only the environment names.
pub(crate) fn from_env(server: &Server) -> impl Iterator<Item = Sink> {
    let application_insights = env::var("APPLICATIONINSIGHTS_CONNECTION_STRING")
        .ok()
        .filter(|text| server.application_insights.is_none() && !text.trim().is_empty())
        .and_then(|text| skip_if_invalid(Sink::application_insights(&text)))
        .map(|sink| with_interval(sink, server));
    let mut otlp = skip_if_invalid(Sink::otlp_from_env()).flatten();
    if env::var_os("OTEL_METRIC_EXPORT_INTERVAL").is_none() {
        otlp = otlp.map(|sink| with_interval(sink, server));
    }
    application_insights.into_iter().chain(otlp)
}

fn with_interval(sink: Sink, server: &Server) -> Sink {
    match server.push_interval {
        Some(interval) => sink.every(interval),
        None => sink,
    }
}

/// A platform may set a sink's variables for every container, so a bad one must not stop this one.
fn skip_if_invalid<T>(sink: Result<T, InvalidSink>) -> Option<T> {
    sink.inspect_err(|error| tracing::warn!("metrics are not pushed, since {error}"))
        .ok()
}

fn influxdb(config: &InfluxDb) -> Result<Sink, InvalidSink> {
    match config {
        InfluxDb::V1 {
            url,
            database,
            login,
        } => {
            let login = login
                .as_ref()
                .map(|(name, password)| (&**name, &*password.0));
            Sink::influxdb_v1(&url.0, database, login)
        }
        InfluxDb::V2 {
            url,
            org,
            bucket,
            token,
        } => Sink::influxdb_v2(&url.0, org, bucket, &token.0),
    }
}
