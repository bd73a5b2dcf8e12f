use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroUsize;

use fusebox::{Breaker, Registry, RegistryError, breaker};
use http::uri::Authority;
use http::{HeaderValue, Method, StatusCode};

use crate::Diagnostic;

/// Validated configuration.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Every breaker: those declared, and those that routes imply.
    pub breakers: BTreeMap<String, breaker::Settings>,
    /// Where the sidecar listens, and on how many threads.
    pub server: Server,
    /// The sidecar's routes.
    pub routes: Vec<Route>,
    /// What looks wrong, short of an error.
    pub diagnostics: Vec<Diagnostic>,
}

impl Config {
    /// Makes each policy in `registry`, or gives its settings to the one that is there.
    pub fn apply(&self, registry: &Registry) -> Result<(), RegistryError> {
        for (name, settings) in &self.breakers {
            registry.configure::<Breaker>(name, settings.clone())?;
        }
        Ok(())
    }
}

/// The sidecar's own settings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Server {
    /// Where the routes are served.
    pub listen: SocketAddr,
    /// Where the admin API is served.
    pub admin_listen: SocketAddr,
    /// How many threads serve the routes; by default, one for each core.
    pub workers: Option<NonZeroUsize>,
}

/// Requests under one path, and where they go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// Its name.
    pub name: String,
    /// The prefix that it serves, without a slash at the end. The root is the empty string.
    pub path: String,
    /// Where it sends requests.
    pub upstream: UpstreamUrl,
    /// The name of its breaker.
    pub breaker: String,
    /// Its answer when the upstream gives none.
    pub fallback: Option<Fallback>,
}

/// An upstream's address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpstreamUrl {
    /// Its host and port.
    pub authority: Authority,
    /// What replaces the route's prefix. With none, the path is passed on as it is.
    pub path: Option<String>,
}

impl fmt::Display for UpstreamUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}{}", self.authority, self.path.as_deref().unwrap_or_default())
    }
}

/// A fixed answer for when the upstream fails or the call is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// Its status.
    pub status: StatusCode,
    /// Its `Content-Type`.
    pub content_type: HeaderValue,
    /// Its body.
    pub body: Vec<u8>,
    /// The methods that get it.
    pub methods: Vec<Method>,
}
