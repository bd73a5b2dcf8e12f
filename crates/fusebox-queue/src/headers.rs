//! The headers that Fusebox adds to a delivery or to a dead letter.

/// The subject, routing key or topic that a message was published to.
pub const SUBJECT: &str = "Fusebox-Subject";
/// How many times the broker has delivered a message. Attempts at a held message do not add to it.
pub const DELIVERY_COUNT: &str = "Fusebox-Delivery-Count";
/// A key that is the same at each attempt at a message, so that an endpoint can drop a duplicate.
pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
/// Why a message was dead-lettered. The value starts with the error type.
pub const REASON: &str = "Fusebox-Reason";
/// The name of the consumer that wrote a dead letter.
pub const CONSUMER: &str = "Fusebox-Consumer";
/// When a dead letter first failed, in RFC 3339.
pub const FIRST_FAILED: &str = "Fusebox-First-Failed";
/// When a dead letter last failed, in RFC 3339.
pub const LAST_FAILED: &str = "Fusebox-Last-Failed";

/// The prefix for a header that the broker would act on if a copy kept its name.
pub(crate) const ORIGINAL: &str = "Fusebox-Original-";

/// Whether a header describes a delivery. A publisher's header of that name is not passed on.
pub(crate) fn is_of_delivery(name: &str) -> bool {
    [SUBJECT, DELIVERY_COUNT]
        .iter()
        .any(|ours| ours.eq_ignore_ascii_case(name))
}

/// Whether a header describes a dead letter's failure.
pub(crate) fn is_of_failure(name: &str) -> bool {
    [REASON, CONSUMER, FIRST_FAILED, LAST_FAILED]
        .iter()
        .any(|ours| ours.eq_ignore_ascii_case(name))
}

/// Whether a new dead letter leaves this header out, as left over from an earlier one.
pub(crate) fn is_replaced(name: &str) -> bool {
    is_of_delivery(name) || is_of_failure(name)
}
