//! The time limiter.

use std::time::Duration;

use fusebox::time_limiter::Settings;
use fusebox::{PatternKind, TimeLimiter};

use super::shared::keys::{POLICY_KEYS, events};
use super::shared::module::module;
use super::shared::{Configurable, Context, Module, Policy, Stage, Usage};
use crate::bind::kind::{ANY_DURATION, FLAG, name_or_block};
use crate::bind::{Block, Key, Keys, NameOrBlock, key, keys};

keys! {
    const OWN_KEYS;
    TIMEOUT: Duration = key("timeoutDuration", ANY_DURATION, "The longest that a call may take.").too_few_millis(30),
        default Settings::default().limit;
    CANCELS: bool = key("cancelRunningFuture", FLAG, "Accepted; a future that runs out of time is always dropped."),
        default true;
}

const KEYS: Keys = &[POLICY_KEYS, OWN_KEYS];

pub(crate) const STAGE_KEY: Key<NameOrBlock> = key("timeLimiter", name_or_block(KEYS), "");

pub(super) const MODULE: Module = Module {
    stage: Some(Stage {
        key: STAGE_KEY,
        // A breaker is no use against a hang unless calls are limited in time.
        route: Usage::new(
            "The route's time limiter; by default, the one of its name under `fusebox`, or else \
             one of 30 s.",
        )
        .built_in(usual_limit),
        // A consumer has none built in, since the subscriber has a limit that does not cancel.
        consumer: Usage::new(
            "The consumer's time limiter, which cancels an attempt. With none, an attempt fails \
             after 30 s, and is cancelled after 5 min.",
        )
        .base(usual_limit),
    }),
    ..module! {
        "timelimiter", PatternKind::TimeLimiter, KEYS,
        order "timeLimiterAspectOrder" = 2_147_483_645
    }
};

/// How long an attempt of a route or a consumer may take, unless the file says otherwise.
fn usual_limit() -> Block {
    Block::default().with(TIMEOUT, Duration::from_secs(30))
}

impl Configurable for TimeLimiter {
    fn build(Policy { block, .. }: &Policy, context: &mut Context<'_>) -> Option<Settings> {
        if !block.flag(CANCELS) {
            let message = format!(
                "`{CANCELS}: false` is not applied: a future that runs out of time is always dropped"
            );
            context.findings.note(&block.location(CANCELS), message);
        }
        let limit = block.get(TIMEOUT)?;
        if limit.is_zero() {
            let message = format!("a `{TIMEOUT}` of 0 ends every call that has to wait");
            context.findings.warning(&block.location(TIMEOUT), message);
        }
        Some(Settings {
            limit,
            events: events(block)?,
        })
    }

    fn sentence(settings: &Settings) -> String {
        format!("Ends a call that takes longer than {:?}.", settings.limit)
    }
}
