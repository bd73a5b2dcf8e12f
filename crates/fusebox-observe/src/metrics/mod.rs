//! Metrics, in the one form that every exporter takes.

pub(crate) mod writer;

use std::sync::Arc;

use smol_str::SmolStr;

/// One metric.
#[derive(Debug)]
pub(crate) struct Family {
    /// The name, without the `_total` of a counter.
    pub(crate) name: String,
    pub(crate) help: &'static str,
    pub(crate) kind: Kind,
    /// The user's labels.
    pub(crate) tags: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Counter,
    Gauge,
    Histogram,
}

/// One series at one moment. The points of a family are next to each other.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub(crate) family: Arc<Family>,
    pub(crate) instance: SmolStr,
    pub(crate) label: Option<Label>,
    /// The value, or a histogram's sum.
    pub(crate) value: f64,
    /// A histogram's upper bounds, each with its own count. The last bound is infinite.
    pub(crate) buckets: Vec<(f64, u64)>,
}

/// A label's name and value.
pub(crate) type Label = (&'static str, &'static str);

impl Point {
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let tags = self
            .family
            .tags
            .iter()
            .map(|(key, value)| (&**key, &**value));
        tags.chain(self.label).chain([("name", &*self.instance)])
    }

    /// How many durations a histogram holds.
    pub(crate) fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }
}

/// Groups points by their family.
pub(crate) fn families(points: &[Point]) -> impl Iterator<Item = (&Family, &[Point])> {
    let runs = points.chunk_by(|one, other| Arc::ptr_eq(&one.family, &other.family));
    runs.map(|run| (&*run[0].family, run))
}
