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
    Listen {
        address: SocketAddr,
        setting: &'static str,
        error: io::Error,
    },
    #[error("{owner}: {error}")]
    Tls {
        owner: String,
        error: fusebox_upstream::tls::InvalidTls,
    },
    #[error("consumer `{consumer}`: {error}")]
    Source {
        consumer: String,
        error: fusebox_queue::SourceError,
    },
    #[cfg(not(feature = "kafka"))]
    #[error("this build has no Kafka client; install it again with `--features kafka`")]
    NoKafka,
    #[error("the demo's breaker did not open, probe and close again in time")]
    DemoIncomplete,
    #[error(
        "cannot reach {address}: {cause}; start Fusebox, or give its admin port with `--admin`"
    )]
    Unreachable { address: String, cause: String },
    #[error(
        "{address} answered {status}, and is no admin port of Fusebox; give that with `--admin`"
    )]
    NotAdmin {
        address: String,
        status: http::StatusCode,
    },
    #[error("the admin port wants its token; set FUSEBOX_ADMIN_TOKEN to it")]
    NeedsToken,
    #[error("FUSEBOX_ADMIN_TOKEN must be one line of text")]
    InvalidToken,
    #[error("{0} stopped answering before the command was done; run it again for the rest")]
    CutOff(String),
    #[error("{0}")]
    Usage(&'static str),
    #[error(
        "consumer `{consumer}` has no dead letter with the id {ids}; `list` shows those that it has, and a held message is not one"
    )]
    NoSuchLetters { consumer: String, ids: String },
    #[error("the endpoint did not take {0}")]
    NotReplayed(String),
    /// In the admin port's own words.
    #[error("{0}")]
    Declined(String),
    #[error(transparent)]
    Fleet(#[from] fusebox_fleet::InvalidSettings),
    #[error(transparent)]
    Sink(#[from] fusebox_observe::push::InvalidSink),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    System(#[from] io::Error),
}
