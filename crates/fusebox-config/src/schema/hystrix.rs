//! `hystrix.command` and `hystrix.threadpool`. Their nested keys are read as flat ones.

use super::breaker::HYSTRIX;
use super::{INTEGER, JVM_ONLY, Key, Keys, Kind, MILLIS_UP, ONE_UP, ZERO_UP, key};

const fn group(name: &'static str, keys: Keys) -> Key {
    key(name, Kind::Group(keys), "")
}

const fn jvm_only(name: &'static str) -> Key {
    key(name, JVM_ONLY, "")
}

pub(crate) const TIMEOUT: &[Key] = &[key("timeoutInMilliseconds", MILLIS_UP, "").or("1000")];
pub(crate) const SEMAPHORE: &[Key] = &[key("maxConcurrentRequests", ONE_UP, "").or("10")];

/// Hystrix keeps the rule's first two keys, those of the window, in a group of their own.
const WINDOW_AND_BREAKER: (&[Key], &[Key]) = HYSTRIX.split_at(2);

const ISOLATION: Keys = &[&[
    key("strategy", Kind::Choice(&["THREAD", "SEMAPHORE"]), ""),
    group("semaphore", &[SEMAPHORE]),
    group(
        "thread",
        &[
            TIMEOUT,
            &[
                jvm_only("interruptOnTimeout"),
                jvm_only("interruptOnCancel"),
                jvm_only("interruptOnFutureCancel"),
            ],
        ],
    ),
]];

const EXECUTION: Keys = &[&[
    group("isolation", ISOLATION),
    key(
        "timeout",
        Kind::Block(&[&[key("enabled", Kind::Flag, "")]]),
        "",
    ),
]];

const METRICS: Keys = &[&[
    group("rollingStats", &[WINDOW_AND_BREAKER.0]),
    key(
        "healthSnapshot",
        Kind::Unused("the counts here are never behind"),
        "",
    ),
    jvm_only("rollingPercentile"),
]];

const COMMAND: Keys = &[&[
    group("circuitBreaker", &[WINDOW_AND_BREAKER.1]),
    group("execution", EXECUTION),
    group("metrics", METRICS),
    jvm_only("fallback"),
    jvm_only("requestCache"),
    jvm_only("requestLog"),
    jvm_only("threadPoolKeyOverride"),
]];

pub(crate) const THREAD_POOL: Keys = &[&[
    key("coreSize", ONE_UP, "").or("10"),
    key("maximumSize", ONE_UP, "").or("10"),
    key("allowMaximumSizeToDivergeFromCoreSize", Kind::Flag, ""),
    key("maxQueueSize", INTEGER, "").or("-1"),
    key("queueSizeRejectionThreshold", ZERO_UP, "").or("5"),
    key("keepAliveTimeMinutes", ZERO_UP, "").or("1"),
    jvm_only("metrics"),
]];

pub(crate) const COMMANDS: Key = key("hystrix.command", Kind::Named(&Kind::Block(COMMAND)), "");
pub(crate) const THREAD_POOLS: Key = key(
    "hystrix.threadpool",
    Kind::Named(&Kind::Block(THREAD_POOL)),
    "",
);

pub(crate) const ROOT: Key = key(
    "hystrix",
    Kind::Block(&[&[
        key("command", COMMANDS.kind, ""),
        key("threadpool", THREAD_POOLS.kind, ""),
    ]]),
    "",
);
