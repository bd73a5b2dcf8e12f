//! What monitoring shows of rate limiters.

use fusebox::component::HealthIndicator;
use fusebox::events::EventKind;
use fusebox::{Keyed, Pattern, RateLimiter, Registry};
use serde_json::{Value, json};

use super::view::{View, names};
use crate::events::buffer::buffers;
use crate::events::{EventFormat, no_fields};
use crate::health::{DOWN, Report, UNKNOWN, UP};
use crate::metrics::Kind::{Counter, Gauge};
use crate::metrics::Point;
use crate::metrics::writer::Writer;
use crate::units::millis;

pub(super) const VIEW: View = View {
    plural: "rateLimiters",
    metrics,
    events: EventFormat {
        singular: "rateLimiter",
        types: &["SUCCESSFUL_ACQUIRE", "FAILED_ACQUIRE", "DRAINED"],
        type_of: |kind| match kind {
            EventKind::Admitted => Some("SUCCESSFUL_ACQUIRE"),
            EventKind::Refused => Some("FAILED_ACQUIRE"),
            _ => None,
        },
        fields: no_fields,
        buffers: buffers::<RateLimiter>,
    },
    names: Some(|registry| {
        &names::<RateLimiter>(registry) | &names::<Keyed<RateLimiter>>(registry)
    }),
    health: Some(|registry| registry.all().iter().filter_map(health).collect()),
    status: Some(|registry| registry.all().iter().map(status).collect()),
};

fn metrics(registry: &Registry, points: &mut Vec<Point>) {
    let mut writer = Writer::new(registry, points, RateLimiter::metrics);
    writer.single(
        Gauge,
        "resilience4j_ratelimiter_available_permissions",
        "Permits that are available now.",
        |limiter| limiter.available as f64,
    );
    writer.single(
        Gauge,
        "resilience4j_ratelimiter_waiting_threads",
        "Calls that wait for a permit.",
        |limiter| limiter.waiting as f64,
    );
    writer.counts(
        Counter,
        "fusebox_ratelimiter_calls",
        "Permits granted, and calls refused.",
        |limiter| [("granted", limiter.granted), ("refused", limiter.refusals)],
    );
}

fn health(limiter: &RateLimiter) -> Option<(String, Report)> {
    let metrics = limiter.metrics();
    let settings = limiter.settings();
    let status = match settings.health {
        HealthIndicator::Off => return None,
        _ if metrics.available > 0 || metrics.waiting == 0 => UP,
        _ if metrics.next_wait <= settings.max_wait => UNKNOWN,
        HealthIndicator::Shown => "RATE_LIMITED",
        HealthIndicator::MayFail => DOWN,
    };
    let details = json!({
        "availablePermissions": metrics.available,
        "numberOfWaitingThreads": metrics.waiting,
    });
    Some((limiter.name().into(), Report::with_details(status, details)))
}

fn status(limiter: &RateLimiter) -> Value {
    let metrics = limiter.metrics();
    let settings = limiter.settings();
    json!({
        "name": limiter.name(),
        "limit": settings.limit,
        "periodMs": millis(settings.period),
        "isShared": settings.is_shared,
        "available": metrics.available,
        "waiting": metrics.waiting,
        "granted": metrics.granted,
        "refusals": metrics.refusals,
    })
}
