//! `fusebox run`.

use fusebox_config::Level;

use crate::args::RunArgs;
use crate::error::Error;
use crate::reload::Reloader;
use crate::sidecar::Sidecar;
use crate::signals::{self, Hangups};

pub(crate) async fn run(args: RunArgs) -> Result<(), Error> {
    let mut loader = args.sources.loader();
    for (option, key, value) in [
        ("--upstream", "fusebox.routes.upstream.upstream", args.upstream),
        ("--listen", "fusebox.listen", args.listen),
        ("--admin", "fusebox.admin.listen", args.admin),
    ] {
        if let Some(value) = value {
            loader = loader.set(option, key, value);
        }
    }
    let reloader = Reloader::load(loader, args.sources.files)?;
    let config = &reloader.config;
    for diagnostic in config.diagnostics.iter().filter(|it| it.level > Level::Note) {
        eprintln!("{diagnostic}");
    }

    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false)
        .init();
    let (stop, hangups) = (signals::stop()?, Hangups::catch()?);
    let (sidecar, ports) = Sidecar::start(config)?;
    tokio::spawn(fusebox_observe::log_transitions(&sidecar.registry));
    for route in &config.routes {
        let path = if route.path.is_empty() { "/" } else { &route.path };
        tracing::info!(route = ?route.name, "{path} -> {}", route.upstream);
    }
    tracing::info!(
        "listening on http://{}, admin on http://{}",
        sidecar.address,
        sidecar.admin_address
    );
    tokio::select! {
        served = sidecar.serve(ports, stop) => served,
        never = reloader.run(&sidecar, hangups) => match never {},
    }
}
