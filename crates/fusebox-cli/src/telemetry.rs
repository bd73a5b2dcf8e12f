//! The log, and the sinks that metrics are pushed to.

use std::{env, io};

use fusebox_config::{InfluxDb, Server};
use fusebox_observe::push::{InvalidSink, Sink};
use tracing::level_filters::LevelFilter;

pub(crate) fn start_log(server: &Server) {
    let level = server.log_level.parse().unwrap_or(LevelFilter::INFO);
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(level);
    let log = log.with_ansi(false).with_target(false);
    if server.logs_json {
        log.json().flatten_event(true).with_span_list(false).init();
    } else {
        log.init();
    }
}

pub(crate) fn sinks(server: &Server) -> Result<Vec<Sink>, InvalidSink> {
    let influxdb = server.influxdb.as_ref().map(|influxdb| match influxdb {
        InfluxDb::V1 { url, database, login } => {
            let login = login.as_ref().map(|(name, password)| (&**name, &*password.0));
            Sink::influxdb_v1(&url.0, database, login)
        }
        InfluxDb::V2 { url, org, bucket, token } => {
            Sink::influxdb_v2(&url.0, org, bucket, &token.0)
        }
    });
    let azure = match &server.application_insights {
        Some(connection_string) => Some(Sink::application_insights(&connection_string.0)),
        None => env::var("APPLICATIONINSIGHTS_CONNECTION_STRING")
            .ok()
            .filter(|it| !it.trim().is_empty())
            .and_then(|it| inherited(Sink::application_insights(&it)))
            .map(Ok),
    };
    let otlp = inherited(Sink::otlp_from_env()).flatten().map(Ok);
    let paced = |sink: Sink| server.push_interval.into_iter().fold(sink, Sink::every);
    [influxdb, azure, otlp].into_iter().flatten().map(|sink| sink.map(paced)).collect()
}

/// A platform may set such variables for every container, so they must not stop this one.
fn inherited<T>(sink: Result<T, InvalidSink>) -> Option<T> {
    sink.inspect_err(|error| tracing::warn!("metrics are not pushed, since {error}")).ok()
}
