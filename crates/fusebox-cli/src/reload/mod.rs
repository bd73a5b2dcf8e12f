//! Applying edits to the configuration while it runs.

mod files;

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use fusebox_config::{Config, Level, Loader};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use self::files::{Stamp, Writers};
use crate::error::Error;
use crate::sidecar::Sidecar;
use crate::signals::Hangups;
use crate::telemetry::log_diagnostic;

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// How many looks in a row must find the files the same before they are read.
const STEADY_LOOKS: u32 = 2;

/// The configuration in force, and what its files were like when they were read.
pub(crate) struct Reloader {
    loader: Loader,
    pub(crate) config: Config,
    sources: Vec<PathBuf>,
    /// The sources, and then the files that they name.
    watched: Vec<PathBuf>,
    in_force: Vec<Stamp>,
    tried: Vec<Stamp>,
    writers: Writers,
}

impl Reloader {
    pub(crate) fn load(loader: Loader, sources: Vec<PathBuf>) -> Result<Self, Error> {
        let in_force = stamps(&sources);
        let config = loader.load()?;
        let mut reloader = Self {
            loader,
            watched: config.files.clone(),
            config,
            sources,
            tried: Vec::new(),
            writers: Writers::of(&[]),
            in_force,
        };
        reloader.note_tried(reloader.in_force.clone());
        Ok(reloader)
    }

    /// Reloads on SIGHUP, and when a file has changed.
    pub(crate) async fn run(mut self, sidecar: &Sidecar, mut hangups: Hangups) -> Infallible {
        let started_with = self.config.server.clone();
        loop {
            let is_forced = tokio::select! {
                () = hangups.next() => true,
                () = self.changed() => false,
            };
            if self.reload(sidecar, is_forced).await && self.config.server != started_with {
                tracing::warn!(
                    "a setting of the process, such as an address, the log or a sink, has changed; that needs a restart, and until then the old value holds"
                );
            }
        }
    }

    async fn changed(&self) {
        let mut last = self.tried.clone();
        let mut steady = 0;
        while last == self.tried || steady < STEADY_LOOKS || self.writers.are_busy() {
            sleep(LOOK_EVERY).await;
            let now = stamps(&self.watched);
            steady = if now == last { steady + 1 } else { 0 };
            last = now;
        }
    }

    /// Whether the files are now in force.
    async fn reload(&mut self, sidecar: &Sidecar, is_forced: bool) -> bool {
        let read = stamps(&self.sources);
        let loader = self.loader.clone();
        let cut_off = read
            .iter()
            .zip(&self.in_force)
            .position(|(now, before)| now.looks_cut_off(before));
        let Ok(report) = spawn_blocking(move || loader.check()).await else {
            return false;
        };
        self.watched = report.files().into();
        self.note_tried(read.clone());
        report
            .diagnostics()
            .iter()
            .filter(|it| it.level > Level::Note)
            .for_each(log_diagnostic);

        let applied = match (report.into_config(), cut_off.filter(|_| !is_forced)) {
            (Err(_), _) => Err("it has errors".into()),
            (Ok(_), Some(file)) => Err(format!(
                "{} looks half-written, since it is now empty or stops in the middle of a line; end it with a newline, or send SIGHUP",
                self.sources[file].display()
            )),
            (Ok(config), None) => sidecar
                .replace(&self.config, &config)
                .map(|()| config)
                .map_err(|it| it.to_string()),
        };
        match applied {
            Ok(config) => (self.config, self.in_force) = (config, read),
            Err(why) => {
                tracing::error!(
                    "the new configuration is not applied, and the old one stays: {why}"
                );
                return false;
            }
        }
        tracing::info!("the configuration was reloaded");
        true
    }

    /// The sources are stamped before they are read, so that no later change can be missed.
    fn note_tried(&mut self, sources: Vec<Stamp>) {
        self.tried = [sources, stamps(&self.watched[self.sources.len()..])].concat();
        self.writers = Writers::of(&self.tried);
    }
}

fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    paths.iter().map(|path| Stamp::of(path)).collect()
}
