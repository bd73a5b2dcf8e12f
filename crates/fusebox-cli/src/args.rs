use std::path::PathBuf;

use clap::{ArgGroup, Parser, Subcommand};

/// Circuit breakers for any service: fail fast, keep answering, recover by itself.
#[derive(Debug, Parser)]
#[command(name = "fusebox", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Watch a home page keep answering while its recommendation service dies and comes back
    Demo {
        /// Use free ports, show one outage, and exit
        #[arg(long)]
        once: bool,
    },
    /// Serve the routes of configuration files, or guard one upstream
    #[command(after_help = "Examples:\n  fusebox run application.yml routes.yml\n  \
                            fusebox run --upstream http://127.0.0.1:8080")]
    Run(RunArgs),
}

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("routes").required(true))]
pub(crate) struct RunArgs {
    /// Configuration files; later ones override earlier ones
    #[arg(value_name = "FILE", group = "routes")]
    pub(crate) files: Vec<PathBuf>,
    /// Guard this one upstream, with no file
    #[arg(long, value_name = "URL", group = "routes")]
    pub(crate) upstream: Option<String>,
    /// Where to serve the routes [default: 127.0.0.1:8090]
    #[arg(long, value_name = "ADDR")]
    pub(crate) listen: Option<String>,
    /// Where to serve the admin API [default: 127.0.0.1:8099]
    #[arg(long, value_name = "ADDR")]
    pub(crate) admin: Option<String>,
}
