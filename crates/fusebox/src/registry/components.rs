//! What a registry holds for monitoring alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Registry;
use crate::breaker::Override;
use crate::component::{Component, Published};
use crate::{Breaker, PatternKind};

/// Labels for metrics, by name.
pub type Tags = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub(super) struct Monitored {
    components: BTreeMap<(&'static str, String), Arc<dyn Component>>,
    tags: BTreeMap<Option<PatternKind>, Tags>,
}

impl Registry {
    /// The labels that metrics have already. A tag of one of these names is not applied.
    pub const OWN_LABELS: [&str; 4] = ["name", "kind", "state", "le"];

    /// Shows a component under a `kind` in `snake_case`, in place of any of the same kind and name.
    pub fn publish(&self, kind: &'static str, name: &str, component: impl Component) {
        self.contents
            .write()
            .monitored
            .components
            .insert((kind, name.into()), Arc::new(component));
    }

    /// Stops showing a component.
    pub fn withdraw(&self, kind: &'static str, name: &str) {
        self.contents
            .write()
            .monitored
            .components
            .remove(&(kind, name.into()));
    }

    /// A snapshot of each component, and of each cache, fallback and keyed pattern. Those of one
    /// kind are together, sorted by name.
    pub fn snapshots(&self) -> Vec<Published> {
        let contents = self.contents.read();
        let components = contents.monitored.components.iter();
        let mut all: Vec<_> = components
            .map(|((kind, name), it)| (*kind, name.clone(), it.clone()))
            .collect();
        for (name, instance) in contents.instances.values().flatten() {
            all.extend(
                instance
                    .as_component()
                    .map(|(kind, it)| (kind, name.clone(), it)),
            );
        }
        // A component may itself use the registry.
        drop(contents);
        let snapshot = |(kind, name, it): (_, _, Arc<dyn Component>)| Published {
            kind,
            name,
            snapshot: it.snapshot(),
        };
        all.into_iter().map(snapshot).collect()
    }

    /// Overrides a breaker on an operator's word, and tells the components, which may pass it on.
    pub fn steer(&self, breaker: &Breaker, order: Override) {
        breaker.obey(order);
        let components =
            Vec::from_iter(self.contents.read().monitored.components.values().cloned());
        for component in components {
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
        let layers = [None, pattern].into_iter().filter_map(|it| tags.get(&it));
        layers.flat_map(Tags::clone).collect()
    }
}
