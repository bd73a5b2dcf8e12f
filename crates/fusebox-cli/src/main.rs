//! The `fusebox` command. It parses arguments, catches signals and prints; libraries do the rest.

mod args;
mod check;
mod demo;
mod error;
mod log;
mod remote;
mod run;
mod signals;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Generator;
#[cfg(feature = "kafka")]
use rdkafka as _;

use crate::args::{Args, Command};
use crate::error::Error;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Args::parse().command {
        Command::Demo { story, once } => demo::run(story, once).await,
        Command::Run(args) => run::run(args).await,
        Command::Check(args) => check::run(&args),
        Command::Status(args) => remote::status(&args).await,
        Command::Breaker(args) => remote::breaker(&args).await,
        Command::DeadLetters(args) => remote::dead_letters::run(&args).await,
        Command::Completions { shell } => {
            // This fails only if its reader has gone.
            let mut command = Args::command().bin_name("fusebox");
            command.build();
            _ = shell.try_generate(&command, &mut std::io::stdout());
            Ok(())
        }
    };
    match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Error::CheckFailed) => {}
        Err(Error::Sidecar(fusebox_sidecar::Error::Config(diagnostics))) => {
            eprintln!("{diagnostics}")
        }
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
