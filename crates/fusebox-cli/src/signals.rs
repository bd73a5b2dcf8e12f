//! The signals that stop and reload the process. Each is caught from its `catch` on.

use std::future::pending;
use std::io;

use fusebox_sidecar::Sidecar;
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C, and on Unix SIGTERM too.
pub(crate) struct StopSignal {
    #[cfg(unix)]
    interrupt: Signal,
    #[cfg(unix)]
    terminate: Signal,
    #[cfg(windows)]
    interrupt: tokio::signal::windows::CtrlC,
}

impl StopSignal {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            interrupt: signal(SignalKind::interrupt())?,
            #[cfg(unix)]
            terminate: signal(SignalKind::terminate())?,
            #[cfg(windows)]
            interrupt: tokio::signal::windows::ctrl_c()?,
        })
    }

    pub(crate) async fn next(&mut self) {
        #[cfg(unix)]
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        #[cfg(windows)]
        self.interrupt.recv().await;
    }

    /// Runs `sidecar`. The first signal shuts it down gracefully, and a second aborts it.
    pub(crate) async fn serve(mut self, sidecar: Sidecar) -> Result<(), fusebox_sidecar::Error> {
        let handle = sidecar.handle();
        let forward_signals = async {
            self.next().await;
            handle.shut_down();
            self.next().await;
            handle.abort();
            pending().await
        };
        tokio::select! {
            served = sidecar.serve() => served,
            never = forward_signals => never,
        }
    }
}

/// SIGHUP, which forces a reload. Other systems have no such signal.
pub(crate) struct ReloadSignal(#[cfg(unix)] Signal);

impl ReloadSignal {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self(
            #[cfg(unix)]
            signal(SignalKind::hangup())?,
        ))
    }

    pub(crate) async fn next(&mut self) {
        #[cfg(unix)]
        if self.0.recv().await.is_some() {
            return;
        }
        pending().await
    }
}
