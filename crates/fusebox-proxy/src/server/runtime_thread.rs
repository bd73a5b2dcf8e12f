use std::convert::Infallible;
use std::io;

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

/// A thread that runs a single-threaded runtime. Dropping it stops the thread.
#[derive(Debug)]
pub(super) struct RuntimeThread {
    pub(super) runtime: Handle,
    _running: oneshot::Sender<Infallible>,
}

impl RuntimeThread {
    pub(super) fn start(name: &str) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let (running, stopped) = oneshot::channel();
        std::thread::Builder::new()
            .name(name.into())
            .spawn(move || runtime.block_on(stopped))?;
        Ok(Self {
            runtime: handle,
            _running: running,
        })
    }
}
