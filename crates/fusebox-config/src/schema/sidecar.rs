use super::policies::{BULKHEAD, RATE_LIMITER, RETRY, TIME_LIMITER};
use super::{Key, Keys, Kind, WORDS, breaker, consumer, key};

#[rustfmt::skip]
pub(crate) const KEYS: &[Key] = &[
    key("listen", Kind::Address, "Where the routes are served.").or("127.0.0.1:8090"),
    key("workers", Kind::Whole(1, 1024), "Threads that serve the routes; by default, one for each core."),
    key("admin", Kind::Block(ADMIN), "The admin API."),
    key("routes", Kind::Named(&Kind::Block(ROUTE)), "The routes, by name."),
    key("consumers", Kind::Named(&Kind::Block(consumer::KEYS)), "The queue consumers, by name."),
    key("errorTypes", Kind::Dotted(&WORDS), "The error types of a team's own Java classes."),
];

pub(crate) const ADMIN: Keys =
    &[&[key("listen", Kind::Address, "Where it is served; loopback only.").or("127.0.0.1:8099")]];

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
