use fusebox_config::Server;
use fusebox_upstream::tls::ServerTls;

/// How a [`Proxy`](super::Proxy) treats its clients.
#[derive(Clone, Debug)]
pub struct Options {
    /// The timeouts for clients and for shutting down, and whether to write the access log.
    pub server: Server,
    /// With none, clients speak cleartext.
    pub tls: Option<ServerTls>,
}
