use std::io;
use std::net::SocketAddr;

use fusebox::RegistryError;
use fusebox_config::InvalidConfig;

/// Why a sidecar could not start, take a new configuration, or go on serving.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration has errors.
    #[error(transparent)]
    Config(#[from] InvalidConfig),
    /// The configuration has no route and no consumer.
    #[error("there is nothing to run: add `fusebox.routes` or `fusebox.consumers`")]
    NothingToRun,
    /// A port could not be bound.
    #[error(
        "cannot listen on {address}: {error}; stop what is using it, or choose another address with `{key}`"
    )]
    Listen {
        /// The address that could not be bound.
        address: SocketAddr,
        /// The configuration key that sets the address.
        key: &'static str,
        /// The operating system's error.
        error: io::Error,
    },
    /// A certificate or a private key is invalid.
    #[error("{owner}: {error}")]
    Tls {
        /// The route, consumer or listener that it belongs to.
        owner: String,
        /// What is wrong with it.
        error: fusebox_upstream::tls::InvalidTls,
    },
    /// A broker's client rejected a consumer's settings.
    #[error("consumer `{consumer}`: {error}")]
    Source {
        /// The consumer's name.
        consumer: String,
        /// The client's error.
        error: fusebox_queue::SourceError,
    },
    /// A consumer reads from Kafka, and the feature `kafka` is off.
    #[error("this build has no Kafka client; install it again with `--features kafka`")]
    NoKafka,
    /// A consumer's task panicked, so the sidecar shut down.
    #[error("consumer `{consumer}` panicked")]
    ConsumerPanicked {
        /// The consumer's name.
        consumer: String,
    },
    /// The fleet's settings are invalid.
    #[error(transparent)]
    Fleet(#[from] fusebox_fleet::InvalidSettings),
    /// A metric sink's settings are invalid.
    #[error(transparent)]
    Sink(#[from] fusebox_observe::push::InvalidSink),
    /// The registry rejected a policy.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// The operating system refused a thread or a socket.
    #[error(transparent)]
    Io(#[from] io::Error),
}
