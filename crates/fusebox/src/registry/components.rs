//! What a registry holds for monitoring alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use smol_str::SmolStr;

use super::Registry;
use crate::breaker::Override;
use crate::component::{Component, Published};
use crate::{Breaker, PatternKind};

/// Labels for metrics, by name.
pub type Tags = BTreeMap<String, String>;

/// A component's kind and name.
type Key = (&'static str, SmolStr);

#[derive(Debug, Default)]
pub(super) struct Monitored {
    components: BTreeMap<Key, Arc<dyn Component>>,
    tags: BTreeMap<Option<PatternKind>, Tags>,
}

impl Registry {
    /// The labels that metrics have already. A tag of one of these names is not applied.
    pub const OWN_LABELS: [&str; 4] = ["name", "kind", "state", "le"];

    /// Shows a component under a `kind` in `snake_case`, in place of any of the same kind and name.
    pub fn publish(&self, kind: &'static str, name: &str, component: impl Component) {
        // Bound to a name, so that the old component is dropped after the lock is released.
        let _replaced = self
            .contents
            .write()
            .monitored
            .components
            .insert((kind, name.into()), Arc::new(component));
    }

    /// Stops showing a component.
    pub fn withdraw(&self, kind: &'static str, name: &str) {
        // Bound to a name, so that the component is dropped after the lock is released.
        let _withdrawn = self
            .contents
            .write()
            .monitored
            .components
            .remove(&(kind, name.into()));
    }

    /// A snapshot of each component, and of each cache, fallback and keyed pattern. Those of one
    /// kind are together, sorted by name.
    pub fn snapshots(&self) -> Vec<Published> {
        let patterns = PatternKind::ALL
            .into_iter()
            .flat_map(|kind| self.instances(kind))
            .filter_map(|(name, instance)| {
                let (kind, component) = instance.as_component()?;
                Some(((kind, name), component))
            });
        self.components()
            .into_iter()
            .chain(patterns)
            .map(|((kind, name), component)| Published {
                kind,
                name: name.into(),
                snapshot: component.snapshot(),
            })
            .collect()
    }

    /// Overrides a breaker at an operator's request, and tells the components, which may pass it on.
    pub fn steer(&self, breaker: &Breaker, order: Override) {
        breaker.obey(order);
        for (_, component) in self.components() {
            component.steered(breaker, order);
        }
    }

    /// Sets the labels that the metrics of one pattern carry or, with `None`, that all metrics do.
    pub fn set_tags(&self, pattern: Option<PatternKind>, tags: Tags) {
        self.contents.write().monitored.tags.insert(pattern, tags);
    }

    /// The labels of all metrics, with those of `pattern` on top.
    pub fn tags(&self, pattern: Option<PatternKind>) -> Tags {
        let tags = &self.contents.read().monitored.tags;
        let layers = [None, pattern]
            .into_iter()
            .filter_map(|layer| tags.get(&layer));
        layers.flat_map(Tags::clone).collect()
    }

    fn components(&self) -> Vec<(Key, Arc<dyn Component>)> {
        self.copy_entries(|contents| Some(&contents.monitored.components))
    }
}
