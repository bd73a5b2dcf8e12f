//! `fusebox run`.

use fusebox::Registry;
use fusebox_config::Level;
use fusebox_fleet::Fleet;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::args::RunArgs;
use crate::error::Error;
use crate::reload::Reloader;
use crate::sidecar::Sidecar;
use crate::signals::{self, Hangups};
use crate::{fleet, telemetry};

pub(crate) async fn run(args: RunArgs) -> Result<(), Error> {
    let mut loader = args.sources.loader();
    for (option, key, value) in [
        (
            "--upstream",
            "fusebox.routes.upstream.upstream",
            args.upstream,
        ),
        ("--listen", "fusebox.listen", args.listen),
        ("--admin", "fusebox.admin.listen", args.admin),
        ("--log-format", "fusebox.log.format", args.log_format),
    ] {
        if let Some(value) = value {
            loader = loader.set(option, key, value);
        }
    }
    let reloader = Reloader::load(loader, args.sources.files)?;
    let config = &reloader.config;
    let _log = telemetry::start_log(&config.server);
    for diagnostic in config
        .diagnostics
        .iter()
        .filter(|it| it.level > Level::Note)
    {
        if config.server.logs_json {
            telemetry::log_diagnostic(diagnostic)
        } else {
            eprintln!("{diagnostic}")
        }
    }

    let sinks = telemetry::sinks(&config.server)?;
    let stop = signals::stop()?;
    let hangups = Hangups::catch()?;
    let registry = Registry::new();
    tokio::spawn(fusebox_observe::log_transitions(&registry));
    let fleet = fleet::join(config, &registry).await?;
    let (sidecar, ports) = Sidecar::start(config, registry)?;
    for route in &config.routes {
        let path = if route.path.is_empty() {
            "/"
        } else {
            &route.path
        };
        let upstreams = Vec::from_iter(route.upstreams.iter().map(|it| it.url.to_string()));
        tracing::info!(
            route = route.name,
            "{}{path} -> {}",
            route.hosts.join(","),
            upstreams.join(", ")
        );
    }
    tracing::info!(
        "listening on {}://{}, admin on http://{}",
        if config.tls.identity.is_some() {
            "https"
        } else {
            "http"
        },
        sidecar.address,
        sidecar.admin_address
    );
    let serving = watch::Sender::new(());
    let mut farewells = JoinSet::new();
    for sink in sinks {
        let mut served = serving.subscribe();
        farewells.spawn(sink.run(sidecar.registry.clone(), async move {
            _ = served.changed().await
        }));
    }
    let served = tokio::select! {
        served = sidecar.serve(ports, stop) => served,
        never = reloader.run(&sidecar, hangups) => match never {},
    };
    drop(serving);
    farewells.extend(fleet.map(Fleet::leave));
    farewells.join_all().await;
    served
}
