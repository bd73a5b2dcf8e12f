//! The subscriber. `schedule`, `held`, `flow` and `gate` decide, `jobs` act, and `engine` joins
//! them.

mod attempt;
mod engine;
mod evidence;
mod flow;
mod gate;
mod held;
mod jobs;
mod monitor;
mod runner;
mod schedule;
mod unacked;

use std::sync::Arc;

use fusebox::{Breaker, Pattern, Pipeline};

pub use monitor::{HeldMessage, Metrics, Monitor};
pub use runner::MAX_ATTEMPT_TIME;

use self::engine::Engine;
use self::jobs::Resources;
use self::runner::Runner;
use crate::{Handler, Intake, Settings, Source};

/// Handles a source's messages while a breaker allows it. It keeps time by the breaker's clock.
#[derive(Debug)]
pub struct Subscriber<S> {
    name: Arc<str>,
    source: S,
    breaker: Breaker,
    pipeline: Pipeline,
    settings: Settings,
    monitor: Monitor,
    random: fastrand::Rng,
}

impl<S: Source> Subscriber<S> {
    /// Creates a subscriber with the default settings. Subscribers that share a breaker stop
    /// together, and probe with one message between them.
    pub fn new(source: S, breaker: Breaker) -> Self {
        Self {
            name: breaker.name().into(),
            source,
            monitor: Monitor {
                shared: Arc::default(),
                breaker: breaker.clone(),
            },
            pipeline: Pipeline::builder().clock(breaker.clock()).build(),
            breaker,
            settings: Settings::default(),
            random: fastrand::Rng::new(),
        }
    }

    /// Sets the consumer name that dead letters carry. The default is the breaker's name.
    pub fn name(self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Replaces the subscriber's settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Sets the patterns that run inside the breaker: a retry, a rate limiter, a time limiter or a
    /// bulkhead. A message that one of them refuses waits, and has not failed.
    ///
    /// With no time limiter, an attempt counts as a failure after 30 s, but may still succeed until
    /// [`MAX_ATTEMPT_TIME`].
    pub fn pipeline(self, pipeline: impl Into<Pipeline>) -> Self {
        Self {
            pipeline: pipeline.into(),
            ..self
        }
    }

    /// Seeds the subscriber's random choices, for a test that must repeat.
    pub fn seed(self, seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            ..self
        }
    }

    /// Returns a handle for watching the subscriber, which outlives [`run`](Self::run).
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Runs until `stop`, then finishes what is running and hands back the rest.
    ///
    /// The handler's futures share this future's task, so spawn any work that blocks or computes for
    /// long. A panic in the handler is a failure. Dropping this future loses no message.
    pub async fn run(self, handler: impl Handler + Sync, stop: impl Future<Output = ()> + Send) {
        let Self {
            name,
            source,
            breaker,
            pipeline,
            settings,
            monitor,
            random,
        } = self;
        let runner = Runner::new(handler, &breaker);
        let resources = Resources {
            name,
            source,
            runner,
            breaker,
            intake: Intake::new(),
        };
        Engine::new(
            &resources,
            pipeline,
            schedule::Schedule::new(settings, random),
            monitor,
        )
        .run(stop)
        .await;
    }
}
