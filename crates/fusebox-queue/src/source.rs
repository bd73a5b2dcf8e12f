use std::error::Error;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::{Delivery, Intake};

/// How many renewals or hand-backs are sent at once.
pub(crate) const CALLS_AT_ONCE: usize = 32;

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

    /// Runs as long as the subscriber does, paused or not, to act on the broker's notifications. It
    /// may put messages in `intake`, but must not wait for demand.
    fn watch(&self, _intake: &Intake<Self::Receipt>) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Removes the message from the queue.
    fn ack(&self, receipt: &Self::Receipt) -> impl Future<Output = Done> + Send;

    /// Lets another consumer have the message.
    fn hand_back(&self, receipt: &Self::Receipt) -> impl Future<Output = Done> + Send;

    /// Stores a copy with its [new headers](Delivery::dead_letter_headers), and succeeds only once
    /// the broker has confirmed that. It does not acknowledge the original.
    fn dead_letter(
        &self,
        delivery: &Delivery<Self::Receipt>,
        reason: &str,
    ) -> impl Future<Output = Done> + Send;

    /// Returns how long the broker waits for an ack or a renewal, if it has a limit that can be
    /// renewed.
    fn lease(&self) -> Option<Duration> {
        None
    }

    /// Starts the message's lease afresh.
    fn renew(&self, _receipt: &Self::Receipt) -> impl Future<Output = Done> + Send {
        async { Ok(()) }
    }

    /// Renews several leases, and returns the first error. Override it if the broker has a batch
    /// call.
    fn renew_all(&self, receipts: &[&Self::Receipt]) -> impl Future<Output = Done> + Send {
        let calls: Vec<_> = receipts.iter().map(|receipt| self.renew(receipt)).collect();
        let results = stream::iter(calls).buffer_unordered(CALLS_AT_ONCE);
        results.fold(Ok(()), |first, result| {
            std::future::ready(first.and(result))
        })
    }

    /// Whether the receipt is known to be void, because the broker has taken the message back.
    fn is_lost(&self, _receipt: &Self::Receipt) -> bool {
        false
    }

    /// Returns the most unacknowledged messages that the broker allows, if it has such a limit.
    fn max_unacked(&self) -> Option<usize> {
        None
    }

    /// How long a fetch may go on after it is told to stop, as a long poll does.
    fn stop_time(&self) -> Duration {
        Duration::ZERO
    }

    /// Waits until the broker has everything that was sent to it, and disconnects.
    fn close(&self) -> impl Future<Output = Done> + Send {
        async { Ok(()) }
    }
}

pub(crate) type Done = Result<(), SourceError>;

/// A call to a broker failed.
#[derive(Debug, thiserror::Error)]
#[error("could not {doing}: {}", with_root(&**cause))]
pub struct SourceError {
    doing: &'static str,
    cause: Box<dyn Error + Send + Sync>,
}

/// Appends the root cause, since an HTTP client's own message says only that the request failed.
fn with_root(error: &(dyn Error + 'static)) -> String {
    let root = anyhow::Chain::new(error).last().unwrap_or(error);
    let text = error.to_string();
    let root = root.to_string();
    if text.contains(&root) {
        text
    } else {
        format!("{text}: {root}")
    }
}

impl SourceError {
    /// Creates an error that reads "could not `doing`: `cause`".
    pub fn new(doing: &'static str, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            doing,
            cause: cause.into(),
        }
    }

    /// Returns a function that does what [`new`](Self::new) does, for `map_err`.
    pub fn of<E: Into<Box<dyn Error + Send + Sync>>>(doing: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::new(doing, cause)
    }
}
