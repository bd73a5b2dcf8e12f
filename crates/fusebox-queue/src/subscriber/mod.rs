//! The subscriber. `schedule`, `held`, `pace` and `gate` decide, `jobs` act, and `engine` joins them.

mod attempt;
mod engine;
mod evidence;
mod gate;
mod held;
mod jobs;
mod monitor;
mod pace;
mod schedule;
mod unacked;

use std::sync::Arc;

use fusebox::{Breaker, Pattern, Pipeline};

pub use attempt::MAX_ATTEMPT_TIME;
pub use monitor::{HeldMessage, Metrics, Monitor};

use self::attempt::Attempts;
use self::engine::Engine;
use self::jobs::Parts;
use crate::{Handler, Intake, Settings, Source};

/// Handles a source's messages while a breaker allows it. Its time is the breaker's clock.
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
    /// With the default settings. Subscribers that share a breaker stop together, and probe with
    /// one message between them.
    pub fn new(source: S, breaker: Breaker) -> Self {
        Self {
            name: breaker.name().into(),
            source,
            monitor: Monitor {
                exchange: Arc::default(),
                breaker: breaker.clone(),
            },
            pipeline: Pipeline::builder().clock(breaker.clock()).build(),
            breaker,
            settings: Settings::default(),
            random: fastrand::Rng::new(),
        }
    }

    /// Sets the name that its dead letters carry. The default is the breaker's name.
    pub fn name(self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Replaces its settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// What runs inside the breaker: a retry, a rate limiter, a time limiter or a bulkhead. A
    /// message that one of them refuses waits, and has not failed.
    ///
    /// With no time limiter, an attempt counts as a failure after 30 s, but may still succeed until
    /// [`MAX_ATTEMPT_TIME`].
    pub fn pipeline(self, pipeline: impl Into<Pipeline>) -> Self {
        Self {
            pipeline: pipeline.into(),
            ..self
        }
    }

    /// Fixes its random choices, for a test that must repeat.
    pub fn seed(self, seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            ..self
        }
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
        let Self {
            name,
            source,
            breaker,
            pipeline,
            settings,
            monitor,
            random,
        } = self;
        let attempts = Attempts::new(handler, &breaker);
        let parts = Parts {
            name,
            source,
            attempts,
            breaker,
            intake: Intake::new(),
        };
        Engine::new(
            &parts,
            pipeline,
            schedule::Schedule::new(settings, random),
            monitor,
        )
        .run(stop)
        .await;
    }
}
