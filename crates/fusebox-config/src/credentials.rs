use std::fmt;

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

/// Certificates, as PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Tls {
    /// Those to trust, in place of the system's.
    pub roots: Option<String>,
    /// A chain to present, and its private key.
    pub identity: Option<(String, Secret)>,
}
