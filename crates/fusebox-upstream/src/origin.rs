use http::uri::Authority;

use crate::tls::ClientTls;

/// An upstream, and how to talk to it. Equal origins can share their connections.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The upstream's host and port. The host is also the name that its certificate must have.
    pub authority: Authority,
    /// The TLS settings, or `None` for cleartext.
    pub tls: Option<ClientTls>,
    /// The version of HTTP to use.
    pub protocol: Protocol,
}

/// A version of HTTP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// HTTP/2 if TLS negotiates it, and otherwise HTTP/1.1.
    #[default]
    Auto,
    /// HTTP/1.1.
    Http1,
    /// HTTP/2, in cleartext too.
    Http2,
}

impl Origin {
    /// Returns the host, without an IPv6 address's brackets, and the port.
    pub fn host_and_port(&self) -> (&str, u16) {
        let default_port = if self.tls.is_some() { 443 } else { 80 };
        (
            self.authority.host().trim_matches(['[', ']']),
            self.authority.port_u16().unwrap_or(default_port),
        )
    }

    /// Whether the upstream speaks HTTP/2, or might negotiate it.
    pub fn may_multiplex(&self) -> bool {
        self.protocol == Protocol::Http2 || self.protocol == Protocol::Auto && self.tls.is_some()
    }
}

impl From<Authority> for Origin {
    fn from(authority: Authority) -> Self {
        Self {
            authority,
            tls: None,
            protocol: Protocol::Auto,
        }
    }
}
