use std::hash::Hash;

use super::Cache;
use crate::component::{Component, Metric, Snapshot};

const SIZE: Metric = Metric::gauge("size", "Values in the cache.");
const LOOKUPS: Metric = Metric::counter("lookups", "Lookups, by whether a fresh value was there.");
const FAILED_LOADS: Metric = Metric::counter("failed_loads", "Loads that failed.");
const SERVED_STALE: Metric = Metric::counter("served_stale", "Lookups that got an expired value.");

impl<K, V> Component for Cache<K, V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    fn snapshot(&self) -> Snapshot {
        let metrics = self.metrics();
        Snapshot::default()
            .with(&SIZE, metrics.size as u64)
            .with_kinds(&LOOKUPS, [("hit", metrics.hits), ("miss", metrics.misses)])
            .with(&FAILED_LOADS, metrics.failed_loads)
            .with(&SERVED_STALE, metrics.served_stale)
    }
}
