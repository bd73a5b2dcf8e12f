use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

/// A subscriber's own settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How many messages are handled at once. Default 16.
    pub concurrency: NonZeroUsize,
    /// The wait before a held message is first tried again. It doubles, up to the breaker's open
    /// wait. Default 1 s, and at least 1 ms.
    pub retry_interval: Duration,
    /// How many more times a suspect message must fail, `retry_interval` apart, to be
    /// dead-lettered. Default 3.
    pub max_strikes: NonZeroU32,
    /// Strikes dead-letter no message sooner than this after its first failure, unless it must make
    /// room. Default 30 s, or 5 s for a message that blocks a partition or a message group.
    pub min_hold_time: Option<Duration>,
    /// How many errors in a row may blame their message. Later ones are ordinary failures until
    /// something succeeds. Default 10.
    pub max_rejected_in_a_row: u32,
    /// With this many messages held, it fetches no more. Default 1,000.
    pub max_held: NonZeroUsize,
    /// The same, in bytes. Default 64 MiB.
    pub max_held_bytes: NonZeroUsize,
    /// Dead-letter a message that still fails this long after its first failure. Default never.
    pub give_up_after: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        const DEFAULT: Settings = Settings {
            concurrency: NonZeroUsize::new(16).unwrap(),
            retry_interval: Duration::from_secs(1),
            max_strikes: NonZeroU32::new(3).unwrap(),
            min_hold_time: None,
            max_rejected_in_a_row: 10,
            max_held: NonZeroUsize::new(1000).unwrap(),
            max_held_bytes: NonZeroUsize::new(64 << 20).unwrap(),
            give_up_after: None,
        };
        DEFAULT
    }
}
