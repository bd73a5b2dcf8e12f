//! `fusebox run`.

use fusebox_config::Loader;

use crate::args::RunArgs;
use crate::error::Error;
use crate::sidecar::Sidecar;
use crate::signals;

pub(crate) async fn run(args: RunArgs) -> Result<(), Error> {
    let mut loader = args.files.into_iter().fold(Loader::new(), Loader::file);
    for (option, key, value) in [
        ("--upstream", "fusebox.routes.upstream.upstream", args.upstream),
        ("--listen", "fusebox.listen", args.listen),
        ("--admin", "fusebox.admin.listen", args.admin),
    ] {
        if let Some(value) = value {
            loader = loader.set(option, key, value);
        }
    }
    let config = loader.load()?;
    for diagnostic in &config.diagnostics {
        eprintln!("{diagnostic}");
    }

    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    let stop = signals::stop()?;
    let sidecar = Sidecar::start(&config)?;
    tokio::spawn(fusebox_observe::log_transitions(&sidecar.registry));
    for route in &config.routes {
        let path = if route.path.is_empty() { "/" } else { &route.path };
        tracing::info!(route = ?route.name, breaker = ?route.breaker, "{path} -> {}", route.upstream.authority);
    }
    tracing::info!(
        "listening on http://{}, admin on http://{}",
        sidecar.address,
        sidecar.admin_address
    );
    sidecar.serve(stop).await
}
