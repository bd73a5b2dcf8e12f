use std::error::Error;
use std::time::Duration;

use crate::{Intake, Message};

/// A queue on a broker, with the place for its dead letters.
///
/// A subscriber makes these calls at the same time as each other, but only one
/// [`fetch`](Self::fetch) at a time. It repeats a failed fetch or dead letter, with backoff.
pub trait Source: Send + Sync {
    /// What the broker needs to settle one delivery.
    type Receipt: Send + Sync;

    /// Connects if need be, and puts messages in `intake` as it wants them. Once it is stopped,
    /// puts in those that were already on their way, and returns.
    fn fetch(&self, intake: &Intake<Self::Receipt>) -> impl Future<Output = Done> + Send;

    /// Removes the message from the queue.
    fn ack(&self, receipt: &Self::Receipt) -> impl Future<Output = Done> + Send;

    /// Lets another consumer have the message.
    fn hand_back(&self, receipt: &Self::Receipt) -> impl Future<Output = Done> + Send;

    /// Stores a copy with `reason` as its [`REASON`](crate::REASON) header, and succeeds only once
    /// the broker has confirmed that. It does not acknowledge the original.
    fn dead_letter(
        &self,
        delivery: &Delivery<Self::Receipt>,
        reason: &str,
    ) -> impl Future<Output = Done> + Send;

    /// How long the broker waits for an answer or a renewal, if there is a limit that can be renewed.
    fn lease(&self) -> Option<Duration> {
        None
    }

    /// Starts the message's lease afresh.
    fn renew(&self, _receipt: &Self::Receipt) -> impl Future<Output = Done> + Send {
        async { Ok(()) }
    }

    /// Whether the broker is known to have taken the message back, and will deliver it again.
    fn is_lost(&self, _receipt: &Self::Receipt) -> bool {
        false
    }

    /// Waits until the broker has everything that was sent to it, and disconnects.
    fn close(&self) -> impl Future<Output = Done> + Send {
        async { Ok(()) }
    }
}

pub(crate) type Done = Result<(), SourceError>;

/// A message that a broker has lent out.
#[derive(Debug)]
pub struct Delivery<R> {
    /// The message.
    pub message: Message,
    /// What settles it.
    pub receipt: R,
}

/// A call to a broker failed.
#[derive(Debug, thiserror::Error)]
#[error("could not {doing}: {}", with_root(&**cause))]
pub struct SourceError {
    doing: &'static str,
    cause: Box<dyn Error + Send + Sync>,
}

/// An HTTP client's own message says only that the request failed.
fn with_root(error: &(dyn Error + 'static)) -> String {
    let root = anyhow::Chain::new(error).last().unwrap_or(error);
    let (text, root) = (error.to_string(), root.to_string());
    if text.contains(&root) { text } else { format!("{text}: {root}") }
}

impl SourceError {
    /// `doing` completes "could not".
    pub fn new(doing: &'static str, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { doing, cause: cause.into() }
    }

    /// The same, for `map_err`.
    pub fn of<E: Into<Box<dyn Error + Send + Sync>>>(doing: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::new(doing, cause)
    }
}
