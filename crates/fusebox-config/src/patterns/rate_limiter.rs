//! The rate limiter.

use std::time::Duration;

use fusebox::rate_limiter::{Mode, Settings};
use fusebox::{PatternKind, RateLimiter};

use super::shared::keyed::{KEY_BY, KEYED_KEYS};
use super::shared::keys::{HEALTH_KEYS, POLICY_KEYS, STACK_TRACE_KEYS, events, health};
use super::shared::module::module;
use super::shared::wording::{excess_calls, plural};
use super::shared::{Configurable, Context, Module, Policies, Policy, Root, Stage, Usage};
use crate::bind::kind::{ANY_DURATION, FLAG, NANOS_UP, ONE_UP, choice, name_or_block};
use crate::bind::{Block, Keys, choices, key, keys};
use crate::diagnostic::Findings;

/// Resilience4j's default period, which holds only under its own root.
const RESILIENCE4J_PERIOD: Duration = Duration::from_nanos(500);

choices! { Mode: "FIXED" => Mode::Fixed, "SMOOTH" => Mode::Smooth }

keys! {
    const OWN_KEYS;
    LIMIT: u32 = key("limitForPeriod", ONE_UP, "How many permits each period brings."),
        default Settings::default().limit;
    PERIOD: Duration = key("limitRefreshPeriod", NANOS_UP, "The period. Under `resilience4j`, its default is 500 ns.").formerly("limitRefreshPeriodInMillis").too_few_millis(5),
        default Settings::default().period;
    MAX_WAIT: Duration = key("timeoutDuration", ANY_DURATION, "The longest that a call waits for its permit.").formerly("timeoutInMillis").too_few_millis(5),
        default Settings::default().max_wait;
    MODE: Mode = key("mode", choice(), "All of a period's permits at its start, or evenly spaced."),
        default Settings::default().mode;
    SHARED: bool = key("shared", FLAG, "The limit is for all the replicas of the fleet together."),
        default Settings::default().is_shared;
}

const KEYS: Keys = &[
    POLICY_KEYS,
    HEALTH_KEYS,
    KEYED_KEYS,
    STACK_TRACE_KEYS,
    OWN_KEYS,
];

pub(super) const MODULE: Module = Module {
    stage: Some(Stage {
        key: key("rateLimiter", name_or_block(KEYS), ""),
        route: Usage::new(
            "The route's rate limiter; by default, the one of its name under `fusebox`, if any.",
        ),
        consumer: Usage::new("The consumer's rate limiter."),
    }),
    ..module! {
        "ratelimiter", PatternKind::RateLimiter, KEYS,
        alias "limiters", order "rateLimiterAspectOrder" = 2_147_483_644
    }
};

impl Configurable for RateLimiter {
    fn build(Policy { block, .. }: &Policy, _: &mut Context<'_>) -> Option<Settings> {
        Some(Settings {
            limit: block.get(LIMIT)?,
            period: block.get(PERIOD)?,
            max_wait: block.get(MAX_WAIT)?,
            mode: block.get(MODE)?,
            events: events(block)?,
            is_shared: block.flag(SHARED),
            health: health(block),
        })
    }

    fn sentence(settings: &Settings) -> String {
        let spacing = match settings.mode {
            Mode::Fixed => "",
            Mode::Smooth => ", evenly spaced",
        };
        format!(
            "Lets {} start every {:?}{spacing}; {}.",
            plural(settings.limit, "call"),
            settings.period,
            excess_calls(settings.max_wait)
        )
    }
}

/// Reports the limiters that are `shared` and cannot be. `lacks_fleet` is for a sidecar with none.
pub(crate) fn report_unshareable(limiters: &Policies, lacks_fleet: bool, findings: &mut Findings) {
    let blocks = limiters.instances.values().map(|limiter| &limiter.block);
    for block in blocks.filter(|block| block.flag(SHARED)) {
        if block.has(KEY_BY) {
            findings.error(
                &block.location(SHARED),
                format!("a rate limiter that has a `{KEY_BY}` cannot be `{SHARED}`"),
            );
        } else if lacks_fleet {
            findings.warning(
                &block.location(SHARED),
                "without `fusebox.fleet`, each replica has this whole limit to itself",
            );
        }
    }
}

/// Gives the limiters under `resilience4j` the default period that they have in the application.
pub(crate) fn keep_resilience4j_period(limiters: &mut Policies) {
    let period = Block::default().with(PERIOD, RESILIENCE4J_PERIOD);
    for limiter in limiters.all_mut() {
        if limiter.root == Some(Root::Resilience4j) {
            limiter.block.inherit(&period);
        }
    }
}

/// Warns of the limiters that are left with Resilience4j's period, which is too short to limit.
pub(crate) fn report_limitless(limiters: &Policies, findings: &mut Findings) {
    let configs = limiters
        .configs
        .values()
        .filter(|config| limiters.instances.is_empty() && config.block.is_written(LIMIT));
    for limiter in limiters.instances.values().chain(configs) {
        if limiter.root == Some(Root::Resilience4j) && !limiter.block.is_written(PERIOD) {
            let message = format!(
                "this rate limiter limits nothing: its `{PERIOD}` is the default of \
                 {RESILIENCE4J_PERIOD:?}; set one, such as `1s`"
            );
            findings.warning(&limiter.location, message);
        }
    }
}
