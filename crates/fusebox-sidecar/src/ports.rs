//! The sockets that a sidecar listens on.

use std::io;
use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpSocket};

use crate::error::Error;

const BACKLOG: u32 = 4096;

/// A listening socket, and the address that it was given.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) listener: TcpListener,
    pub(crate) address: SocketAddr,
}

impl Port {
    /// Listens on `address`, which the configuration sets with `key`. The port is never shared, so
    /// a second Fusebox finds it in use.
    pub(crate) fn listen(address: SocketAddr, key: &'static str) -> Result<Self, Error> {
        Self::bind(address).map_err(|error| Error::Listen {
            address,
            key,
            error,
        })
    }

    fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()?
        } else {
            TcpSocket::new_v6()?
        };
        // On Unix this only allows a quick restart. On Windows it would allow sharing.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(Self {
            address: socket.local_addr()?,
            listener: socket.listen(BACKLOG)?,
        })
    }
}
