use super::{
    ANY_DURATION, COUNT, JITTER, Keys, Kind, MILLIS_UP, MULTIPLIER, NANOS_UP, PERCENT, key,
};

const STATES: &[&str] = &["CLOSED", "OPEN", "HALF_OPEN", "FORCED_OPEN", "DISABLED", "METRICS_ONLY"];

pub(crate) const MODULE: Keys = &[&[
    key("configs", Kind::Named(&Kind::Block(KEYS))),
    key("instances", Kind::Named(&Kind::Block(KEYS))).alias(&["backends"]),
]];

pub(crate) const KEYS: Keys = &[&[
    key("baseConfig", Kind::Word),
    key("slidingWindowType", Kind::Choice(&["COUNT_BASED", "TIME_BASED"])).or("COUNT_BASED"),
    key("slidingWindowSize", COUNT).or("100"),
    key("minimumNumberOfCalls", Kind::Whole(1, i32::MAX as i64)).or("100"),
    key("failureRateThreshold", PERCENT).or("50"),
    key("slowCallRateThreshold", PERCENT).or("100"),
    key("slowCallDurationThreshold", NANOS_UP).or("60s"),
    key("permittedNumberOfCallsInHalfOpenState", COUNT).or("10"),
    key("waitDurationInOpenState", MILLIS_UP).or("60s"),
    key("enableExponentialBackoff", Kind::Flag).or("false"),
    key("exponentialBackoffMultiplier", MULTIPLIER).or("1.5"),
    key("exponentialMaxWaitDurationInOpenState", MILLIS_UP),
    key("enableRandomizedWait", Kind::Flag).or("false"),
    key("randomizedWaitFactor", JITTER).or("0.5"),
    key("automaticTransitionFromOpenToHalfOpenEnabled", Kind::Flag).or("false"),
    key("maxWaitDurationInHalfOpenState", ANY_DURATION).or("0"),
    key("transitionToStateAfterWaitDuration", Kind::Choice(&["OPEN", "CLOSED"])).or("OPEN"),
    key("probeTimeout", MILLIS_UP).or("60s"),
    key("initialState", Kind::Choice(STATES)).or("CLOSED"),
    key("recordExceptions", Kind::List(&Kind::Word)).or(""),
    key("ignoreExceptions", Kind::List(&Kind::Word)).or(""),
    key("eventConsumerBufferSize", Kind::Whole(1, 1_000_000)).or("100"),
    key("registerHealthIndicator", Kind::Flag).or("false"),
    key("allowHealthIndicatorToFail", Kind::Flag).or("false"),
]];
