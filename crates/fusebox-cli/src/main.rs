//! The `fusebox` command. It wires the other crates together, and holds no policy of its own.

mod args;
mod check;
mod consumers;
mod demo;
mod error;
mod reload;
mod run;
mod sidecar;
mod signals;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Args, Command, Story};
use crate::error::Error;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Args::parse().command {
        Command::Demo { story: Story::Page, once } => demo::run(once).await,
        Command::Demo { story: Story::Queue, once } => demo::queue::run(once).await,
        Command::Run(args) => run::run(args).await,
        Command::Check(args) => check::run(&args),
    };
    match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Error::CheckFailed) => {}
        Err(Error::Config(diagnostics)) => eprintln!("{diagnostics}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
