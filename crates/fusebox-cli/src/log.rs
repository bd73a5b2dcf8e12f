//! The log and the access log, which both go to standard error.

use std::io;

use fusebox_config::Server;
use fusebox_proxy::ACCESS_LOG;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

/// Past this many lines that are not written yet, the access log drops lines.
const ACCESS_BACKLOG: usize = 16_384;

/// Installs the global subscriber. Dropping the result flushes the access log.
pub(crate) fn start(server: &Server) -> Option<WorkerGuard> {
    let level = server.log_level.parse().unwrap_or(LevelFilter::INFO);
    let main = Targets::new()
        .with_default(level)
        .with_target(ACCESS_LOG, LevelFilter::OFF);
    let mut layers = vec![layer(server, io::stderr).with_filter(main)];
    // The access log has its own thread, so that a slow reader holds up no request.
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
