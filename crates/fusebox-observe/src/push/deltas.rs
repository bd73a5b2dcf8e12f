//! Converts totals to what was counted since the last push that arrived.

use std::collections::HashMap;
use std::time::SystemTime;

use smol_str::SmolStr;

use crate::metrics::{Kind, Label, Point};

type Series = (String, SmolStr, Option<Label>);

/// Each series as the sink last saw it. For an unseen series, the delta is the total.
pub(super) struct Baselines {
    by_series: HashMap<Series, (Point, SystemTime)>,
    started: SystemTime,
}

impl Baselines {
    pub(super) fn new() -> Self {
        Self {
            by_series: HashMap::new(),
            started: SystemTime::now(),
        }
    }

    /// Returns a point's delta, and the time from which it counts. A total that has gone down
    /// belongs to a new instance.
    pub(super) fn delta(&self, point: &Point) -> (Point, SystemTime) {
        let mut delta = point.clone();
        let Some((before, since)) = self.by_series.get(&series(point)) else {
            return (delta, self.started);
        };
        let has_grown = point.value >= before.value
            && point.buckets.len() == before.buckets.len()
            && point
                .buckets
                .iter()
                .zip(&before.buckets)
                .all(|(now, before)| now.1 >= before.1);
        if has_grown {
            delta.value -= before.value;
            delta
                .buckets
                .iter_mut()
                .zip(&before.buckets)
                .for_each(|(now, before)| now.1 -= before.1);
        }
        (delta, *since)
    }

    pub(super) fn advance(&mut self, points: &[Point], now: SystemTime) {
        let totals = points
            .iter()
            .filter(|point| point.family.kind != Kind::Gauge);
        self.by_series
            .extend(totals.map(|point| (series(point), (point.clone(), now))));
    }

    /// Forgets the series of instances that are gone.
    pub(super) fn keep_only(&mut self, points: &[Point]) {
        if !self.by_series.is_empty() {
            let kept = points
                .iter()
                .filter_map(|point| self.by_series.remove_entry(&series(point)));
            self.by_series = kept.collect();
        }
    }
}

fn series(point: &Point) -> Series {
    (
        point.family.name.clone(),
        point.instance.clone(),
        point.label,
    )
}
