use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::sidecar::bind;

/// A service, running.
pub(super) struct Service {
    pub(super) address: SocketAddr,
    running: oneshot::Sender<()>,
    server: JoinHandle<io::Result<()>>,
}

/// The service, stopped. It keeps its port, where connections are refused.
pub(super) struct Stopped(TcpSocket);

impl Stopped {
    pub(super) fn on_a_free_port() -> io::Result<Self> {
        bind((Ipv4Addr::LOCALHOST, 0).into()).map(Self)
    }

    pub(super) fn start(self, app: Router) -> io::Result<Service> {
        let listener = self.0.listen(1024)?;
        let address = listener.local_addr()?;
        let (running, stopped) = oneshot::channel();
        let stopped = async { stopped.await.unwrap_or_default() };
        let server =
            tokio::spawn(axum::serve(listener, app).with_graceful_shutdown(stopped).into_future());
        Ok(Service { address, running, server })
    }
}

impl Service {
    pub(super) async fn stop(self) -> io::Result<Stopped> {
        drop(self.running);
        self.server.await??;
        bind(self.address).map(Stopped)
    }
}
