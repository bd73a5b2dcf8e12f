//! What a cache does on a miss: one load for all callers, and a stale value if the load fails.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::loads::Waiter;
use super::{Cache, Cached};
use crate::events::{CallReport, EventKind};

impl<K, V> Cache<K, V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    pub(super) async fn miss<E: Send + Sync + 'static, F: Future<Output = Result<V, E>>>(
        &self,
        key: &K,
        load: impl FnOnce() -> F,
    ) -> Result<Cached<V>, Arc<E>> {
        self.0.misses.increment();
        self.0.core.routine(|| EventKind::CacheMiss);
        let mut load = Some(load);
        let error = loop {
            let waiter = self.0.loads.join(key);
            let as_leader = async {
                let Some(load) = load.take() else {
                    return std::future::pending().await;
                };
                self.load_as_leader(&waiter, key, load)
                    .await
                    .map_err(|error| Arc::new(error) as _)
            };
            match waiter
                .result
                .get_or_init(|| as_leader)
                .await
                .clone()
                .map_err(Arc::downcast)
            {
                Ok(value) => {
                    return Ok(Cached {
                        value,
                        is_stale: false,
                    });
                }
                Err(Ok(error)) => break error,
                // Another caller's load failed with another type of error, which is no use here.
                Err(Err(_)) => {}
            }
        };
        let stale_limit = self.0.core.lock().settings.stale_limit;
        let value = self.get_within_grace(stale_limit, key).ok_or(error)?;
        self.0
            .core
            .report(EventKind::ServedStale, |metrics| metrics.served_stale += 1);
        Ok(Cached {
            value,
            is_stale: true,
        })
    }

    async fn load_as_leader<E, F: Future<Output = Result<V, E>>>(
        &self,
        waiter: &Waiter<'_, K, V>,
        key: &K,
        load: impl FnOnce() -> F,
    ) -> Result<V, E> {
        // The previous load may have finished just after this caller's miss.
        if let Some(value) = self.get_within_grace(Duration::ZERO, key) {
            waiter.finish(|| ());
            return Ok(value);
        }
        let loaded = load().await;
        waiter.finish(|| match &loaded {
            Ok(value) => self
                .0
                .values
                .insert(key.clone(), (value.clone(), self.0.core.clock.now())),
            Err(_) => self
                .0
                .core
                .report(EventKind::Failure(CallReport::default()), |metrics| {
                    metrics.failed_loads += 1
                }),
        });
        loaded
    }
}
