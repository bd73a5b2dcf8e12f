use std::fmt;
use std::num::NonZeroU32;

/// The Redis that a fleet uses, and how the fleet decides.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The `redis://` or `rediss://` URLs, with any credentials, of the one server, of each
    /// Sentinel, or of some of a cluster's nodes.
    pub urls: Vec<String>,
    /// How the servers at `urls` are deployed.
    pub topology: Topology,
    /// The name that keeps applications apart. The replicas of one application share it.
    pub namespace: String,
    /// How many replicas must trip a breaker before the others open it too. Default: more than half
    /// of the live ones that declare it, and at least 2.
    pub quorum: Option<NonZeroU32>,
    /// Among how many replicas a shared limit is split if Redis has never responded. Default 1.
    pub expected_replicas: NonZeroU32,
    /// The user of the server that holds the data, in place of the URL's.
    pub username: Option<String>,
    /// That user's password, in place of the URL's.
    pub password: Option<String>,
    /// Certificates to trust in place of the system's, as PEM.
    pub roots: Option<String>,
    /// A certificate to present and its private key, as PEM.
    pub identity: Option<(String, String)>,
}

/// How Redis is deployed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// One server.
    Single,
    /// Sentinels, and the name by which they know the master.
    Sentinel(String),
    /// A cluster. A namespace lives in one of its slots.
    Cluster,
}

/// The settings cannot work. The error never repeats a URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidSettings {
    /// The namespace is empty, too long, or has a character that means something in a key.
    #[error(
        "the fleet's `namespace` must be 1 to 100 letters, digits, dots, dashes or underscores"
    )]
    Namespace,
    /// There is no URL, or there are several for one server.
    #[error("the fleet needs one Redis URL, or several with `sentinelMaster` or `cluster`")]
    UrlCount,
    /// A URL or a certificate is not valid.
    #[error(
        "the fleet's Redis URL must be like `redis://:password@host:6379`, and its certificates PEM: {0}"
    )]
    Redis(String),
}

impl Settings {
    /// Creates settings for one server, with the default quorum.
    pub fn new(url: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self {
            urls: vec![url.into()],
            topology: Topology::Single,
            namespace: namespace.into(),
            quorum: None,
            expected_replicas: NonZeroU32::MIN,
            username: None,
            password: None,
            roots: None,
            identity: None,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), InvalidSettings> {
        let is_plain = self
            .namespace
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        if !(is_plain && (1..=100).contains(&self.namespace.len())) {
            return Err(InvalidSettings::Namespace);
        }
        if self.urls.is_empty() || self.urls.len() > 1 && self.topology == Topology::Single {
            return Err(InvalidSettings::UrlCount);
        }
        Ok(())
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}
