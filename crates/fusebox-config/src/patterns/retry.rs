//! The retry.

use std::time::Duration;

use fusebox::retry::{Budget, Settings, Waits};
use fusebox::{PatternKind, Retry};

use super::shared::backoff::{self, GROWTH_KEYS, JITTER_KEYS, Schedule};
use super::shared::keys::{POLICY_KEYS, events};
use super::shared::module::{BACKENDS, module};
use super::shared::{Configurable, Context, FilterKeys, Module, Policy, Stage, Usage};
use crate::bind::kind::{
    ANY_DURATION, FLAG, JVM_ONLY, ONE_UP, WORD, WORD_LIST, ZERO_UP, name_or_block, number,
};
use crate::bind::{Block, Keys, List, Text, key, keys};

keys! {
    const ATTEMPT_KEYS;
    MAX_ATTEMPTS: u32 = key("maxAttempts", ONE_UP, "The most attempts, the first one included.").formerly("maxRetryAttempts"),
        default Settings::default().max_attempts;
    WAIT: Duration = key("waitDuration", ANY_DURATION, "The wait between attempts.").too_few_millis(5),
        default default_wait();
}

keys! {
    const MAX_WAIT_KEYS;
    MAX_WAIT: Duration = key("exponentialMaxWaitDuration", ANY_DURATION, "The longest that the wait grows.").too_few_millis(60);
}

keys! {
    const OTHER_KEYS;
    MAX_RETRY_AFTER: Duration = key("maxRetryAfter", ANY_DURATION, "The cap on a wait that an error asks for.").too_few_millis(60),
        default Settings::default().max_retry_after;
    BUDGET_PERCENT: f64 = key("budgetPercent", number(|percent| (0.0..=1000.0).contains(&percent), "from 0 to 1000"), "Limit retries to this percentage of the calls; 20 if only the floor is set.");
    BUDGET_FLOOR: u32 = key("budgetFloorPerSecond", ZERO_UP, "Retries allowed each second on top of that; 10 if only the percentage is set.");
    FAIL_WHEN_EXHAUSTED: bool = key("failAfterMaxAttempts", FLAG, "Return an error in place of a last bad result."),
        default Settings::default().fail_when_exhausted;
    RETRY_ERRORS: List = key("retryExceptions", WORD_LIST, "The error types or Java classes to try again."),
        default &[];
    IGNORE_ERRORS: List = key("ignoreExceptions", WORD_LIST, "The error types or Java classes never to try again."),
        default &[];
    RETRY_PREDICATE: Text = key("retryExceptionPredicate", WORD, "A registered predicate for what to try again.");
    RESULT_PREDICATE: Text = key("resultPredicate", WORD, "A registered predicate for further things to try again.");
    INTERVAL_FUNCTION: Text = key("intervalBiFunction", WORD, "A Java class, which cannot be run; the keys above set the waits.");
    CONSUME_RESULT: () = key("consumeResultBeforeRetryAttempt", JVM_ONLY, "");
}

const KEYS: Keys = &[
    POLICY_KEYS,
    ATTEMPT_KEYS,
    GROWTH_KEYS,
    MAX_WAIT_KEYS,
    JITTER_KEYS,
    OTHER_KEYS,
];

pub(super) const MODULE: Module = Module {
    stage: Some(Stage {
        key: key("retry", name_or_block(KEYS), ""),
        route: Usage::new(
            "The route's retry; by default, the one of its name under `fusebox`, if any.",
        )
        .defaults(route_budget),
        consumer: Usage::new("The consumer's retry, which runs inside the breaker."),
    }),
    error_lists: &[RETRY_ERRORS, IGNORE_ERRORS],
    ..module! {
        "retry", PatternKind::Retry, KEYS,
        alias BACKENDS, order "retryAspectOrder" = 2_147_483_642
    }
};

const SCHEDULE: Schedule = Schedule {
    wait: WAIT,
    max_wait: MAX_WAIT,
    keeps_parents: true,
};

const FILTER: FilterKeys = FilterKeys {
    record: &[RETRY_ERRORS],
    ignore: IGNORE_ERRORS,
    ignore_predicate: None,
    record_predicate: RETRY_PREDICATE,
    result_predicate: RESULT_PREDICATE,
};

impl Configurable for Retry {
    fn build(Policy { block, .. }: &Policy, context: &mut Context<'_>) -> Option<Settings> {
        let errors = context.error_types.filter(block, &FILTER, context.findings);
        if block.has(INTERVAL_FUNCTION) {
            let message = format!(
                "`{INTERVAL_FUNCTION}` is not applied: it is a Java class, so `{WAIT}` and the \
                 backoff keys set the waits"
            );
            context
                .findings
                .warning(&block.location(INTERVAL_FUNCTION), message);
        }
        Some(Settings {
            waits: Waits::Backoff(SCHEDULE.backoff(block, context.findings)?),
            max_attempts: block.get(MAX_ATTEMPTS)?,
            max_retry_after: block.get(MAX_RETRY_AFTER)?,
            budget: budget(block),
            errors,
            fail_when_exhausted: block.flag(FAIL_WHEN_EXHAUSTED),
            events: events(block)?,
        })
    }

    fn sentence(settings: &Settings) -> String {
        let budget = settings.budget.map(|budget| {
            format!(
                ", within {}% of the calls plus {} a second",
                budget.percent, budget.floor_per_second
            )
        });
        match settings.waits {
            Waits::Backoff(waits) if settings.max_attempts > 1 => format!(
                "Makes up to {} attempts, waiting {} between them{}.",
                settings.max_attempts,
                backoff::describe(waits),
                budget.unwrap_or_default()
            ),
            _ => "Makes 1 attempt, and never tries again.".into(),
        }
    }
}

fn default_wait() -> Duration {
    match Settings::default().waits {
        Waits::Backoff(backoff) => backoff.base,
        Waits::Custom(wait_after) => wait_after(1),
    }
}

/// A retry has a budget if either of the budget's keys is set.
fn budget(block: &Block) -> Option<Budget> {
    let percent = block.get(BUDGET_PERCENT);
    let floor = block.get(BUDGET_FLOOR);
    let default = Budget::default();
    (percent.is_some() || floor.is_some()).then(|| Budget {
        percent: percent.unwrap_or(default.percent),
        floor_per_second: floor.unwrap_or(default.floor_per_second),
    })
}

/// Without a budget, a route's retries would multiply the load on a struggling upstream.
fn route_budget() -> Block {
    let budget = Budget::default();
    Block::default()
        .with(BUDGET_PERCENT, budget.percent)
        .with(BUDGET_FLOOR, budget.floor_per_second)
}
