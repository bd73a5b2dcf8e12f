use std::time::Duration;

use super::policies::{BULKHEAD, RATE_LIMITER, RETRY, TIME_LIMITER};
use super::{Key, Keys, Kind, WORDS, breaker, consumer, key};

#[rustfmt::skip]
pub(crate) const KEYS: &[Key] = &[
    key("listen", Kind::Address, "Where the routes are served.").or("127.0.0.1:8090"),
    key("workers", Kind::Whole(1, 1024), "Threads that serve the routes; by default, one for each core."),
    key("admin", Kind::Block(ADMIN), "The admin API."),
    key("log", Kind::Block(LOG), "What is written to standard error."),
    key("metrics", Kind::Block(METRICS), "Labels for the metrics, and where they are pushed."),
    key("routes", Kind::Named(&Kind::Block(ROUTE)), "The routes, by name."),
    key("consumers", Kind::Named(&Kind::Block(consumer::KEYS)), "The queue consumers, by name."),
    key("errorTypes", Kind::Dotted(&WORDS), "The error types of a team's own Java classes."),
];

#[rustfmt::skip]
pub(crate) const ADMIN: Keys = &[&[
    key("listen", Kind::Address, "Where it is served. Off loopback, it needs a token.").or("127.0.0.1:8099"),
    key("token", Kind::Verbatim, "Guards all but liveness, readiness and metrics. Also read from `FUSEBOX_ADMIN_TOKEN`."),
]];

#[rustfmt::skip]
pub(crate) const LOG: Keys = &[&[
    key("format", Kind::Choice(&["text", "json"]), "The form of each line.").or("text"),
    key("level", Kind::Choice(&["error", "warn", "info", "debug"]), "The least that is logged.").or("info"),
]];

#[rustfmt::skip]
pub(crate) const METRICS: Keys = &[&[
    key("tags", Kind::Dotted(&Kind::Word), "Labels for every metric, such as `application`."),
    key("interval", Kind::Duration(Duration::from_millis(100)), "How often they are pushed; by default, each minute.").too_few_millis(600),
    key("influxdb", Kind::Block(INFLUXDB), "An InfluxDB to push them to."),
    key("applicationInsights", Kind::Block(APPLICATION_INSIGHTS), "An Azure Application Insights resource to push them to."),
]];

#[rustfmt::skip]
pub(crate) const INFLUXDB: Keys = &[&[
    key("url", Kind::Verbatim, "Its URL, without `/write`. Required."),
    key("database", Kind::Word, "For 1.x, the database, which must exist."),
    key("username", Kind::Word, "For 1.x, an optional user."),
    key("password", Kind::Verbatim, "That user's password."),
    key("org", Kind::Word, "For 2.x, the organization."),
    key("bucket", Kind::Word, "For 2.x, the bucket."),
    key("token", Kind::Verbatim, "For 2.x, the API token."),
]];

#[rustfmt::skip]
pub(crate) const APPLICATION_INSIGHTS: Keys = &[&[
    key("connectionString", Kind::Verbatim, "Its connection string; by default, `APPLICATIONINSIGHTS_CONNECTION_STRING`."),
]];

#[rustfmt::skip]
pub(crate) const ROUTE: Keys = &[&[
    key("path", Kind::Word, "The prefix that it serves, in whole segments.").or("/"),
    key("upstream", Kind::Url, "Where it sends requests. A path here replaces the prefix. Required."),
    key("circuitBreaker", Kind::Policy(breaker::KEYS), "Its breaker; by default, the one of its own name."),
    key("retry", Kind::Policy(RETRY.block), "Its retry."),
    key("rateLimiter", Kind::Policy(RATE_LIMITER.block), "Its rate limiter."),
    key("timeLimiter", Kind::Policy(TIME_LIMITER.block), "Its time limiter; by default, one of 30 s."),
    key("bulkhead", Kind::Policy(BULKHEAD.block), "Its bulkhead; by default, one of 1,024 calls."),
    key("fallback", Kind::Block(FALLBACK), "Its answer when the upstream fails or the call is refused."),
]];

#[rustfmt::skip]
pub(crate) const FALLBACK: Keys = &[&[
    key("file", Kind::Word, "A file with the body, of up to 16 MB."),
    key("body", Kind::Verbatim, "The body itself."),
    key("contentType", Kind::Word, "By default from the file's extension, or plain text."),
    key("status", Kind::Whole(200, 599), "Its status.").or("200"),
    key("methods", WORDS, "Methods that get it besides GET and HEAD."),
]];
