//! A breaker's block to its settings.

use std::sync::LazyLock;
use std::time::Duration;

use fusebox::breaker::{HalfOpenLimit, Settings, State};

use super::backoff::Schedule;
use super::error_types::FilterKeys;
use super::inherit::Policy;
use super::{Context, events, health, rules};
use crate::bind;
use crate::diagnostic::Findings;
use crate::schema::{self, breaker};
use crate::value::{Block, Value};

pub(super) const WAIT: &str = "waitDurationInOpenState";

const SCHEDULE: Schedule = Schedule {
    wait: WAIT,
    cap: "exponentialMaxWaitDurationInOpenState",
    keeps_parents: false,
};

const FILTER: FilterKeys = FilterKeys {
    record: &["recordExceptions", "onErrorTypes"],
    record_predicate: "recordFailurePredicate",
    result_predicate: "recordResultPredicate",
};

static DEFAULTS: LazyLock<[Block; 6]> = LazyLock::new(|| {
    breaker::RULES.map(|(_, keys)| bind::defaults(&[breaker::SHARED, keys].concat()))
});

/// Leaves the block with the keys of its own rule only, and fills in their defaults.
pub(super) fn complete(block: &mut Block, findings: &mut Findings) {
    let chosen = block.text("rule").unwrap_or("rate").to_owned();
    for (index, (rule, keys)) in breaker::RULES.into_iter().enumerate() {
        if rule == chosen {
            block.inherit(&DEFAULTS[index]);
            continue;
        }
        // A block that picks a rule cannot help inheriting the keys of its parent's.
        let picked_at = block
            .get("rule")
            .filter(|it| !it.origin.is_default())
            .map_or(u8::MAX, |it| it.distance);
        for key in schema::each(keys) {
            if let Some(idle) = block
                .0
                .remove(key.name)
                .filter(|it| it.distance <= picked_at && !it.origin.is_default())
            {
                let message = format!(
                    "`{}` has no effect with the rule `{chosen}`; it needs `rule: {rule}`",
                    key.name
                );
                findings.warning(&idle.origin, message);
            }
        }
    }
    rules::derive_shared_keys(block, findings);
}

/// There are none if a value is invalid, which has been reported.
pub(super) fn settings(
    Policy { block, origin }: &Policy,
    context: &mut Context<'_>,
) -> Option<Settings> {
    let errors = context.error_types.filter(block, &FILTER, context.findings);
    let rule = rules::rule(block, origin, context.findings);
    let open_wait = SCHEDULE.backoff(block, context.findings);
    let half_open_limit = HalfOpenLimit {
        after: block.duration("maxWaitDurationInHalfOpenState")?,
        then: state(block.text("transitionToStateAfterWaitDuration")?)?,
    };
    // Each of several Sentinel rules has a wait of its own.
    let has_several_waits = matches!(block.value("moreRules"), Some(Value::Block(_)));
    Some(Settings {
        rule: rule?,
        open_wait: Some(open_wait?).filter(|_| !has_several_waits),
        automatic_half_open: block.flag("automaticTransitionFromOpenToHalfOpenEnabled"),
        half_open_limit: Some(half_open_limit).filter(|it| it.after >= Duration::from_millis(1)),
        probe_timeout: block.duration("probeTimeout")?,
        initial_state: state(block.text("initialState")?)?,
        errors,
        events: events(block)?,
        latency: true,
        health: health(block),
    })
}

fn state(name: &str) -> Option<State> {
    State::ALL.into_iter().find(|state| state.as_str() == name)
}
