//! The bulkhead.

use std::time::Duration;

use fusebox::bulkhead::Settings;
use fusebox::{Bulkhead, PatternKind};

use super::shared::keys::{POLICY_KEYS, STACK_TRACE_KEYS, events};
use super::shared::module::{BACKENDS, module};
use super::shared::wording::{excess_calls, plural};
use super::shared::{Configurable, Context, Module, Policy, Stage, Usage};
use crate::bind::kind::{ANY_DURATION, ONE_UP, ZERO_UP, name_or_block};
use crate::bind::{Block, Key, Keys, NameOrBlock, key, keys};

keys! {
    const OWN_KEYS;
    MAX_CALLS: u32 = key("maxConcurrentCalls", ONE_UP, "How many calls may run at once."),
        default Settings::default().max_calls;
    MAX_WAIT: Duration = key("maxWaitDuration", ANY_DURATION, "The longest that a call waits for a slot.").formerly("maxWaitTime"),
        default Settings::default().max_wait;
    MAX_WAITING: u32 = key("maxWaitingCalls", ZERO_UP, "How many calls may wait."),
        default Settings::default().max_waiting;
}

const KEYS: Keys = &[POLICY_KEYS, STACK_TRACE_KEYS, OWN_KEYS];

pub(crate) const STAGE_KEY: Key<NameOrBlock> = key("bulkhead", name_or_block(KEYS), "");

pub(super) const MODULE: Module = Module {
    stage: Some(Stage {
        key: STAGE_KEY,
        route: Usage::new(
            "The route's bulkhead; by default, the one of its name under `fusebox`, or else one of \
             1,024 calls.",
        )
        .built_in(|| Block::default().with(MAX_CALLS, 1024)),
        // The highest `concurrency` is 10,000, so a block that names no limit sets none.
        consumer: Usage::new("The consumer's bulkhead.")
            .base(|| Block::default().with(MAX_CALLS, 10_000)),
    }),
    ..module! {
        "bulkhead", PatternKind::Bulkhead, KEYS,
        alias BACKENDS, order "bulkheadAspectOrder" = 2_147_483_646
    }
};

impl Configurable for Bulkhead {
    fn build(Policy { block, .. }: &Policy, _: &mut Context<'_>) -> Option<Settings> {
        Some(Settings {
            max_calls: block.get(MAX_CALLS)?,
            max_wait: block.get(MAX_WAIT)?,
            max_waiting: block.get(MAX_WAITING)?,
            events: events(block)?,
        })
    }

    fn sentence(settings: &Settings) -> String {
        let calls = plural(settings.max_calls, "call");
        format!(
            "Lets {calls} run at once; {}.",
            excess_calls(settings.max_wait)
        )
    }
}
