use bytes::Bytes;

/// The header that a dead letter gains. Its value starts with the error type.
pub const REASON: &str = "Fusebox-Reason";

/// A message, the same for every broker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// No other message has it, and it is the same at each attempt.
    pub id: String,
    /// Its bytes.
    pub body: Bytes,
    /// Its headers, in order. Where a broker keeps a content type apart, that is among them.
    pub headers: Vec<(String, Bytes)>,
}

impl Message {
    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, it)| &**it)
    }

    pub(crate) fn size(&self) -> usize {
        let headers = self.headers.iter().map(|(name, value)| name.len() + value.len());
        self.body.len() + headers.sum::<usize>()
    }
}
