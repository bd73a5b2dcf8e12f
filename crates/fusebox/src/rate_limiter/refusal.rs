use std::time::Duration;

use smol_str::SmolStr;

/// A rate limiter's refusal of a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "rate limiter {limiter:?} is at its limit of {limit} in {period:?}; try again in {retry_after:.1?}"
)]
pub struct Refusal {
    pub(super) limiter: SmolStr,
    pub(super) limit: u32,
    pub(super) period: Duration,
    pub(super) retry_after: Duration,
}

impl Refusal {
    /// The limiter's name.
    pub fn name(&self) -> &str {
        &self.limiter
    }

    /// How long after the refusal the permits would have been available. It may be a few
    /// milliseconds too long, and is never too short.
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }
}
