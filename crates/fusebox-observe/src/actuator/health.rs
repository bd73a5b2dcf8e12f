//! The health endpoints.

use std::collections::BTreeMap;

use axum::extract::{Path, State};
use axum::response::Response;
use fusebox::Registry;
use serde_json::json;

use crate::health::{DRAINING, Report, Reports, UP, status_of};
use crate::patterns;
use crate::problem::Problem;
use crate::state::{AdminState, Shared};

pub(super) async fn liveness() -> Report {
    Report::new(UP)
}

pub(super) async fn readiness(State(admin): Shared) -> Report {
    readiness_of(&admin)
}

pub(super) async fn overall(State(admin): Shared) -> Response {
    admin
        .read(|admin| {
            let mut report = Report::aggregate("components", &components(admin));
            report.fields["groups"] = json!(["liveness", "readiness"]);
            report
        })
        .await
}

pub(super) async fn component(State(admin): Shared, Path(name): Path<String>) -> Response {
    let unknown = Problem::unknown("health component", &name);
    admin
        .read(move |admin| components(admin).remove(&name).ok_or(unknown))
        .await
}

pub(super) async fn instance(
    State(admin): Shared,
    Path((group, name)): Path<(String, String)>,
) -> Response {
    let unknown = Problem::unknown("health component", &format!("{group}/{name}"));
    admin
        .read(move |admin| {
            groups(&admin.registry)
                .remove(&group)
                .and_then(|mut reports| reports.remove(&name))
                .ok_or(unknown)
        })
        .await
}

fn readiness_of(admin: &AdminState) -> Report {
    Report::new(if admin.readiness.is_draining() {
        DRAINING
    } else {
        UP
    })
}

/// Returns the report of each instance, grouped by its pattern or its kind of component.
fn groups(registry: &Registry) -> BTreeMap<String, Reports> {
    let mut groups: BTreeMap<String, Reports> = patterns::views()
        .filter_map(|view| Some((view.plural.into(), view.health?(registry))))
        .collect();
    for published in registry.snapshots() {
        if let Some(health) = published.snapshot.health {
            let details = json!({"summary": published.snapshot.summary});
            let group = groups.entry(format!("{}s", published.kind)).or_default();
            group.insert(
                published.name,
                Report::with_details(status_of(health), details),
            );
        }
    }
    groups
}

/// Returns what Spring calls the health's components: each group, liveness and readiness.
fn components(admin: &AdminState) -> Reports {
    let mut components: Reports = groups(&admin.registry)
        .into_iter()
        .map(|(name, parts)| (name, Report::aggregate("details", &parts)))
        .collect();
    components.insert("livenessState".into(), Report::new(UP));
    components.insert("readinessState".into(), readiness_of(admin));
    components
}
