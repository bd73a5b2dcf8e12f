//! The loop that every sink shares.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use anyhow::{Error, anyhow};
use flate2::Compression;
use flate2::write::GzEncoder;
use fusebox::Registry;
use fusebox::component::{Component, Health, Metric, Snapshot};
use reqwest::header::CONTENT_ENCODING;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::Sink;
use super::deltas::Baselines;
use crate::collect::collect;
use crate::metrics::Point;

const POINTS_IN_A_REQUEST: usize = 1000;
const LAST_PUSH_TIMEOUT: Duration = Duration::from_secs(2);
const EXCERPT_BYTES: usize = 300;

impl Sink {
    /// Pushes until `stop`, and then once more, for 2 s at most. It shows in health and metrics as
    /// a component of the kind `sink`.
    pub async fn run(self, registry: Registry, stop: impl Future<Output = ()>) {
        let stats = Arc::new(Stats::default());
        registry.publish("sink", self.name, stats.clone());
        let mut pusher = Pusher {
            sink: Arc::new(self),
            registry,
            stats,
            baselines: Baselines::new(),
        };
        let pushing = async {
            loop {
                sleep(pusher.sink.interval).await;
                pusher.push().await;
            }
        };
        tokio::select! {
            () = pushing => {}
            () = stop => {}
        }
        _ = timeout(LAST_PUSH_TIMEOUT, pusher.push()).await;
    }
}

struct Pusher {
    sink: Arc<Sink>,
    registry: Registry,
    stats: Arc<Stats>,
    baselines: Baselines,
}

impl Pusher {
    /// Pushes once, and logs only the start and the end of a run of failures.
    async fn push(&mut self) {
        let pushed = self.try_push().await;
        let sink = self.sink.name;
        let count = if pushed.is_ok() {
            &self.stats.successes
        } else {
            &self.stats.failures
        };
        count.fetch_add(1, Relaxed);
        match (self.stats.is_failing.swap(pushed.is_err(), Relaxed), pushed) {
            (false, Err(error)) => {
                tracing::warn!(
                    sink,
                    error = error.root_cause().to_string(),
                    "cannot push metrics"
                )
            }
            (true, Ok(())) => tracing::info!(sink, "pushing metrics again"),
            _ => {}
        }
    }

    async fn try_push(&mut self) -> Result<(), Error> {
        let registry = self.registry.clone();
        let points = spawn_blocking(move || collect(&registry)).await?;
        let now = SystemTime::now();
        self.baselines.keep_only(&points);
        let mut rejection = None;
        for batch in points.chunks(POINTS_IN_A_REQUEST) {
            let (deltas, since): (Vec<_>, Vec<_>) = batch
                .iter()
                .map(|point| self.baselines.delta(point))
                .unzip();
            let sink = self.sink.clone();
            let body = spawn_blocking(move || sink.body(&deltas, &since, now)).await??;
            rejection = self.sink.send(body).await?.or(rejection);
            if self.sink.takes_deltas {
                self.baselines.advance(batch, now);
            }
        }
        rejection.map_or(Ok(()), Err)
    }
}

impl Sink {
    fn body(
        &self,
        points: &[Point],
        since: &[SystemTime],
        now: SystemTime,
    ) -> std::io::Result<Vec<u8>> {
        let body = self.format.encode(points, since, now);
        if !self.takes_gzip {
            return Ok(body);
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&body).and_then(|()| encoder.finish())
    }

    /// Sends one request. Fails if the points are worth sending again, and otherwise returns what
    /// the sink rejected, if anything.
    async fn send(&self, body: Vec<u8>) -> Result<Option<Error>, Error> {
        let mut request = self
            .client
            .post(self.url.clone())
            .headers(self.headers.clone());
        if self.takes_gzip {
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        let sent = request.timeout(self.timeout).body(body).send().await;
        let mut response = sent.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        let body = response.chunk().await.ok().flatten().unwrap_or_default();
        let excerpt = String::from_utf8_lossy(&body[..body.len().min(EXCERPT_BYTES)]);
        let error = || anyhow!("the sink responded {status}: {}", excerpt.trim());
        match status.as_u16() {
            206 | 400 | 413 | 422 => Ok(Some(error())),
            200..300 => Ok(self.format.partial_rejection(&body).map(Error::msg)),
            _ => Err(error()),
        }
    }
}

#[derive(Debug, Default)]
struct Stats {
    successes: AtomicU64,
    failures: AtomicU64,
    is_failing: AtomicBool,
}

impl Component for Stats {
    fn snapshot(&self) -> Snapshot {
        const UP: Metric = Metric::gauge("up", "0 while its pushes fail.");
        const PUSHES: Metric = Metric::counter("pushes", "Pushes of the metrics.");
        let (health, summary) = if self.is_failing.load(Relaxed) {
            (Health::Degraded, "its last push failed; the log says why")
        } else {
            (Health::Up, "")
        };
        let counts = [
            ("successful", self.successes.load(Relaxed)),
            ("failed", self.failures.load(Relaxed)),
        ];
        Snapshot {
            health: Some(health),
            summary: summary.into(),
            ..Snapshot::default()
        }
        .with(&UP, (health == Health::Up).into())
        .with_kinds(&PUSHES, counts)
    }
}
