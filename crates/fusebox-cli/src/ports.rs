//! The sockets that a sidecar serves.

use std::io;
use std::net::SocketAddr;

use fusebox::Registry;
use fusebox_config::Server;
use fusebox_observe::Admin;
use tokio::net::{TcpListener, TcpSocket};

use crate::error::Error;

const BACKLOG: u32 = 4096;

#[derive(Debug)]
pub(crate) struct Ports {
    pub(crate) routes: TcpListener,
    pub(crate) admin: TcpListener,
    pub(crate) admin_api: Admin,
}

impl Ports {
    pub(crate) fn take(server: &Server, registry: &Registry) -> Result<Self, Error> {
        let token = server.admin_token.as_ref().map_or("", |token| &token.0);
        Ok(Self {
            routes: listen(server.listen, "`fusebox.listen` or `--listen`")?,
            admin: listen(server.admin_listen, "`fusebox.admin.listen` or `--admin`")?,
            admin_api: Admin::new(registry).token(token).dashboard_at_root(),
        })
    }
}

/// A socket that holds `address`. It never shares it, so a second Fusebox finds it in use.
pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    // On Unix this only allows a quick restart. On Windows it would allow sharing.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    Ok(socket)
}

fn listen(address: SocketAddr, setting: &'static str) -> Result<TcpListener, Error> {
    let listener = bind(address).and_then(|socket| socket.listen(BACKLOG));
    listener.map_err(|error| Error::Listen {
        address,
        setting,
        error,
    })
}
