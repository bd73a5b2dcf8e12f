use std::borrow::Cow;

use bytes::Bytes;
use percent_encoding::{CONTROLS, utf8_percent_encode};

/// A message, the same for every broker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// No other message has it, and it is the same at each attempt.
    pub id: String,
    /// Its bytes.
    pub body: Bytes,
    /// Its headers, in order. Where a broker keeps a content type apart, that is among them. A
    /// handler also finds the [subject](crate::headers::SUBJECT) and the
    /// [delivery count](crate::headers::DELIVERY_COUNT) here.
    pub headers: Vec<(String, Bytes)>,
}

impl Message {
    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, it)| &**it)
    }

    /// The id as a header's value, for a message that has no `Idempotency-Key` of its own.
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
