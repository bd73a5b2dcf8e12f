//! The system's clocks, and the one thread that serves their timers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::Waker;
use std::thread::{self, Thread};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::Time;
use super::timers::{Key, Timers};
use crate::per_thread::claim_thread_id;

pub(super) use monotonic::{MAX_LAG, now, recent};

#[cfg(target_os = "linux")]
mod monotonic {
    use std::time::Duration;

    use rustix::time::{ClockId, clock_gettime};

    use super::Time;

    /// The coarse clock is one scheduler tick behind, at most 10 ms. If the CPU that keeps time
    /// stalls, another takes over after five ticks.
    pub(crate) const MAX_LAG: Duration = Duration::from_millis(64);

    #[inline]
    pub(crate) fn now() -> Time {
        read(ClockId::Monotonic)
    }

    #[inline]
    pub(crate) fn recent() -> Time {
        read(ClockId::MonotonicCoarse)
    }

    #[inline]
    fn read(clock: ClockId) -> Time {
        let time = clock_gettime(clock);
        Time::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

#[cfg(not(target_os = "linux"))]
mod monotonic {
    use std::sync::LazyLock;
    use std::time::{Duration, Instant};

    pub(crate) use self::now as recent;
    use super::Time;

    pub(crate) const MAX_LAG: Duration = Duration::ZERO;

    pub(crate) fn now() -> Time {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        Time::ZERO + ORIGIN.elapsed()
    }
}

/// The CPU's counter drifts from the monotonic clock, so it times calls and sets no deadlines.
static COUNTER: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);

#[inline]
pub(super) fn ticks() -> u64 {
    COUNTER.raw()
}

#[inline]
pub(super) fn nanos_since(start: u64) -> u64 {
    COUNTER.delta_as_nanos(start, COUNTER.raw())
}

/// The timers, sharded by thread, because every call that has a time limit sets and cancels an
/// alarm.
static SHARDS: LazyLock<[CachePadded<Mutex<Timers>>; 32]> = LazyLock::new(Default::default);

/// When the timer thread next looks at the shards. Cancelling an alarm leaves this as it is, so
/// a steady flow of calls with one time limit never has to wake the thread.
static NEXT_SCAN: AtomicU64 = AtomicU64::new(u64::MAX);

static TIMER_THREAD: LazyLock<Thread> = LazyLock::new(|| {
    let spawned = thread::Builder::new()
        .name("fusebox-timer".into())
        .spawn(serve_timers);
    spawned
        .expect("the system refused to start the timer thread")
        .thread()
        .clone()
});

#[derive(Debug)]
pub(crate) struct Alarm {
    shard: &'static Mutex<Timers>,
    key: Key,
}

impl Alarm {
    pub(super) fn set(at: Time, waker: Waker) -> Self {
        let shard = &*SHARDS[claim_thread_id() % SHARDS.len()];
        let key = shard.lock().insert(at, waker);
        if at.as_nanos() < NEXT_SCAN.load(SeqCst) {
            NEXT_SCAN.fetch_min(at.as_nanos(), SeqCst);
            TIMER_THREAD.unpark();
        }
        Self { shard, key }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let _waker = self.shard.lock().remove(self.key);
    }
}

fn serve_timers() {
    loop {
        let next_scan = Time::from_nanos(NEXT_SCAN.load(SeqCst));
        let now = now();
        if now < next_scan {
            thread::park_timeout(next_scan - now);
            continue;
        }
        // Reset before the scan, so that an alarm which the scan misses lowers it again.
        NEXT_SCAN.store(u64::MAX, SeqCst);
        for shard in SHARDS.iter() {
            let pop_due = || shard.lock().pop_due(now);
            while let Some((_, waker)) = pop_due() {
                // One executor's broken waker must not stop everyone's timers.
                let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
            }
            NEXT_SCAN.fetch_min(shard.lock().earliest().as_nanos(), SeqCst);
        }
    }
}
