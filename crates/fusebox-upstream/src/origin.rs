use http::uri::Authority;

use crate::tls::ClientTls;

/// An upstream, and how to talk to it. Equal ones can share their connections.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Its host and port. The host is also the name that its certificate must have.
    pub authority: Authority,
    /// With none, it is spoken to in cleartext.
    pub tls: Option<ClientTls>,
    /// Its version of HTTP.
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
    /// Its host, without an IPv6 address's brackets, and its port.
    pub fn host_and_port(&self) -> (&str, u16) {
        let usual = if self.tls.is_some() { 443 } else { 80 };
        (
            self.authority.host().trim_matches(['[', ']']),
            self.authority.port_u16().unwrap_or(usual),
        )
    }

    /// Whether it speaks HTTP/2, or might once it is asked.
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
