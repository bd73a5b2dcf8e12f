//! The `fusebox` command. It wires the other crates together, and holds no policy of its own.

mod args;
mod demo;
mod error;
mod run;
mod sidecar;
mod signals;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Args, Command};
use crate::error::Error;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Args::parse().command {
        Command::Demo { once } => demo::run(once).await,
        Command::Run(args) => run::run(args).await,
    };
    match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Error::Config(diagnostics)) => eprintln!("{diagnostics}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
