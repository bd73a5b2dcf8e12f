//! The sidecar under test, which keeps its ports and its log across restarts.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use reqwest::Client;
use rustix::process::Signal;
use serde::Deserialize;
use tokio::task::block_in_place;

use crate::servers::{Bench, Server};

const CORES: &str = "0,1";

/// Where the log is kept after the run.
pub(crate) const LOG: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/soak.log");

pub(crate) struct Sidecar {
    pub(crate) server: Server,
    /// The exits that their signal does not explain, such as a crash before it.
    pub(crate) bad_exits: Vec<String>,
    bench: Bench,
}

impl Sidecar {
    pub(crate) fn start(config: &str) -> Self {
        let bench = Bench::new();
        let server = block_in_place(|| bench.start_fusebox(CORES, config));
        Self {
            server,
            bad_exits: Vec::new(),
            bench,
        }
    }

    pub(crate) fn reload(&self, config: &str) {
        self.bench.configure_fusebox(self.server.address, config);
    }

    pub(crate) fn stop(&mut self, signal: Signal) {
        let status = block_in_place(|| self.server.end(signal));
        let was_killed = signal == Signal::KILL && status.signal() == Some(signal.as_raw());
        if !status.success() && !was_killed {
            self.bad_exits
                .push(format!("after {signal:?}, the sidecar ended with {status}"));
        }
    }

    pub(crate) fn restart(&mut self, signal: Signal) {
        self.stop(signal);
        let Server { address, admin, .. } = self.server;
        self.server = block_in_place(|| self.bench.run_fusebox(CORES, address, admin));
    }

    /// Adds a line to the sidecar's log, so that its entries can be read beside their causes.
    pub(crate) fn log(&self, event: &str) {
        let path = self.bench.log_path(self.server.address);
        let mut log = fs::File::options().append(true).open(path).unwrap();
        log.write_all(format!("{:.6} soak: {event}\n", jiff::Timestamp::now()).as_bytes())
            .unwrap();
    }

    pub(crate) async fn held_ids(&self, consumer: &str) -> reqwest::Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Held {
            id: String,
        }
        // The client is not kept, since its connection would count among the descriptors.
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        let url = format!(
            "http://{}/fusebox/consumers/{consumer}/held",
            self.server.admin
        );
        let held: Vec<Held> = client
            .get(url)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?;
        Ok(held.into_iter().map(|message| message.id).collect())
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        _ = fs::copy(self.bench.log_path(self.server.address), LOG);
    }
}
