//! How things other than the patterns show up in metrics, in health and on the dashboard.
//!
//! ```
//! use fusebox::Registry;
//! use fusebox::component::{Component, Metric, Snapshot};
//!
//! #[derive(Debug)]
//! struct Outbox;
//!
//! impl Component for Outbox {
//!     fn snapshot(&self) -> Snapshot {
//!         const WAITING: Metric = Metric::gauge("waiting", "Letters that are not sent yet.");
//!         Snapshot::default().with(&WAITING, 3)
//!     }
//! }
//!
//! let registry = Registry::new();
//! registry.publish("outbox", "invoices", Outbox);
//! assert_eq!(registry.snapshots()[0].snapshot.figures[0].value, 3);
//! ```

use std::fmt::Debug;
use std::sync::Arc;

use crate::Breaker;
use crate::breaker::Override;

/// Something that a [`Registry`](crate::Registry) [publishes](crate::Registry::publish): a route or
/// a queue consumer, say.
pub trait Component: Debug + Send + Sync + 'static {
    /// How it is now. This is asked at each read of the metrics, so it must be quick.
    fn snapshot(&self) -> Snapshot;

    /// An operator has just [steered](crate::Registry::steer) this breaker.
    fn steered(&self, breaker: &Breaker, order: Override) {
        let _ = (breaker, order);
    }
}

impl<C: Component> Component for Arc<C> {
    fn snapshot(&self) -> Snapshot {
        C::snapshot(self)
    }

    fn steered(&self, breaker: &Breaker, order: Override) {
        C::steered(self, breaker, order);
    }
}

/// How a component is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Its health, if it has a say in the health of the whole.
    pub health: Option<Health>,
    /// What it is doing, in a few words.
    pub summary: String,
    /// The breaker that guards it.
    pub breaker: Option<String>,
    /// Its counts.
    pub figures: Vec<Figure>,
}

/// A snapshot, and whose it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Published {
    /// The kind of component, in `snake_case`.
    pub kind: &'static str,
    /// The component's name.
    pub name: String,
    /// How it is.
    pub snapshot: Snapshot,
}

/// Whether a component is doing its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// It is.
    Up,
    /// It is, but not as well as it should.
    Degraded,
    /// It is not, and someone should look.
    Down,
}

/// What a breaker or a rate limiter contributes to the health of the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HealthIndicator {
    /// Nothing.
    #[default]
    Off,
    /// Its state is shown, and never makes the whole unhealthy.
    Shown,
    /// The whole is down while it refuses calls.
    MayFail,
}

/// Something that is counted. It is exported as `fusebox_KIND_NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metric {
    /// Its name, in `snake_case`.
    pub name: &'static str,
    /// What it counts, in one line.
    pub help: &'static str,
    /// Whether it only goes up.
    pub is_counter: bool,
}

impl Metric {
    /// One that only goes up.
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            is_counter: true,
        }
    }

    /// One that goes up and down.
    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            is_counter: false,
        }
    }
}

/// A value of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Figure {
    /// What is counted.
    pub metric: &'static Metric,
    /// Which part of it, as the label `kind`. It is static so that labels cannot grow with traffic.
    pub kind: Option<&'static str>,
    /// The count.
    pub value: u64,
}

impl Snapshot {
    /// Adds a figure.
    pub fn with(mut self, metric: &'static Metric, value: u64) -> Self {
        self.figures.push(Figure {
            metric,
            kind: None,
            value,
        });
        self
    }

    /// Adds a figure for each part of a metric.
    pub fn with_kinds(
        mut self,
        metric: &'static Metric,
        values: impl IntoIterator<Item = (&'static str, u64)>,
    ) -> Self {
        let figure = |(kind, value)| Figure {
            metric,
            kind: Some(kind),
            value,
        };
        self.figures.extend(values.into_iter().map(figure));
        self
    }
}
