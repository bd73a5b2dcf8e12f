use super::{
    ANY_DURATION, COUNT, EVERY_POLICY, HEALTH, JITTER, JVM_ONLY, KEYED, Key, Keys, Kind, MILLIS_UP,
    MULTIPLIER, Module, NANOS_UP, ONE_UP, PERCENT, STACK_TRACES, WORDS, ZERO_UP, key, module,
    order,
};

pub(crate) const MODULE: Module = module!(
    "circuitbreaker",
    Breaker,
    KEYS,
    "backends",
    order("circuitBreakerAspectOrder", "2147483643")
);

pub(crate) const KEYS: Keys = &[
    EVERY_POLICY,
    COMMON,
    HEALTH,
    KEYED,
    STACK_TRACES,
    RATE,
    CONSECUTIVE,
    COUNTED,
    HYSTRIX,
    SENTINEL,
    MORE_RULES,
    SPRING_RETRY,
];

/// The keys that do not depend on the rule.
pub(crate) const SHARED: Keys = &[EVERY_POLICY, COMMON, HEALTH, KEYED];

pub(crate) const RULES: [(&str, Keys); 6] = [
    ("rate", &[RATE]),
    ("consecutive", &[CONSECUTIVE]),
    ("count", &[COUNTED]),
    ("hystrix", &[HYSTRIX]),
    ("sentinel", &[SENTINEL, MORE_RULES]),
    ("spring-retry", &[SPRING_RETRY]),
];

const RULE_NAMES: &[&str] = &[
    RULES[0].0, RULES[1].0, RULES[2].0, RULES[3].0, RULES[4].0, RULES[5].0,
];
const STATES: &[&str] = &[
    "CLOSED",
    "OPEN",
    "HALF_OPEN",
    "FORCED_OPEN",
    "DISABLED",
    "METRICS_ONLY",
];
const UNITS: &[&str] = &[
    "NANOSECONDS",
    "MICROSECONDS",
    "MILLISECONDS",
    "SECONDS",
    "MINUTES",
    "HOURS",
    "DAYS",
];

#[rustfmt::skip]
const COMMON: &[Key] = &[
    key("rule", Kind::Choice(RULE_NAMES), "What trips it. `errorsThreshold` implies `consecutive`.").or("rate"),
    key("waitDurationInOpenState", MILLIS_UP, "How long it stays open, unless its rule has a key for that.")
        .or("60s").formerly("waitInterval").too_few_millis(60),
    key("enableExponentialBackoff", Kind::Flag, "Wait longer at each opening in a row.").or("false"),
    key("exponentialBackoffMultiplier", MULTIPLIER, "By how much.").or("1.5"),
    key("exponentialMaxWaitDurationInOpenState", MILLIS_UP, "The longest that the wait grows.").too_few_millis(60),
    key("enableRandomizedWait", Kind::Flag, "Make each wait randomly shorter or longer.").or("false"),
    key("randomizedWaitFactor", JITTER, "By up to what share.").or("0.5"),
    key("automaticTransitionFromOpenToHalfOpenEnabled", Kind::Flag, "Leave the open state on time, without waiting for a call.").or("false"),
    key("maxWaitDurationInHalfOpenState", ANY_DURATION, "The longest that it stays half-open; 0 is no limit.").or("0").too_few_millis(60),
    key("transitionToStateAfterWaitDuration", Kind::Choice(&["OPEN", "CLOSED"]), "Where it goes then.").or("OPEN"),
    key("probeTimeout", MILLIS_UP, "How long a probe keeps its slot.").or("60s").too_few_millis(60),
    key("initialState", Kind::Choice(STATES), "The state that it starts in.").or("CLOSED"),
    key("recordExceptions", WORDS, "The error types or Java classes that are failures; others are successes.").or(""),
    key("onErrorTypes", WORDS, "The same, except that other failures are ignored."),
    key("ignoreExceptions", WORDS, "Those that are neither.").or(""),
    key("recordFailurePredicate", Kind::Word, "A registered predicate for failures."),
    key("ignoreExceptionPredicate", Kind::Word, "A registered predicate for what to ignore."),
    key("recordResultPredicate", Kind::Word, "A registered predicate for further failures."),
    key("ignoreClassBindingExceptions", JVM_ONLY, ""),
    key("slidingWindowSynchronizationStrategy", JVM_ONLY, ""),
];

#[rustfmt::skip]
const RATE: &[Key] = &[
    key("slidingWindowType", Kind::Choice(&["COUNT_BASED", "TIME_BASED"]), "Whether the window is of calls or of seconds.").or("COUNT_BASED"),
    key("slidingWindowSize", COUNT, "How many of them.").or("100").formerly("ringBufferSizeInClosedState"),
    key("minimumNumberOfCalls", ONE_UP, "The fewest calls to judge by.").or("100"),
    key("failureRateThreshold", PERCENT, "The percentage of failures that opens it.").or("50"),
    key("slowCallRateThreshold", PERCENT, "The percentage of slow calls that opens it.").or("100"),
    key("slowCallDurationThreshold", NANOS_UP, "A call that takes longer is slow.").or("60s").too_few_millis(10),
    key("permittedNumberOfCallsInHalfOpenState", COUNT, "How many probes pass.").or("10").formerly("ringBufferSizeInHalfOpenState"),
];

#[rustfmt::skip]
const CONSECUTIVE: &[Key] = &[
    key("errorsThreshold", COUNT, "How many failures in a row open it. Required."),
    key("tripTimeout", Kind::Amount, "How long it stays open."),
    key("tripTimeoutUnit", Kind::Choice(UNITS), "The unit of a `tripTimeout` that has none.").or("MILLISECONDS"),
];

#[rustfmt::skip]
const COUNTED: &[Key] = &[
    key("failureThreshold", COUNT, "How many failures open it.").or("5"),
    key("failurePeriod", MILLIS_UP, "How long a failure counts for.").or("60s").too_few_millis(60),
    key("successThreshold", COUNT, "How many good probes in a row close it.").or("1"),
];

#[rustfmt::skip]
pub(crate) const HYSTRIX: &[Key] = &[
    key("timeInMilliseconds", MILLIS_UP, "The length of the rolling window.").or("10000"),
    key("numBuckets", COUNT, "In how many steps it rolls.").or("10"),
    key("requestVolumeThreshold", ZERO_UP, "The fewest calls to judge by.").or("20"),
    key("errorThresholdPercentage", Kind::Whole(1, 100), "The percentage of failures that opens it.").or("50"),
    key("sleepWindowInMilliseconds", MILLIS_UP, "How long it stays open.").or("5000"),
    key("enabled", Kind::Flag, "If false, it starts `DISABLED`.").or("true"),
    key("forceOpen", Kind::Flag, "Start it `FORCED_OPEN`.").or("false"),
    key("forceClosed", Kind::Flag, "Start it `METRICS_ONLY`.").or("false"),
];

#[rustfmt::skip]
pub(crate) const SENTINEL: &[Key] = &[
    key("grade", Kind::Whole(0, 2), "0 for a slow ratio, 1 for an error ratio, 2 for an error count.").or("0"),
    key("count", Kind::Number(|n| (0.0..=1e9).contains(&n), "from 0 to 1000000000"), "By grade: the milliseconds above which a call is slow, the ratio, or the count. Required."),
    key("timeWindow", ONE_UP, "For how many seconds it stays open. Required."),
    key("minRequestAmount", ONE_UP, "The fewest calls to judge by.").or("5"),
    key("statIntervalMs", MILLIS_UP, "How often the counts start over.").or("1000"),
    key("slowRatioThreshold", Kind::Number(|n| (0.0..=1.0).contains(&n), "from 0 to 1"), "For grade 0, the ratio.").or("1"),
];

const MORE_RULES: &[Key] = &[key(
    "moreRules",
    Kind::Named(&Kind::Block(&[SENTINEL])),
    "A list of further rules, each with the keys above.",
)];

#[rustfmt::skip]
const SPRING_RETRY: &[Key] = &[
    key("maxAttempts", COUNT, "How many failures open it.").or("3"),
    key("openTimeout", MILLIS_UP, "The window that they are counted in.").or("5s").too_few_millis(60),
    key("resetTimeout", MILLIS_UP, "How long it stays open.").or("20s").too_few_millis(60),
];

/// One entry of Sentinel's JSON.
pub(crate) const DEGRADE_RULE: Keys = &[
    SENTINEL,
    &[
        key("resource", Kind::Word, ""),
        key("regex", Kind::Flag, ""),
    ],
];
