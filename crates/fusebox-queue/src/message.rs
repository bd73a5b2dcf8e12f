use std::borrow::Cow;

use bytes::Bytes;
use percent_encoding::{CONTROLS, utf8_percent_encode};

/// A message, the same for every broker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// An id that no other message has, and that is the same at each attempt.
    pub id: String,
    /// The message's body.
    pub body: Bytes,
    /// The message's headers, in order. They include a content type that the broker keeps apart. A
    /// handler also finds the [subject](crate::headers::SUBJECT) and the [delivery
    /// count](crate::headers::DELIVERY_COUNT) here.
    pub headers: Vec<(String, Bytes)>,
}

impl Message {
    /// Returns the value of the first header with this name, ignoring case.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| &**value)
    }

    /// Returns the id as a header's value, for a message that has no `Idempotency-Key` of its own.
    pub(crate) fn default_key(&self) -> Cow<'_, str> {
        utf8_percent_encode(&self.id, CONTROLS).into()
    }

    pub(crate) fn size(&self) -> usize {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| name.len() + value.len());
        self.body.len() + headers.sum::<usize>()
    }
}
