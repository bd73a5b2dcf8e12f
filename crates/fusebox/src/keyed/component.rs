//! A keyed pattern's figures. No key is ever a label, since anyone may make keys up.

use super::{Keyed, PerKey};
use crate::component::{Component, Metric, Snapshot};

const KEYS: Metric = Metric::gauge("keys", "Keys that it remembers.");
const REFUSING: Metric = Metric::gauge("refusing_keys", "Keys whose calls are being held back.");
const EVICTIONS: Metric = Metric::counter("evictions", "Keys that it forgot to make room.");

impl<P: PerKey> Component for Keyed<P> {
    fn snapshot(&self) -> Snapshot {
        let metrics = self.metrics();
        Snapshot::default()
            .with(&KEYS, metrics.keys as u64)
            .with(
                &REFUSING,
                self.instances().filter(P::is_refusing).count() as u64,
            )
            .with(&EVICTIONS, metrics.evictions)
    }
}
