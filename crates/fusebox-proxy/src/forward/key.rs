//! Which of a keyed pattern's instances a request belongs to.

use std::net::{IpAddr, Ipv6Addr};

use aws_lc_rs::digest::{SHA256, digest};
use fusebox::Keyed;
use fusebox::keyed::PerKey;
use fusebox_config::KeyBy;
use http::HeaderMap;

/// A keyed pattern, and where a request's key is found.
#[derive(Clone, Debug)]
pub(super) struct ByKey<P: PerKey> {
    pub(super) keyed: Keyed<P>,
    pub(super) key_by: KeyBy,
}

impl<P: PerKey> ByKey<P> {
    /// Requests that lack the header share the key `-`.
    pub(super) fn instance(&self, headers: &HeaderMap, client: IpAddr) -> P {
        let key = match &self.key_by {
            KeyBy::ClientAddress => Some(address_key(client)),
            KeyBy::Header {
                name,
                is_shown: true,
            } => headers
                .get(name)
                .map(|value| value.as_bytes().escape_ascii().to_string()),
            KeyBy::Header {
                name,
                is_shown: false,
            } => headers
                .get(name)
                .and_then(|value| secret_key(value.as_bytes())),
        };
        self.keyed.get(key.as_deref().unwrap_or("-"))
    }
}

/// An IPv6 address is keyed by its /64, all of which one client may have.
fn address_key(client: IpAddr) -> String {
    match client {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("{}/64", Ipv6Addr::from_bits(address.to_bits() >> 64 << 64)),
    }
}

/// Returns a digest of the value, since keys show in logs and the value may be a credential.
fn secret_key(value: &[u8]) -> Option<String> {
    let start = *digest(&SHA256, value).as_ref().first_chunk()?;
    Some(format!("{:016x}", u64::from_be_bytes(start)))
}
