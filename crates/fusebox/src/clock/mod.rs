//! Monotonic time and sleeping: from the system, from tokio, or by hand.

mod manual;
mod sleep;
mod system;
mod time;
mod timers;
#[cfg(feature = "tokio")]
mod tokio;

use std::fmt::Debug;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, SystemTime};

pub use manual::ManualClock;
pub use sleep::Sleep;
pub(crate) use sleep::Wakeup;
pub use time::Time;
pub(crate) use time::nanos;

use crate::blocking::block_on;

/// Where a pattern gets its time. The default is the system's monotonic clock.
///
/// ```
/// use std::time::Duration;
/// use fusebox::{Breaker, ManualClock};
///
/// let clock = ManualClock::new();
/// let breaker = Breaker::builder("inventory").clock(&clock).build()?;
/// clock.advance(Duration::from_secs(60));
/// # Ok::<(), fusebox::InvalidSetting>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<dyn Source>>);

/// A clock other than the system's, which is kept out of this trait so that it can be inlined.
trait Source: Debug + Send + Sync {
    fn now(&self) -> Time;

    /// Wakes `waker` at `at`, unless the result is dropped first.
    fn alarm(self: Arc<Self>, at: Time, waker: Waker) -> Box<dyn Debug + Send + Sync>;

    /// Tells the clock that a thread is about to block until `deadline`.
    fn about_to_block_until(&self, _deadline: Time) {}
}

/// A pending wake-up, cancelled when dropped.
#[derive(Debug)]
#[expect(dead_code, reason = "the fields are held for their destructors")]
pub(crate) enum Alarm {
    System(system::Alarm),
    Other(Box<dyn Debug + Send + Sync>),
}

impl Clock {
    /// The system's monotonic clock. Its timers run on one thread, started on first use.
    pub fn system() -> Self {
        Self(None)
    }

    /// The clock of a tokio runtime that has time enabled. It follows `tokio::time::pause`.
    #[cfg(feature = "tokio")]
    pub fn tokio(runtime: ::tokio::runtime::Handle) -> Self {
        Self(Some(Arc::new(tokio::TokioClock::new(runtime))))
    }

    /// The current time.
    #[inline]
    pub fn now(&self) -> Time {
        self.0
            .as_ref()
            .map_or_else(system::now, |source| source.now())
    }

    /// The wall-clock time that `time` corresponds to, for display.
    pub fn wall_time(&self, time: Time) -> SystemTime {
        let wall = SystemTime::now();
        let now = self.now();
        wall.checked_add(time - now)
            .and_then(|wall| wall.checked_sub(now - time))
            .unwrap_or(wall)
    }

    /// A future that completes after `duration`, on any executor.
    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now() + duration)
    }

    #[cold]
    pub(crate) fn sleep_blocking(&self, duration: Duration) {
        let deadline = self.now() + duration;
        self.about_to_block_until(deadline);
        block_on(self.sleep_until(deadline));
    }

    /// A future that completes at `deadline`, on any executor.
    pub fn sleep_until(&self, deadline: Time) -> Sleep {
        Sleep::new(self.clone(), deadline)
    }

    /// A cheaper reading that may be a few milliseconds old. Never decide anything by it.
    #[inline]
    pub(crate) fn recent(&self) -> Time {
        self.0
            .as_ref()
            .map_or_else(system::recent, |source| source.now())
    }

    /// Returns a recent reading, if `deadline` is still ahead. Cheap unless the deadline is close.
    #[inline]
    pub(crate) fn before(&self, deadline: Time) -> Option<Time> {
        let recent = self.recent();
        if recent + system::MAX_LAG < deadline {
            return Some(recent);
        }
        Some(self.now()).filter(|now| *now < deadline)
    }

    /// A cheap reading that is good only for [`nanos_since`](Self::nanos_since).
    #[inline]
    pub(crate) fn ticks(&self) -> u64 {
        self.0
            .as_ref()
            .map_or_else(system::ticks, |source| source.now().as_nanos())
    }

    #[inline]
    pub(crate) fn nanos_since(&self, start: u64) -> u64 {
        match &self.0 {
            None => system::nanos_since(start),
            Some(source) => source.now().as_nanos().saturating_sub(start),
        }
    }

    /// Measures the rate of the ticks, which takes some milliseconds, so that no call has to.
    pub(crate) fn calibrate(&self) {
        self.ticks();
    }

    pub(crate) fn is_system(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn about_to_block_until(&self, deadline: Time) {
        if let Some(source) = &self.0 {
            source.about_to_block_until(deadline);
        }
    }

    /// Wakes `waker` at `at`, never from inside this call.
    pub(crate) fn alarm(&self, at: Time, waker: Waker) -> Alarm {
        match &self.0 {
            None => Alarm::System(system::Alarm::set(at, waker)),
            Some(source) => Alarm::Other(Arc::clone(source).alarm(at, waker)),
        }
    }
}

impl From<&Clock> for Clock {
    fn from(clock: &Clock) -> Self {
        clock.clone()
    }
}
