//! Applying edits to the configuration's files while it runs.

mod files;

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use fusebox_config::{Config, Level, Loader, Report};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use self::files::{Stamp, Writers};
use crate::error::Error;
use crate::handle::Handle;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How many polls in a row must find the files unchanged before they are read.
const STEADY_POLLS: u32 = 2;

/// Watches a configuration's files, with the certificates and fallback files that they name, and
/// applies each edit to a sidecar. An edit that cannot run is logged, and changes nothing.
///
/// ```no_run
/// # use fusebox_sidecar::{Error, Reloader, Sidecar};
/// # async fn run() -> Result<(), Error> {
/// let (config, reloader) = Reloader::load(fusebox_config::Loader::new(), ["fusebox.yml"])?;
/// let sidecar = Sidecar::start(&config, &fusebox::Registry::new()).await?;
/// tokio::spawn(reloader.run(sidecar.handle(), std::future::pending));
/// sidecar.serve().await
/// # }
/// ```
#[derive(Debug)]
pub struct Reloader {
    loader: Loader,
    /// The configuration's own files.
    sources: Vec<PathBuf>,
    /// The stamps of `sources` when they were last applied.
    in_force: Vec<Stamp>,
    /// `sources`, and then the files that they name.
    watched: Vec<PathBuf>,
    /// The stamps of `watched` when they were last read, whether or not that was applied.
    last_read: Vec<Stamp>,
    writers: Writers,
}

/// Why an edit was not applied.
#[derive(Debug, thiserror::Error)]
enum Rejected {
    #[error("it has errors")]
    Invalid,
    #[error(
        "{} looks half-written, since it is now empty or stops in the middle of a line; end it with a newline, or force a reload (SIGHUP for `fusebox run`)",
        .0.display()
    )]
    Truncated(PathBuf),
    #[error(transparent)]
    CannotRun(#[from] Error),
}

impl Reloader {
    /// Adds `files` to `loader` and loads the configuration. Edits are noticed from this call on.
    pub fn load(
        loader: Loader,
        files: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Result<(Config, Self), Error> {
        let sources: Vec<PathBuf> = files.into_iter().map(Into::into).collect();
        let mut reloader = Self {
            loader: sources.iter().fold(loader, Loader::file),
            in_force: stamps(&sources),
            sources,
            watched: Vec::new(),
            last_read: Vec::new(),
            writers: Writers::of(&[]),
        };
        let config = reloader.loader.load()?;
        reloader.watch(reloader.in_force.clone(), &config.files);
        Ok((config, reloader))
    }

    /// Reloads when a file has changed, and each time that a future from `force` completes. A
    /// forced reload also accepts a file that looks half-written.
    ///
    /// Pass [`std::future::pending`] if nothing forces a reload.
    pub async fn run(mut self, sidecar: Handle, mut force: impl AsyncFnMut()) -> Infallible {
        loop {
            let is_forced = tokio::select! {
                () = force() => true,
                () = self.changed() => false,
            };
            match self.reload(&sidecar, is_forced).await {
                Ok(config) => {
                    tracing::info!("the configuration was reloaded");
                    if config.server != sidecar.0.server {
                        tracing::warn!(
                            "a setting of the process, such as an address, the log or a sink, has changed; that needs a restart, and until then the old value holds"
                        );
                    }
                }
                Err(rejected) => tracing::error!(
                    "the new configuration is not applied, and the old one stays: {rejected}"
                ),
            }
        }
    }

    /// Completes once a watched file has changed and its writer has finished.
    async fn changed(&self) {
        let mut last = self.last_read.clone();
        let mut steady = 0;
        while last == self.last_read || steady < STEADY_POLLS || self.writers.are_busy() {
            sleep(POLL_INTERVAL).await;
            let now = stamps(&self.watched);
            steady = if now == last { steady + 1 } else { 0 };
            last = now;
        }
    }

    /// Reads the files and applies them. Returns the configuration that is now in force.
    async fn reload(&mut self, sidecar: &Handle, is_forced: bool) -> Result<Config, Rejected> {
        let read = stamps(&self.sources);
        let loader = self.loader.clone();
        let report = off_runtime(move || loader.check()).await?;
        self.watch(read.clone(), report.files());
        log_problems(&report);

        let config = report.into_config().map_err(|_| Rejected::Invalid)?;
        let truncated = read
            .iter()
            .zip(&self.in_force)
            .position(|(now, before)| now.looks_truncated(before));
        if !is_forced && let Some(index) = truncated {
            return Err(Rejected::Truncated(self.sources[index].clone()));
        }
        let sidecar = sidecar.clone();
        let config = off_runtime(move || sidecar.reconfigure(&config).map(|()| config)).await??;
        self.in_force = read;
        Ok(config)
    }

    /// Watches all `files` that a load has read. `source_stamps` must have been taken before the
    /// load, so that a change during it is not missed.
    fn watch(&mut self, source_stamps: Vec<Stamp>, files: &[PathBuf]) {
        let mut named = files.to_vec();
        named.retain(|file| !self.sources.contains(file));
        self.last_read = [source_stamps, stamps(&named)].concat();
        self.watched = [self.sources.clone(), named].concat();
        self.writers = Writers::of(&self.last_read);
    }
}

/// Runs `work` on a blocking thread. Reading a large file or reconfiguring many keys takes a while,
/// and the runtime's threads may have messages to deliver.
async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    spawn_blocking(work)
        .await
        .map_err(|error| Error::Io(error.into()))
}

fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    paths.iter().map(|path| Stamp::of(path)).collect()
}

/// Logs each warning and error on one line, without its excerpt of the file.
fn log_problems(report: &Report) {
    for diagnostic in report.diagnostics() {
        if diagnostic.level > Level::Note {
            let text = diagnostic.to_string();
            tracing::warn!("{}", text.lines().next().unwrap_or_default());
        }
    }
}
