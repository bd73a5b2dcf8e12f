use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// A service that can be stopped and started again on one port.
pub(super) struct Service {
    pub(super) address: SocketAddr,
    app: Router,
    running: Option<oneshot::Sender<()>>,
    server: Option<JoinHandle<io::Result<()>>>,
    /// Keeps the port while the service is stopped. Connections to it are refused.
    socket: Option<TcpSocket>,
}

impl Service {
    pub(super) async fn on_a_free_port(app: Router) -> io::Result<Self> {
        let socket = bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        let mut service = Self {
            address,
            app,
            running: None,
            server: None,
            socket: Some(socket),
        };
        service.start().await.map(|()| service)
    }

    pub(super) async fn start(&mut self) -> io::Result<()> {
        if self.running.is_none() {
            // A stop that was cancelled has yet to finish.
            self.stop().await?;
        }
        let Some(socket) = self.socket.take() else {
            return Ok(());
        };
        let (running, stopped) = oneshot::channel();
        let server = axum::serve(socket.listen(1024)?, self.app.clone())
            .with_graceful_shutdown(async { stopped.await.unwrap_or_default() });
        self.running = Some(running);
        self.server = Some(tokio::spawn(server.into_future()));
        Ok(())
    }

    pub(super) async fn stop(&mut self) -> io::Result<()> {
        self.running = None;
        if let Some(server) = &mut self.server {
            server.await??;
            self.server = None;
            self.socket = Some(bind(self.address)?);
        }
        Ok(())
    }
}

/// Reserves an IPv4 `address` without listening on it.
fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    // On Unix this only allows a quick restart. On Windows it would allow sharing.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    Ok(socket)
}
