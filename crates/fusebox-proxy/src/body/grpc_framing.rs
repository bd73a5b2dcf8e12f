/// A message starts with a flag byte, and its length in four bytes.
const PREFIX_BYTES: u8 = 5;
/// The largest message that gRPC servers take by default.
const USUAL_MAX_MESSAGE_BYTES: u32 = 4 << 20;

/// Follows where the messages of a gRPC body end. A client may pause for ever between messages,
/// but one that pauses inside a message has stalled.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GrpcFraming {
    /// How much of the present message's prefix has come.
    prefix_bytes: u8,
    /// The length that the prefix gives so far, and after the prefix the bytes still to come.
    remaining: u32,
    pub(super) has_message: bool,
    pub(super) has_oversized_message: bool,
}

impl GrpcFraming {
    pub(super) fn advance(&mut self, mut data: &[u8]) {
        while let [byte, rest @ ..] = data {
            if self.prefix_bytes < PREFIX_BYTES {
                // The flag byte is shifted out by the four that follow it.
                self.remaining = self.remaining << 8 | u32::from(*byte);
                self.prefix_bytes += 1;
                self.has_oversized_message |=
                    self.prefix_bytes == PREFIX_BYTES && self.remaining > USUAL_MAX_MESSAGE_BYTES;
                data = rest;
            } else {
                let taken = data.len().min(self.remaining as usize);
                self.remaining -= taken as u32;
                data = &data[taken..];
            }
            if self.prefix_bytes == PREFIX_BYTES && self.remaining == 0 {
                self.prefix_bytes = 0;
                self.has_message = true;
            }
        }
    }

    pub(super) fn is_between_messages(self) -> bool {
        self.prefix_bytes == 0
    }
}
