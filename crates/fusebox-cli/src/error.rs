use std::io;
use std::net::SocketAddr;

use fusebox::RegistryError;
use fusebox_config::InvalidConfig;

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Config(#[from] InvalidConfig),
    /// The report has said why.
    #[error("the configuration did not pass")]
    CheckFailed,
    #[error(
        "there is nothing to run: add `fusebox.routes` or `fusebox.consumers`, or use `--upstream URL`"
    )]
    NothingToRun,
    #[error(
        "cannot listen on {address}: {error}; stop what is using it, or choose another address with {setting}"
    )]
    Listen { address: SocketAddr, setting: &'static str, error: io::Error },
    #[error("consumer `{consumer}`: {error}")]
    Source { consumer: String, error: fusebox_queue::SourceError },
    #[cfg(not(feature = "kafka"))]
    #[error("this build has no Kafka client; install it again with `--features kafka`")]
    NoKafka,
    #[error("the demo's breaker did not open, probe and close again in time")]
    DemoIncomplete,
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    System(#[from] io::Error),
}
