//! What monitoring shows of retries.

use fusebox::events::EventKind;
use fusebox::{Registry, Retry};
use serde_json::{Value, json};

use super::view::{View, names};
use crate::events::buffer::buffers;
use crate::events::{EventFormat, error_message};
use crate::metrics::Kind::Counter;
use crate::metrics::Point;
use crate::metrics::writer::Writer;

pub(super) const VIEW: View = View {
    plural: "retries",
    metrics,
    events: EventFormat {
        singular: "retry",
        types: &["RETRY", "SUCCESS", "ERROR", "IGNORED_ERROR"],
        type_of: |kind| match kind {
            EventKind::Retrying { .. } => Some("RETRY"),
            EventKind::Recovered { .. } => Some("SUCCESS"),
            EventKind::GaveUp { .. } => Some("ERROR"),
            EventKind::Ignored(_) => Some("IGNORED_ERROR"),
            _ => None,
        },
        fields: event_fields,
        buffers: buffers::<Retry>,
    },
    names: Some(names::<Retry>),
    health: None,
    status: None,
};

fn metrics(registry: &Registry, points: &mut Vec<Point>) {
    let mut writer = Writer::new(registry, points, Retry::metrics);
    writer.counts(
        Counter,
        "resilience4j_retry_calls",
        "Calls, by how they ended.",
        |retry| {
            [
                ("successful_without_retry", retry.succeeded_at_once),
                ("successful_with_retry", retry.succeeded_after_retry),
                ("failed_without_retry", retry.failed_without_retry),
                ("failed_with_retry", retry.gave_up),
            ]
        },
    );
    writer.counts(
        Counter,
        "fusebox_retry_retries",
        "Further attempts, and those that the budget did not allow.",
        |retry| [("made", retry.retries), ("over_budget", retry.over_budget)],
    );
}

fn event_fields(kind: &EventKind) -> Value {
    let (attempts, error) = match kind {
        EventKind::Retrying {
            attempts, error, ..
        }
        | EventKind::GaveUp {
            attempts, error, ..
        } => (*attempts, Some(error_message(error.as_ref()))),
        EventKind::Recovered { attempts } => (*attempts, None),
        EventKind::Ignored(call) => (0, Some(error_message(call.error.as_ref()))),
        _ => (0, None),
    };
    json!({"errorMessage": error, "numberOfAttempts": attempts})
}
