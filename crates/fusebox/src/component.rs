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
    /// Returns the component's current state. This is called at each read of the metrics, so it
    /// must be quick.
    fn snapshot(&self) -> Snapshot;

    /// Called when an operator has just [steered](crate::Registry::steer) this breaker.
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

/// A component's state at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// The component's health, if it affects the overall health.
    pub health: Option<Health>,
    /// What the component is doing, in a few words.
    pub summary: String,
    /// The breaker that guards the component.
    pub breaker: Option<String>,
    /// The values of the component's metrics.
    pub figures: Vec<Figure>,
}

/// A snapshot, with the kind and name of its component.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Published {
    /// The kind of component, in `snake_case`.
    pub kind: &'static str,
    /// The component's name.
    pub name: String,
    /// The component's state.
    pub snapshot: Snapshot,
}

/// Whether a component is doing its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// The component is working.
    Up,
    /// The component is working, but not as well as it should.
    Degraded,
    /// The component is not working, and needs attention.
    Down,
}

/// What a breaker or a rate limiter contributes to the overall health.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HealthIndicator {
    /// The pattern is not shown.
    #[default]
    Off,
    /// The pattern's state is shown, and never affects the overall health.
    Shown,
    /// The overall health is down while the pattern refuses calls.
    MayFail,
}

/// A metric's definition. It is exported as `fusebox_KIND_NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metric {
    /// The metric's name, in `snake_case`.
    pub name: &'static str,
    /// What the metric counts, in one line.
    pub help: &'static str,
    /// Whether the metric only goes up.
    pub is_counter: bool,
}

impl Metric {
    /// A metric that only goes up.
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            is_counter: true,
        }
    }

    /// A metric that goes up and down.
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
    /// The metric that this is a value of.
    pub metric: &'static Metric,
    /// The value of the label `kind`. It is static so that labels cannot grow with traffic.
    pub kind: Option<&'static str>,
    /// The value.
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
