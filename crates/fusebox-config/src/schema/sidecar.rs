use std::time::Duration;

use super::policies::{BULKHEAD, RATE_LIMITER, RETRY, TIME_LIMITER};
use super::{ANY_DURATION, Key, Keys, Kind, MILLIS_UP, ONE_UP, WORDS, breaker, consumer, key};

const BYTES: Kind = Kind::Whole(16_384, u32::MAX as i64);
const STORE_BYTES: &str = "33554432";

#[rustfmt::skip]
pub(crate) const KEYS: &[Key] = &[
    key("listen", Kind::Address, "Where the routes are served.").or("127.0.0.1:8090"),
    key("workers", Kind::Whole(1, 1024), "Threads that serve the routes; by default, one for each core."),
    key("tls", Kind::Block(&[IDENTITY]), "Serves the routes over TLS, with `certFile` and `keyFile`."),
    key("accessLog", Kind::Flag, "Log each request.").or("false"),
    key("idleTimeout", MILLIS_UP, "How long a client may sit idle, or take over a request's head.").or("75s").too_few_millis(120),
    key("clientTimeout", MILLIS_UP, "How long it may pause in sending its body, or in taking its answer.").or("60s").too_few_millis(120),
    key("shutdownDelay", ANY_DURATION, "How long it goes on serving after SIGTERM, with readiness failing.").or("0").too_few_millis(60),
    key("shutdownTimeout", ANY_DURATION, "How long the requests in flight then get to finish.").or("30s").too_few_millis(60),
    key("admin", Kind::Block(ADMIN), "The admin API."),
    key("log", Kind::Block(LOG), "What is written to standard error."),
    key("metrics", Kind::Block(METRICS), "Labels for the metrics, and where they are pushed."),
    key("fleet", Kind::Block(FLEET), "Shares breakers, overrides and limits with other replicas."),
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
pub(crate) const FLEET: Keys = &[&[
    key("redis", Kind::List(&Kind::Verbatim), "Its URL, each Sentinel's, or some of a cluster's. It is never shown. Required."),
    key("namespace", Kind::Word, "The same for all replicas of one application, and for no other. Required."),
    key("quorum", ONE_UP, "How many replicas must trip before the others open; by default, more than half, and at least 2."),
    key("expectedReplicas", ONE_UP, "Among how many a shared limit is split if Redis has never answered.").or("1"),
    key("sentinelMaster", Kind::Word, "The URLs are Sentinels', which know the master by this name."),
    key("cluster", Kind::Flag, "The URLs are those of a cluster's nodes.").or("false"),
    key("username", Kind::Word, "The user of the server that holds the data, in place of the URL's."),
    key("password", Kind::Verbatim, "That user's password."),
    key("tls", Kind::Block(CLIENT_TLS), "For `rediss://`, as for a route."),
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
    key("host", WORDS, "The hosts that it serves, such as `shop.example.com` or `*.example.com`; by default, any."),
    key("upstream", Kind::List(&Kind::Url), "Where it sends requests: a URL or a list. A path here replaces the prefix. Required."),
    key("protocol", Kind::Choice(&["auto", "http1", "h2", "h2c"]), "What its upstreams speak; `auto` is what TLS negotiates, or else HTTP/1.1.").or("auto"),
    key("tls", Kind::Block(CLIENT_TLS), "For `https://` upstreams."),
    key("requestHeaders", Kind::Dotted(&Kind::Verbatim), "Headers for each request, such as an API key. They are never shown."),
    key("forwardedHeaders", Kind::Flag, "Tell upstreams of the client, in `X-Forwarded-*`.").or("true"),
    key("idempotent", Kind::Flag, "Every request is safe to send twice, whatever its method.").or("false"),
    key("deadline", MILLIS_UP, "The longest wait for the head of an answer, with all attempts.").too_few_millis(60),
    key("rampUp", MILLIS_UP, "For how long one of several upstreams gets less than its share after it recovers.").too_few_millis(120),
    key("cache", Kind::Policy(CACHE), "`true`, or a block: keep the answers that say that they may be cached."),
    key("circuitBreaker", Kind::Policy(breaker::KEYS), "Its breaker; by default, the one of its own name."),
    key("retry", Kind::Policy(RETRY.block), "Its retry."),
    key("rateLimiter", Kind::Policy(RATE_LIMITER.block), "Its rate limiter."),
    key("timeLimiter", Kind::Policy(TIME_LIMITER.block), "Its time limiter; by default, one of 30 s."),
    key("bulkhead", Kind::Policy(BULKHEAD.block), "Its bulkhead; by default, one of 1,024 calls."),
    key("fallback", Kind::Block(FALLBACK), "Its answer when the upstream fails or the call is refused."),
]];

#[rustfmt::skip]
const IDENTITY: &[Key] = &[
    key("certFile", Kind::Word, "A PEM file with the certificate to present, and then its chain."),
    key("keyFile", Kind::Word, "A PEM file with its private key."),
];

#[rustfmt::skip]
pub(crate) const CLIENT_TLS: Keys = &[&[
    key("caFile", Kind::Word, "A PEM file with the certificates to trust, in place of the system's."),
], IDENTITY];

pub(crate) const CACHE: Keys = &[&[key("maxBytes", BYTES, "How much it holds.").or(STORE_BYTES)]];

#[rustfmt::skip]
pub(crate) const FALLBACK: Keys = &[&[
    key("stale", MILLIS_UP, "First, the last good answer to the same request, if it is no older than this.").too_few_millis(600),
    key("staleMaxBytes", BYTES, "How much of those answers is kept.").or(STORE_BYTES),
    key("upstream", Kind::Url, "Then another upstream."),
    key("requestHeaders", Kind::Dotted(&Kind::Verbatim), "Headers for that upstream, which does not get the route's."),
    key("file", Kind::Word, "Last, a fixed answer: a file with the body, of up to 16 MB."),
    key("body", Kind::Verbatim, "The body itself."),
    key("contentType", Kind::Word, "By default from the file's extension, or plain text."),
    key("status", Kind::Whole(200, 599), "Its status.").or("200"),
    key("methods", WORDS, "Methods that get it besides GET and HEAD."),
]];
