//! Keys that several patterns have.

use fusebox::component::HealthIndicator;
use fusebox::events::EventSettings;

use crate::bind::kind::{FLAG, JVM_ONLY, WORD, whole};
use crate::bind::{Block, Text, key, keys};

keys! {
    /// The keys that every config and instance has.
    pub(crate) const POLICY_KEYS;
    BASE_CONFIG: Text = key("baseConfig", WORD, "The config to inherit from.");
    EVENT_BUFFER: u32 = key("eventConsumerBufferSize", whole(1, 1_000_000), "How many events of each sort to keep."),
        default EventSettings::default().buffer;
    ROUTINE_EVENTS: bool = key("subscribeForEvents", FLAG, "Report successes, refusals and the like as events too."),
        default EventSettings::default().routine;
}

keys! {
    pub(crate) const HEALTH_KEYS;
    SHOWS_HEALTH: bool = key("registerHealthIndicator", FLAG, "Show the instance in `/actuator/health`."),
        default false;
    MAY_FAIL_HEALTH: bool = key("allowHealthIndicatorToFail", FLAG, "Make `/actuator/health` fail while the instance is open, or at its limit."),
        default false;
}

keys! {
    pub(crate) const STACK_TRACE_KEYS;
    STACK_TRACES: () = key("writableStackTraceEnabled", JVM_ONLY, "");
}

pub(crate) fn events(block: &Block) -> Option<EventSettings> {
    Some(EventSettings {
        buffer: block.get(EVENT_BUFFER)?,
        routine: block.flag(ROUTINE_EVENTS),
    })
}

pub(crate) fn health(block: &Block) -> HealthIndicator {
    match (block.flag(SHOWS_HEALTH), block.flag(MAY_FAIL_HEALTH)) {
        (false, _) => HealthIndicator::Off,
        (true, false) => HealthIndicator::Shown,
        (true, true) => HealthIndicator::MayFail,
    }
}
