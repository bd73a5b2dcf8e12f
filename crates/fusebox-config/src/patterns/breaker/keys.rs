//! The breaker's keys that do not depend on its rule.

use std::time::Duration;

use fusebox::breaker::{Settings, State};

use crate::bind::kind::{ANY_DURATION, FLAG, JVM_ONLY, MILLIS_UP, WORD, WORD_LIST, choice};
use crate::bind::{Block, Key, List, Setting, Text, Value, choices, key, keys};
use crate::diagnostic::Findings;
use crate::location::Location;

choices! {
    State:
    "CLOSED" => State::Closed,
    "OPEN" => State::Open,
    "HALF_OPEN" => State::HalfOpen,
    "FORCED_OPEN" => State::ForcedOpen,
    "DISABLED" => State::Disabled,
    "METRICS_ONLY" => State::MetricsOnly,
}

/// A state that a breaker may go to when it has been half-open for too long.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct NextState(pub(super) State);

choices! { NextState: "OPEN" => NextState(State::Open), "CLOSED" => NextState(State::Closed) }

keys! {
    pub(super) const WAIT_KEYS;
    OPEN_WAIT: Duration = key("waitDurationInOpenState", MILLIS_UP, "How long the breaker stays open, unless its rule has a key for that.").formerly("waitInterval").too_few_millis(60),
        default Duration::from_secs(60);
}

keys! {
    pub(super) const MAX_WAIT_KEYS;
    MAX_OPEN_WAIT: Duration = key("exponentialMaxWaitDurationInOpenState", MILLIS_UP, "The longest that the wait grows.").too_few_millis(60);
}

keys! {
    pub(super) const STATE_KEYS;
    AUTOMATIC_HALF_OPEN: bool = key("automaticTransitionFromOpenToHalfOpenEnabled", FLAG, "Leave the open state on time, without waiting for a call."),
        default Settings::default().automatic_half_open;
    MAX_HALF_OPEN: Duration = key("maxWaitDurationInHalfOpenState", ANY_DURATION, "The longest that the breaker stays half-open; 0 is no limit.").too_few_millis(60),
        default Duration::ZERO;
    AFTER_HALF_OPEN: NextState = key("transitionToStateAfterWaitDuration", choice(), "The state that it goes to at that limit."),
        default NextState(State::Open);
    PROBE_TIMEOUT: Duration = key("probeTimeout", MILLIS_UP, "How long a probe keeps its slot.").too_few_millis(60),
        default Settings::default().probe_timeout;
    INITIAL_STATE: State = key("initialState", choice(), "The state that the breaker starts in."),
        default Settings::default().initial_state;
}

keys! {
    pub(super) const ERROR_KEYS;
    RECORD_ERRORS: List = key("recordExceptions", WORD_LIST, "The error types or Java classes that are failures; others are successes."),
        default &[];
    ONLY_ERRORS: List = key("onErrorTypes", WORD_LIST, "As `recordExceptions`, except that other failures are ignored.");
    IGNORE_ERRORS: List = key("ignoreExceptions", WORD_LIST, "The error types or Java classes that are neither failures nor successes."),
        default &[];
    RECORD_PREDICATE: Text = key("recordFailurePredicate", WORD, "A registered predicate for failures.");
    IGNORE_PREDICATE: Text = key("ignoreExceptionPredicate", WORD, "A registered predicate for what to ignore.");
    RESULT_PREDICATE: Text = key("recordResultPredicate", WORD, "A registered predicate for further failures.");
    IGNORE_CLASS_BINDING: () = key("ignoreClassBindingExceptions", JVM_ONLY, "");
    WINDOW_SYNCHRONIZATION: () = key("slidingWindowSynchronizationStrategy", JVM_ONLY, "");
}

/// Sets [`OPEN_WAIT`] to the `wait` that a rule's own `key` gives. If the user wrote only
/// [`OPEN_WAIT`], that stays and the rule's default is dropped.
pub(super) fn derive_open_wait<T>(block: &mut Block, key: Key<T>, wait: Option<Duration>) {
    let Some((wait, own)) = wait.zip(block.setting(key)) else {
        return;
    };
    if block.is_written(key) || !block.is_written(OPEN_WAIT) {
        let setting = Setting {
            value: Value::Duration(wait),
            ..own.clone()
        };
        block.insert(OPEN_WAIT, setting);
    } else {
        block.remove(key);
    }
}

/// Reports an error at `location` if the block lacks a key that its rule needs.
pub(super) fn require<T>(block: &Block, key: Key<T>, location: &Location, findings: &mut Findings) {
    if !block.has(key) {
        findings.error(location, format!("this rule needs `{key}`"));
    }
}
