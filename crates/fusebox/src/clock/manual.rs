use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use super::timers::{Key, Timers};
use super::{Clock, Source, Time};

/// A clock that moves only when told to, for tests. Clones share one time, which starts at zero.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Manual>);

#[derive(Debug, Default)]
struct Manual {
    now: AtomicU64,
    /// Where the advances made so far end. It is separate from `now`, so that simultaneous advances
    /// add up.
    target: Mutex<Time>,
    timers: Mutex<Timers>,
    skips_waits: bool,
}

impl ManualClock {
    /// A clock at time zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// A clock at time zero that also jumps to the end of any wait that would block a thread, such
    /// as a backoff in [`Retry::call`](crate::Retry::call). One thread can then test blocking code.
    pub fn skipping_waits() -> Self {
        Self(Arc::new(Manual {
            skips_waits: true,
            ..Manual::default()
        }))
    }

    /// The current time.
    pub fn now(&self) -> Time {
        self.0.now()
    }

    /// Moves the time forward, stopping at each timer on the way to fire it.
    pub fn advance(&self, duration: Duration) {
        self.0.advance(|target| target + duration);
    }
}

impl Manual {
    fn advance(&self, to: impl FnOnce(Time) -> Time) {
        let target = {
            let mut target = self.target.lock();
            *target = to(*target);
            *target
        };
        loop {
            let mut timers = self.timers.lock();
            let due = timers.pop_due(target);
            let reached = due.as_ref().map_or(target, |(at, _)| *at);
            self.now.fetch_max(reached.as_nanos(), SeqCst);
            drop(timers);
            match due {
                Some((_, waker)) => waker.wake(),
                None => return,
            }
        }
    }
}

impl From<&ManualClock> for Clock {
    fn from(clock: &ManualClock) -> Self {
        Self(Some(clock.0.clone()))
    }
}

impl Source for Manual {
    fn now(&self) -> Time {
        Time::from_nanos(self.now.load(SeqCst))
    }

    fn alarm(self: Arc<Self>, at: Time, waker: Waker) -> Box<dyn Debug + Send + Sync> {
        let key = self.timers.lock().insert(at, waker);
        Box::new(Alarm { clock: self, key })
    }

    fn about_to_block_until(&self, deadline: Time) {
        if self.skips_waits && deadline != Time::NEVER {
            self.advance(|target| target.max(deadline));
        }
    }
}

#[derive(Debug)]
struct Alarm {
    clock: Arc<Manual>,
    key: Key,
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let _waker = self.clock.timers.lock().remove(self.key);
    }
}
