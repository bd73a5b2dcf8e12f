//! Everything at a glance, for the dashboard and `fusebox status`. Times are in milliseconds.

mod breaker;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use fusebox::breaker::Histogram;
use fusebox::component::{Health, Published};
use serde::Serialize;
use serde_json::{Value, json};

use self::breaker::BreakerStatus;
pub(crate) use self::breaker::transitions;
use crate::health::status_of;
use crate::state::{AdminState, Shared};
use crate::units::{epoch_millis, millis};
use crate::{breakers, patterns};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    version: &'static str,
    now: u64,
    draining: bool,
    latency_bounds_ms: Vec<f64>,
    breakers: Vec<BreakerStatus>,
    /// The instances of the other patterns, such as `rateLimiters`.
    #[serde(flatten)]
    patterns: BTreeMap<&'static str, Vec<Value>>,
    components: Vec<Value>,
    actions: Vec<Value>,
}

pub(crate) async fn status(State(admin): Shared) -> Response {
    admin.read(|admin| Json(Status::of(admin))).await
}

impl Status {
    fn of(admin: &AdminState) -> Self {
        let registry = &admin.registry;
        let empty = Histogram::default();
        let bounds = empty
            .buckets()
            .map(|(bound, _)| bound)
            .filter(|bound| *bound != Duration::MAX);
        Self {
            version: env!("CARGO_PKG_VERSION"),
            now: epoch_millis(SystemTime::now()),
            draining: admin.readiness.is_draining(),
            latency_bounds_ms: bounds.map(millis).collect(),
            breakers: breakers::shown(registry)
                .iter()
                .map(breaker::status)
                .collect(),
            patterns: patterns::views()
                .filter_map(|view| Some((view.plural, view.status?(registry))))
                .collect(),
            components: registry.snapshots().into_iter().map(component).collect(),
            actions: admin
                .actions
                .iter()
                .map(|action| json!({"id": action.id, "label": action.label}))
                .collect(),
        }
    }
}

fn component(published: Published) -> Value {
    let snapshot = published.snapshot;
    let mut figures = json!({});
    for figure in snapshot.figures {
        let name = figure.metric.name;
        match figure.kind {
            Some(kind) => figures[name][kind] = figure.value.into(),
            None => figures[name] = figure.value.into(),
        }
    }
    json!({
        "kind": published.kind,
        "name": published.name,
        "health": status_of(snapshot.health.unwrap_or(Health::Up)),
        "summary": snapshot.summary,
        "breaker": snapshot.breaker,
        "figures": figures,
    })
}
