//! The subscriber. `schedule`, `pace` and `gate` decide, `jobs` act, and `engine` joins them.

mod engine;
mod gate;
mod jobs;
mod monitor;
mod pace;
mod schedule;
mod stock;

use std::sync::Arc;
use std::time::Duration;

use fusebox::{Breaker, Pattern, Pipeline, TimeLimiter};

pub use monitor::{Metrics, Monitor};

use self::engine::Engine;
use self::jobs::Parts;
use crate::{Handler, Intake, Settings, Source};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);

/// Handles a source's messages while a breaker allows it. Its time is the breaker's clock.
#[derive(Debug)]
pub struct Subscriber<S> {
    source: S,
    breaker: Breaker,
    pipeline: Pipeline,
    settings: Settings,
    monitor: Monitor,
    random: fastrand::Rng,
}

impl<S: Source> Subscriber<S> {
    /// With the default settings, and 30 s for each attempt. Subscribers that share a breaker stop
    /// together, and probe with one message between them.
    pub fn new(source: S, breaker: Breaker) -> Self {
        let limiter = TimeLimiter::builder(breaker.name()).limit(DEFAULT_TIME_LIMIT);
        let limiter = limiter.clock(breaker.clock()).build();
        Self {
            source,
            monitor: Monitor { exchange: Arc::default(), breaker: breaker.clone() },
            breaker,
            pipeline: limiter.map_or_else(|_| Pipeline::builder().build(), Pipeline::from),
            settings: Settings::default(),
            random: fastrand::Rng::new(),
        }
    }

    /// Replaces its settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// What runs inside the breaker, in place of the default time limit: a retry, a rate limiter, a
    /// time limiter or a bulkhead. A message that one of them refuses waits, and has not failed.
    pub fn pipeline(self, pipeline: impl Into<Pipeline>) -> Self {
        Self { pipeline: pipeline.into(), ..self }
    }

    /// Fixes its random choices, for a test that must repeat.
    pub fn seed(self, seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), ..self }
    }

    /// A handle that outlives [`run`](Self::run).
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Runs until `stop`, then finishes what is running and hands back the rest.
    ///
    /// The handler's futures share this one's task, so spawn any work that blocks or computes for
    /// long. A panic in one is a failure. Dropping this future loses nothing, as a crash does not.
    pub async fn run(self, handler: impl Handler + Sync, stop: impl Future<Output = ()> + Send) {
        let Self { source, breaker, pipeline, settings, monitor, random } = self;
        let parts = Parts { source, handler, breaker, intake: Intake::new() };
        Engine::new(&parts, pipeline, schedule::Schedule::new(settings, random), monitor)
            .run(stop)
            .await;
    }
}
