use std::time::Duration;

use super::policies::{BULKHEAD, RATE_LIMITER, RETRY, TIME_LIMITER};
use super::{COUNT, Keys, Kind, MILLIS_UP, ONE_UP, WORDS, ZERO_UP, breaker, key};

#[rustfmt::skip]
pub(crate) const KEYS: Keys = &[&[
    key("source", Kind::Block(SOURCE), "Where the messages are. Required."),
    key("deliverTo", Kind::Url, "Where each is POSTed. Required."),
    key("requestHeaders", Kind::Dotted(&Kind::Verbatim), "Headers for each request, such as credentials."),
    key("tls", Kind::Block(super::sidecar::CLIENT_TLS), "For an `https://` endpoint, as for a route."),
    key("deadLetter", Kind::Word, "The subject, queue or topic for dead letters, on the same broker. Required."),
    key("concurrency", Kind::Whole(1, 10_000), "How many messages are delivered at once.").or("16"),
    key("retryInterval", MILLIS_UP, "The first wait of a held message.").or("1s").too_few_millis(9),
    key("maxStrikes", ONE_UP, "How many more failures dead-letter a suspect message.").or("3"),
    key("minHoldTime", Kind::Duration(Duration::ZERO), "Strikes dead-letter nothing sooner after its first failure. By default 30 s, or 5 s on Kafka and in a FIFO group.").too_few_millis(600),
    key("maxRejectedInARow", ZERO_UP, "How many answers in a row may blame their message.").or("10"),
    key("maxHeld", COUNT, "With this many messages held, it fetches no more.").or("1000"),
    key("maxHeldBytes", ONE_UP, "The same, in bytes.").or("67108864"),
    key("giveUpAfter", MILLIS_UP, "Dead-letter what still fails after this long.").too_few_millis(600),
    key("circuitBreaker", Kind::Policy(breaker::KEYS), "Its breaker; by default, the one of its own name."),
    key("retry", Kind::Policy(RETRY.block), "Its retry, which runs inside the breaker."),
    key("rateLimiter", Kind::Policy(RATE_LIMITER.block), "Its rate limiter."),
    key("timeLimiter", Kind::Policy(TIME_LIMITER.block), "Its time limiter, which cuts an attempt. With none, an attempt fails after 30 s, and is cut after 5 min."),
    key("bulkhead", Kind::Policy(BULKHEAD.block), "Its bulkhead."),
]];

#[rustfmt::skip]
pub(crate) const SOURCE: Keys = &[&[
    key("type", Kind::Choice(&["nats", "rabbitmq", "kafka", "anypoint"]), "The broker. Required."),
    key("url", Kind::Verbatim, "Its URL, for all but `kafka`. It may hold credentials, and is never shown."),
    key("stream", Kind::Word, "For `nats`, the stream."),
    key("consumer", Kind::Word, "For `nats`, its durable pull consumer."),
    key("credentialsFile", Kind::Word, "For `nats`, an optional `.creds` file."),
    key("queue", Kind::Word, "For `rabbitmq` and `anypoint`, the queue."),
    key("brokers", WORDS, "For `kafka`, each broker as `host:port`."),
    key("topic", Kind::Word, "For `kafka`, the topic."),
    key("group", Kind::Word, "For `kafka`, the consumer group."),
    key("properties", Kind::Dotted(&Kind::Verbatim), "For `kafka`, optional settings of librdkafka, such as for TLS and SASL."),
    key("clientId", Kind::Verbatim, "For `anypoint`, the id of a connected app or a client app."),
    key("clientSecret", Kind::Verbatim, "For `anypoint`, its secret."),
    key("organizationId", Kind::Word, "For `anypoint` with a connected app, the queue's organization."),
    key("environmentId", Kind::Word, "For `anypoint` with a connected app, the queue's environment."),
    key("tokenUrl", Kind::Word, "For `anypoint` with a connected app, where tokens come from. By default it follows from `url`."),
    key("fifo", Kind::Flag, "For `anypoint`, keep messages that name no message group in order too."),
]];
