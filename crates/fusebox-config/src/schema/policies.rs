//! The modules other than the breaker.

use super::{
    ANY_DURATION, EVERY_POLICY, HEALTH, INTEGER, JITTER, JVM_ONLY, KEYED, Keys, Kind, MULTIPLIER,
    Module, NANOS_UP, ONE_UP, STACK_TRACES, WORDS, ZERO_UP, key, module, order,
};

pub(crate) const RETRY: Module = module!(
    "retry",
    Retry,
    RETRY_KEYS,
    "backends",
    order("retryAspectOrder", "2147483642")
);
pub(crate) const RATE_LIMITER: Module = module!(
    "ratelimiter",
    RateLimiter,
    RATE_LIMITER_KEYS,
    "limiters",
    order("rateLimiterAspectOrder", "2147483644")
);
pub(crate) const TIME_LIMITER: Module = module!(
    "timelimiter",
    TimeLimiter,
    TIME_LIMITER_KEYS,
    "instances",
    order("timeLimiterAspectOrder", "2147483645")
);
pub(crate) const BULKHEAD: Module = module!(
    "bulkhead",
    Bulkhead,
    BULKHEAD_KEYS,
    "backends",
    order("bulkheadAspectOrder", "2147483646")
);
pub(crate) const THREAD_POOL: Module = module!(
    "threadpoolbulkhead",
    ThreadPool,
    THREAD_POOL_KEYS,
    "backends"
);

#[rustfmt::skip]
const RETRY_KEYS: Keys = &[EVERY_POLICY, &[
    key("maxAttempts", ONE_UP, "The most attempts, the first one included.").or("3").formerly("maxRetryAttempts"),
    key("waitDuration", ANY_DURATION, "The wait between them.").or("500ms").too_few_millis(5),
    key("enableExponentialBackoff", Kind::Flag, "Wait longer after each attempt.").or("false"),
    key("exponentialBackoffMultiplier", MULTIPLIER, "By how much.").or("1.5"),
    key("exponentialMaxWaitDuration", ANY_DURATION, "The longest that the wait grows.").too_few_millis(60),
    key("enableRandomizedWait", Kind::Flag, "Make each wait randomly shorter or longer.").or("false"),
    key("randomizedWaitFactor", JITTER, "By up to what share.").or("0.5"),
    key("maxRetryAfter", ANY_DURATION, "The cap on a wait that an error asks for.").or("30s").too_few_millis(60),
    key("budgetPercent", Kind::Number(|n| (0.0..=1000.0).contains(&n), "from 0 to 1000"), "Limit retries to this percentage of the calls; 20 if only the floor is set."),
    key("budgetFloorPerSecond", ZERO_UP, "Retries allowed each second on top of that; 10 if only the percentage is set."),
    key("failAfterMaxAttempts", Kind::Flag, "Return an error in place of a last bad result.").or("false"),
    key("retryExceptions", WORDS, "The error types or Java classes to try again.").or(""),
    key("ignoreExceptions", WORDS, "Those never to try again.").or(""),
    key("retryExceptionPredicate", Kind::Word, "A registered predicate for what to try again."),
    key("resultPredicate", Kind::Word, "A registered predicate for further things to try again."),
    key("intervalBiFunction", Kind::Word, "A Java class, which cannot be run; the keys above set the waits."),
    key("consumeResultBeforeRetryAttempt", JVM_ONLY, ""),
]];

#[rustfmt::skip]
const RATE_LIMITER_KEYS: Keys = &[EVERY_POLICY, HEALTH, KEYED, STACK_TRACES, &[
    key("limitForPeriod", ONE_UP, "How many permits each period brings.").or("50"),
    key("limitRefreshPeriod", NANOS_UP, "The period.").or("500ns").formerly("limitRefreshPeriodInMillis").too_few_millis(5),
    key("timeoutDuration", ANY_DURATION, "The longest that a call waits for its permit.").or("5s").formerly("timeoutInMillis").too_few_millis(5),
    key("mode", Kind::Choice(&["FIXED", "SMOOTH"]), "All of a period's permits at its start, or evenly spaced.").or("FIXED"),
    key("shared", Kind::Flag, "The limit is for all the replicas of the fleet together.").or("false"),
]];

#[rustfmt::skip]
const BULKHEAD_KEYS: Keys = &[EVERY_POLICY, STACK_TRACES, &[
    key("maxConcurrentCalls", ONE_UP, "How many calls may run at once.").or("25"),
    key("maxWaitDuration", ANY_DURATION, "The longest that a call waits for its turn.").or("0").formerly("maxWaitTime"),
    key("maxWaitingCalls", ZERO_UP, "How many calls may wait.").or("10000"),
]];

#[rustfmt::skip]
const THREAD_POOL_KEYS: Keys = &[EVERY_POLICY, STACK_TRACES, &[
    key("coreThreadPoolSize", INTEGER, "Threads to keep; by default, or at 0, one fewer than the cores."),
    key("maxThreadPoolSize", INTEGER, "Threads to grow to once the queue is full; by default, or at 0, one for each core."),
    key("queueCapacity", INTEGER, "How many calls may wait for a thread; below 0, the default.").or("100"),
    key("keepAliveDuration", ANY_DURATION, "How long a spare thread stays idle.").or("20ms"),
    key("contextPropagators", JVM_ONLY, ""),
]];

#[rustfmt::skip]
const TIME_LIMITER_KEYS: Keys = &[EVERY_POLICY, &[
    key("timeoutDuration", ANY_DURATION, "The longest that a call may take.").or("1s").too_few_millis(30),
    key("cancelRunningFuture", Kind::Flag, "Accepted; a future that runs out of time is always dropped.").or("true"),
]];
