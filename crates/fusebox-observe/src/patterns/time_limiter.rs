//! What monitoring shows of time limiters.

use fusebox::events::EventKind;
use fusebox::{Registry, TimeLimiter};

use super::view::{View, names};
use crate::events::buffer::buffers;
use crate::events::{EventFormat, no_fields};
use crate::metrics::Kind::Counter;
use crate::metrics::Point;
use crate::metrics::writer::Writer;

pub(super) const VIEW: View = View {
    plural: "timeLimiters",
    metrics,
    events: EventFormat {
        singular: "timeLimiter",
        types: &["SUCCESS", "TIMEOUT", "ERROR"],
        type_of: |kind| match kind {
            EventKind::Success(_) => Some("SUCCESS"),
            EventKind::TimedOut => Some("TIMEOUT"),
            EventKind::Failure(_) => Some("ERROR"),
            _ => None,
        },
        fields: no_fields,
        buffers: buffers::<TimeLimiter>,
    },
    names: Some(names::<TimeLimiter>),
    health: None,
    status: None,
};

fn metrics(registry: &Registry, points: &mut Vec<Point>) {
    let mut writer = Writer::new(registry, points, TimeLimiter::metrics);
    writer.counts(
        Counter,
        "resilience4j_timelimiter_calls",
        "Calls, by how they ended.",
        |limiter| {
            [
                ("successful", limiter.successes),
                ("failed", limiter.failures),
                ("timeout", limiter.timeouts),
            ]
        },
    );
}
