//! The log, and the sinks that metrics are pushed to.

use std::{env, io};

use fusebox_config::{Diagnostic, InfluxDb, Server};
use fusebox_observe::push::{InvalidSink, Sink};
use fusebox_proxy::ACCESS_LOG;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

/// Past this many lines that are not written yet, the access log drops lines.
const ACCESS_BACKLOG: usize = 16_384;

/// Dropping the result writes what is left of the access log.
pub(crate) fn start_log(server: &Server) -> Option<WorkerGuard> {
    let level = server.log_level.parse().unwrap_or(LevelFilter::INFO);
    let main = Targets::new()
        .with_default(level)
        .with_target(ACCESS_LOG, LevelFilter::OFF);
    let mut layers = vec![layer(server, io::stderr).with_filter(main)];
    // On a thread of its own, so that a reader who falls behind holds up no request.
    let guard = server.logs_access.then(|| {
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(ACCESS_BACKLOG)
            .finish(io::stderr());
        layers.push(
            layer(server, writer)
                .with_filter(Targets::new().with_target(ACCESS_LOG, LevelFilter::INFO)),
        );
        guard
    });
    tracing_subscriber::registry().with(layers).init();
    guard
}

fn layer(
    server: &Server,
    writer: impl for<'w> MakeWriter<'w> + Send + Sync + 'static,
) -> Box<dyn Layer<Registry> + Send + Sync> {
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_ansi(false)
        .with_target(false);
    if server.logs_json {
        layer
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed()
    } else {
        layer.boxed()
    }
}

/// Without the excerpt, so that it is one line.
pub(crate) fn log_diagnostic(diagnostic: &Diagnostic) {
    tracing::warn!(
        "{}",
        diagnostic.to_string().lines().next().unwrap_or_default()
    );
}

pub(crate) fn sinks(server: &Server) -> Result<Vec<Sink>, InvalidSink> {
    let paced = |sink: Sink| match server.push_interval {
        Some(interval) => sink.every(interval),
        None => sink,
    };
    let influxdb = server.influxdb.as_ref().map(influxdb).transpose()?;
    let azure = match &server.application_insights {
        Some(connection_string) => Some(Sink::application_insights(&connection_string.0)?),
        None => env::var("APPLICATIONINSIGHTS_CONNECTION_STRING")
            .ok()
            .filter(|it| !it.trim().is_empty())
            .and_then(|it| inherited(Sink::application_insights(&it))),
    };
    let mut otlp = inherited(Sink::otlp_from_env()).flatten();
    if env::var_os("OTEL_METRIC_EXPORT_INTERVAL").is_none() {
        otlp = otlp.map(paced);
    }
    Ok([influxdb.map(paced), azure.map(paced), otlp]
        .into_iter()
        .flatten()
        .collect())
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

/// A platform may set such variables for every container, so they must not stop this one.
fn inherited<T>(sink: Result<T, InvalidSink>) -> Option<T> {
    sink.inspect_err(|error| tracing::warn!("metrics are not pushed, since {error}"))
        .ok()
}
