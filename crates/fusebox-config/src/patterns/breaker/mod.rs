//! The circuit breaker. Each rule has a file with its keys, its settings and its words.

mod consecutive;
mod count;
pub(crate) mod hystrix;
mod inline;
mod keys;
pub(crate) mod rate;
pub(crate) mod rule;
pub(crate) mod sentinel;
mod spring_retry;

use std::time::Duration;

use fusebox::breaker::{HalfOpenLimit, Settings, State};
use fusebox::{Breaker, Pattern, PatternKind};

use self::keys::{
    AFTER_HALF_OPEN, AUTOMATIC_HALF_OPEN, IGNORE_ERRORS, IGNORE_PREDICATE, INITIAL_STATE,
    MAX_HALF_OPEN, MAX_OPEN_WAIT, ONLY_ERRORS, OPEN_WAIT, PROBE_TIMEOUT, RECORD_ERRORS,
    RECORD_PREDICATE, RESULT_PREDICATE,
};
use self::rule::{ALL_KEYS, RULE, Rule};
use super::shared::backoff::{self, Schedule};
use super::shared::keys::{events, health};
use super::shared::module::{BACKENDS, Parent, module};
use super::shared::{Configurable, Context, FilterKeys, Module, Policy, Stage, Usage};
use crate::bind::kind::name_or_block;
use crate::bind::{Amount, Block, Key, NameOrBlock, key};

pub(crate) const STAGE_KEY: Key<NameOrBlock> = key("circuitBreaker", name_or_block(ALL_KEYS), "");

pub(super) const MODULE: Module = Module {
    stage: Some(Stage {
        key: STAGE_KEY,
        route: Usage::new("The route's breaker; by default, the one of the route's name.")
            .built_in(route_breaker),
        consumer: Usage::new("The consumer's breaker; by default, the one of the consumer's name.")
            .built_in(consumer_breaker),
    }),
    error_lists: &[RECORD_ERRORS, ONLY_ERRORS, IGNORE_ERRORS],
    parent: Parent::Namesake,
    before_inherit,
    before_complete: inline::before_complete,
    fill_defaults: Some(rule::fill_defaults),
    ..module! {
        "circuitbreaker", PatternKind::Breaker, ALL_KEYS,
        alias BACKENDS, order "circuitBreakerAspectOrder" = 2_147_483_643
    }
};

const SCHEDULE: Schedule = Schedule {
    wait: OPEN_WAIT,
    max_wait: MAX_OPEN_WAIT,
    keeps_parents: false,
};

const FILTER: FilterKeys = FilterKeys {
    record: &[RECORD_ERRORS, ONLY_ERRORS],
    ignore: IGNORE_ERRORS,
    ignore_predicate: Some(IGNORE_PREDICATE),
    record_predicate: RECORD_PREDICATE,
    result_predicate: RESULT_PREDICATE,
};

impl Configurable for Breaker {
    fn build(policy: &Policy, context: &mut Context<'_>) -> Option<Settings> {
        let block = &policy.block;
        let mut errors = context.error_types.filter(block, &FILTER, context.findings);
        errors.ignore_unlisted = !block.list(ONLY_ERRORS).is_empty();
        let rule = rule::build(policy, context.findings);
        let open_wait = SCHEDULE.backoff(block, context.findings)?;
        let half_open_limit = HalfOpenLimit {
            after: block.get(MAX_HALF_OPEN)?,
            then: block.get(AFTER_HALF_OPEN)?.0,
        };
        let limits_half_open = half_open_limit.after >= Duration::from_millis(1);
        // Each of several Sentinel rules has a wait of its own.
        let has_one_wait = block.get(sentinel::MORE_RULES).is_none();
        Some(Settings {
            rule: rule?,
            open_wait: has_one_wait.then_some(open_wait),
            automatic_half_open: block.flag(AUTOMATIC_HALF_OPEN),
            half_open_limit: limits_half_open.then_some(half_open_limit),
            probe_timeout: block.get(PROBE_TIMEOUT)?,
            initial_state: block.get(INITIAL_STATE)?,
            errors,
            events: events(block)?,
            latency: true,
            health: health(block),
        })
    }

    fn sentence(settings: &Settings) -> String {
        let (trips, recovers) = rule::describe(&settings.rule);
        let wait = settings
            .open_wait
            .map_or("that rule's wait".into(), backoff::describe);
        match settings.initial_state {
            State::Closed => format!("Opens on {trips}; after {wait} it {recovers}."),
            state => format!(
                "Starts {state}; once closed, it opens on {trips}, and after {wait} it {recovers}."
            ),
        }
    }
}

/// Moves a running breaker to its new `initialState`, if that changes to or from an override.
pub(crate) fn follow_initial_state(breaker: &Breaker, settings: &Settings) {
    let old = breaker.settings().initial_state;
    let new = settings.initial_state;
    if old != new && (old.is_override() || new.is_override()) {
        breaker.transition_to(new);
    }
}

fn before_inherit(child: &mut Block, parent: &mut Block) {
    // A breaker that sets a list drops the predicate that it would inherit.
    for (list, predicate) in [
        (RECORD_ERRORS, RECORD_PREDICATE),
        (IGNORE_ERRORS, IGNORE_PREDICATE),
    ] {
        if child.has(list) {
            parent.remove(predicate);
        }
    }
    rule::imply(child);
}

/// A route's built-in breaker. Resilience4j's defaults need 100 calls and wait a minute, which is
/// too slow for a first try.
fn route_breaker() -> Block {
    Block::default()
        .with(rate::WINDOW_SIZE, 20)
        .with(rate::MINIMUM_CALLS, 10)
        .with(OPEN_WAIT, Duration::from_secs(10))
        .with(rate::PROBES, 3)
}

/// A consumer's built-in breaker. Bad messages often come three in a row, and a false trip must
/// cost little.
fn consumer_breaker() -> Block {
    Block::default()
        .with(RULE, Rule::Consecutive)
        .with(consecutive::FAILURES, 10)
        .with(
            consecutive::TRIP_TIMEOUT,
            Amount::Duration(Duration::from_secs(1)),
        )
        .with(backoff::EXPONENTIAL, true)
        .with(backoff::MULTIPLIER, 2.0)
        .with(MAX_OPEN_WAIT, Duration::from_secs(30))
}
