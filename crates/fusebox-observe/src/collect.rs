//! Reads a registry's metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use fusebox::Registry;
use fusebox::component::{Figure, Health, Metric, Snapshot};
use smol_str::SmolStr;

use crate::metrics::writer::{identifier, point, tags};
use crate::metrics::{Family, Kind, Point};
use crate::patterns;

/// Returns the metrics of every pattern, and then those of every component.
pub(crate) fn collect(registry: &Registry) -> Vec<Point> {
    let mut points = Vec::new();
    for view in patterns::views() {
        (view.metrics)(registry, &mut points);
    }
    points.extend(component_points(registry));
    points
}

fn component_points(registry: &Registry) -> impl Iterator<Item = Point> {
    let tags = tags(registry, None);
    let new_family = |component_kind: &str, metric: &Metric| {
        Arc::new(Family {
            name: identifier(&format!("fusebox_{component_kind}_{}", metric.name)),
            help: metric.help,
            kind: if metric.is_counter {
                Kind::Counter
            } else {
                Kind::Gauge
            },
            tags: tags.clone(),
        })
    };
    let mut by_family = BTreeMap::new();
    for published in registry.snapshots() {
        let instance = SmolStr::from(published.name);
        for figure in figures(published.snapshot) {
            let (family, points) = by_family
                .entry((published.kind, figure.metric.name))
                .or_insert_with(|| (new_family(published.kind, figure.metric), Vec::new()));
            let label = figure.kind.map(|kind| ("kind", kind));
            points.push(point(family, &instance, label, figure.value as f64));
        }
    }
    by_family.into_values().flat_map(|(_, points)| points)
}

/// Returns a component's figures. One that has a health gets an `up` gauge, unless it has its own.
fn figures(mut snapshot: Snapshot) -> Vec<Figure> {
    const UP: Metric = Metric::gauge("up", "0 while it is not doing its job.");
    if let Some(health) = snapshot.health
        && snapshot
            .figures
            .iter()
            .all(|figure| figure.metric.name != UP.name)
    {
        snapshot = snapshot.with(&UP, (health != Health::Down).into());
    }
    snapshot.figures
}
