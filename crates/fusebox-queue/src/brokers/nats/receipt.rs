//! The receipt of a delivery, and whether it may still be used.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_nats::Subject;

use super::instance::ConsumerInstance;

/// How long a receipt may be used after the server last showed its consumer to be the same one.
/// Within this time, only the server's advisory tells of a deletion.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Settles one delivery, for as long as its consumer exists.
#[derive(Debug)]
pub struct Receipt {
    pub(super) reply: Subject,
    pub(super) consumer: Arc<ConsumerInstance>,
    /// When the pull that brought the message was sent.
    pub(super) pulled_at: Instant,
}

impl Receipt {
    pub(super) fn is_trusted(&self, generation: u64) -> bool {
        let consumer = &self.consumer;
        consumer.generation.load(Relaxed) == generation
            && (self.pulled_at.elapsed() < TRUSTED_FOR
                || consumer.confirmed_at.lock().elapsed() < TRUSTED_FOR)
    }
}
