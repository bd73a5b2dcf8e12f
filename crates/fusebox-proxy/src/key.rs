//! Which of a keyed pattern's instances a request belongs to.

use std::net::{IpAddr, Ipv6Addr};

use aws_lc_rs::digest::{SHA256, digest};
use fusebox::Keyed;
use fusebox::keyed::PerKey;
use http::{HeaderMap, HeaderName};

/// A keyed pattern, and where a request's key is found.
#[derive(Clone, Debug)]
pub struct ByKey<P: PerKey> {
    /// The instances.
    pub keyed: Keyed<P>,
    /// Where the key is.
    pub source: KeySource,
}

/// What tells requests apart. Those that lack the header share the key `-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    /// The client's address or, for IPv6, its /64, all of which one client may have.
    ClientAddress,
    /// A digest of this header, since keys show in logs and it may be a credential.
    SecretHeader(HeaderName),
    /// This header, as it is.
    PlainHeader(HeaderName),
}

impl<P: PerKey> ByKey<P> {
    pub(crate) fn instance(&self, headers: &HeaderMap, client: IpAddr) -> P {
        let value = |name| {
            headers
                .get(name)
                .map(|it: &http::HeaderValue| it.as_bytes())
        };
        let key = match (&self.source, client) {
            (KeySource::ClientAddress, IpAddr::V4(address)) => Some(address.to_string()),
            (KeySource::ClientAddress, IpAddr::V6(address)) => Some(format!(
                "{}/64",
                Ipv6Addr::from_bits(address.to_bits() >> 64 << 64)
            )),
            (KeySource::SecretHeader(name), _) => value(name).and_then(|value| {
                let start = *digest(&SHA256, value).as_ref().first_chunk()?;
                Some(format!("{:016x}", u64::from_be_bytes(start)))
            }),
            (KeySource::PlainHeader(name), _) => {
                value(name).map(|it| it.escape_ascii().to_string())
            }
        };
        self.keyed.get(key.as_deref().unwrap_or("-"))
    }
}
