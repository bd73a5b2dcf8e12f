use std::collections::BTreeSet;

use fusebox::{Pattern, Registry};
use serde_json::Value;

use crate::events::EventFormat;
use crate::health::Reports;
use crate::metrics::Point;

/// Reads one thing about all of a pattern's instances.
type Read<T> = fn(&Registry) -> T;

/// Everything that monitoring shows of one pattern. It has no default, so no part can be forgotten.
pub(crate) struct View {
    /// The JSON key that the pattern's instances are listed under, such as `rateLimiters`. In lower
    /// case it is also the actuator's path.
    pub(crate) plural: &'static str,
    /// Appends its metrics. Those that Resilience4j has too must have the same names and labels.
    pub(crate) metrics: fn(&Registry, &mut Vec<Point>),
    pub(crate) events: EventFormat,
    /// The names for `/actuator/PLURAL`.
    pub(crate) names: Option<Read<BTreeSet<String>>>,
    /// The reports for `/actuator/health`.
    pub(crate) health: Option<Read<Reports>>,
    /// The entries for `/fusebox/status`.
    pub(crate) status: Option<Read<Vec<Value>>>,
}

/// Returns the names of a pattern's instances.
pub(super) fn names<P: Pattern>(registry: &Registry) -> BTreeSet<String> {
    registry
        .all::<P>()
        .iter()
        .map(|instance| instance.name().into())
        .collect()
}
