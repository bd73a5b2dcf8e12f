use super::{Key, Keys, Kind, breaker, key};

pub(crate) const KEYS: &[Key] = &[
    key("listen", Kind::Address).or("127.0.0.1:8090"),
    key("workers", Kind::Whole(1, 1024)),
    key("admin", Kind::Block(ADMIN)),
    key("routes", Kind::Named(&Kind::Block(ROUTE))),
];

pub(crate) const ADMIN: Keys = &[&[key("listen", Kind::Address).or("127.0.0.1:8099")]];

pub(crate) const ROUTE: Keys = &[&[
    key("path", Kind::Word).or("/"),
    key("upstream", Kind::Url),
    key("circuitBreaker", Kind::Policy(breaker::KEYS)),
    key("fallback", Kind::Block(FALLBACK)),
]];

pub(crate) const FALLBACK: Keys = &[&[
    key("file", Kind::Word),
    key("body", Kind::Verbatim),
    key("contentType", Kind::Word),
    key("status", Kind::Whole(200, 599)).or("200"),
    key("methods", Kind::List(&Kind::Word)),
]];
