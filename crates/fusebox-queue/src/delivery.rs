use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use jiff::Timestamp;

use crate::Message;
use crate::headers::{
    CONSUMER, DELIVERY_COUNT, FIRST_FAILED, IDEMPOTENCY_KEY, LAST_FAILED, REASON, SUBJECT,
};

/// A message that a broker has delivered, and that has not been settled yet.
#[derive(Debug)]
pub struct Delivery<R> {
    /// The message.
    pub message: Message,
    /// The broker's handle for settling this delivery.
    pub receipt: R,
    /// The broker's metadata about this delivery.
    pub envelope: Envelope,
    /// Set just before the message is dead-lettered.
    pub(crate) dead_letter_info: OnceLock<Box<DeadLetterInfo>>,
}

/// What a dead letter says beyond what its delivery does.
#[derive(Debug)]
pub(crate) struct DeadLetterInfo {
    pub(crate) consumer: Arc<str>,
    pub(crate) history: Option<History>,
}

/// A broker's metadata about a delivery. The default is for a broker that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    /// The subject, routing key or topic.
    pub subject: Bytes,
    /// How many times the message has been delivered, this time included.
    pub count: u32,
    /// The message's group. A group's messages are handled one at a time, in order of arrival.
    pub group: Option<String>,
    /// Where the message stands against a limit at which the broker would drop it.
    pub limit: DeliveryLimit,
}

/// Where a message stands against its broker's limit on deliveries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeliveryLimit {
    /// The broker would deliver the message again, or dead-letter it itself.
    #[default]
    Below,
    /// This is the last delivery, so the message is dead-lettered rather than handed back.
    Reached,
    /// The broker has given up on the message already, so it is dead-lettered at once.
    Passed,
}

/// The failures of a message so far.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    /// How many attempts have failed.
    pub failures: u32,
    /// When the first attempt failed.
    pub first_failed: SystemTime,
    /// When the latest attempt failed.
    pub last_failed: SystemTime,
    /// The latest error. It starts with the error type.
    pub reason: String,
}

impl History {
    /// Returns the time of the first failure in RFC 3339, or `None` if its year is out of range.
    pub fn first_failed_rfc3339(&self) -> Option<String> {
        rfc3339(self.first_failed)
    }

    /// Returns the time of the latest failure in RFC 3339, or `None` if its year is out of range.
    pub fn last_failed_rfc3339(&self) -> Option<String> {
        rfc3339(self.last_failed)
    }
}

fn rfc3339(time: SystemTime) -> Option<String> {
    let timestamp = Timestamp::try_from(time).ok()?;
    Some(format!("{timestamp:.3}"))
}

impl<R> Delivery<R> {
    /// Returns the message with its subject and delivery count, as a handler gets it.
    pub(crate) fn for_handler(&self) -> Message {
        let Envelope { subject, count, .. } = &self.envelope;
        let mut headers = Vec::with_capacity(self.message.headers.len() + 2);
        headers.extend_from_slice(&self.message.headers);
        if !subject.is_empty() {
            headers.push((SUBJECT.into(), subject.clone()));
        }
        match count {
            0 => {}
            1 => headers.push((DELIVERY_COUNT.into(), Bytes::from_static(b"1"))),
            _ => headers.push((DELIVERY_COUNT.into(), count.to_string().into())),
        }
        Message {
            id: self.message.id.clone(),
            body: self.message.body.clone(),
            headers,
        }
    }

    /// Returns the headers that this message's dead letter gains, the most important first.
    pub fn dead_letter_headers(&self, reason: &str) -> Vec<(&'static str, String)> {
        let Envelope { subject, count, .. } = &self.envelope;
        let info = self.dead_letter_info.get();
        let history = info.and_then(|info| info.history.as_ref());
        let has_key = self.message.header(IDEMPOTENCY_KEY).is_some();

        let headers = [
            (REASON, Some(reason.into())),
            (CONSUMER, info.map(|info| info.consumer.to_string())),
            (
                IDEMPOTENCY_KEY,
                (!has_key).then(|| self.message.default_key().into()),
            ),
            (
                SUBJECT,
                (!subject.is_empty()).then(|| String::from_utf8_lossy(subject).into()),
            ),
            (DELIVERY_COUNT, (*count > 0).then(|| count.to_string())),
            (
                FIRST_FAILED,
                history.and_then(History::first_failed_rfc3339),
            ),
            (LAST_FAILED, history.and_then(History::last_failed_rfc3339)),
        ];
        headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }
}
