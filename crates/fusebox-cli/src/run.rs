//! `fusebox run`.

use fusebox::Registry;
use fusebox_config::{Config, Level};
use fusebox_sidecar::{Reloader, Sidecar};

use crate::args::RunArgs;
use crate::error::Error;
use crate::log;
use crate::signals::{ReloadSignal, StopSignal};

pub(crate) async fn run(args: RunArgs) -> Result<(), Error> {
    let (config, reloader) = Reloader::load(args.loader(), &args.sources.files)?;
    let _log = log::start(&config.server);
    print_warnings(&config);
    // The usual soft limit of 1,024 descriptors is less than one route may need.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "could not raise the limit on open files");
    }

    let stop = StopSignal::catch()?;
    let mut reload = ReloadSignal::catch()?;
    let sidecar = Sidecar::start(&config, &Registry::new())
        .await?
        .sinks_from_env();
    log_addresses(&config, &sidecar);
    let handle = sidecar.handle();
    tokio::select! {
        served = stop.serve(sidecar) => Ok(served?),
        never = reloader.run(handle, async || reload.next().await) => match never {},
    }
}

fn print_warnings(config: &Config) {
    for diagnostic in &config.diagnostics {
        if diagnostic.level <= Level::Note {
            continue;
        }
        if config.server.logs_json {
            // Only the first line: the rest is an excerpt of the file.
            let text = diagnostic.to_string();
            tracing::warn!("{}", text.lines().next().unwrap_or_default());
        } else {
            eprintln!("{diagnostic}");
        }
    }
}

fn log_addresses(config: &Config, sidecar: &Sidecar) {
    for route in &config.routes {
        let path = if route.path.is_empty() {
            "/"
        } else {
            &route.path
        };
        let urls = route
            .upstreams
            .iter()
            .map(|upstream| upstream.url.to_string());
        tracing::info!(
            route = route.name,
            "{}{path} -> {}",
            route.hosts.join(","),
            Vec::from_iter(urls).join(", ")
        );
    }
    let scheme = match config.tls.identity {
        Some(_) => "https",
        None => "http",
    };
    tracing::info!(
        "listening on {scheme}://{}, admin on http://{}",
        sidecar.address(),
        sidecar.admin_address()
    );
}
