use std::cell::RefCell;
use std::future::{Pending, pending};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fusebox::ManualClock;
use fusebox::clock::Time;
use proptest::test_runner::{Config, RngSeed};

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A future that is polled only once it has been woken, so a lost wake-up fails the test.
pub(crate) struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    woken: Arc<Woken>,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl<'a, T> Task<'a, T> {
    pub(crate) fn new(future: impl Future<Output = T> + 'a) -> Self {
        Self {
            future: Box::pin(future),
            woken: Arc::new(Woken(true.into())),
        }
    }

    /// A task that has been run, and is waiting.
    #[track_caller]
    pub(crate) fn waiting(future: impl Future<Output = T> + 'a) -> Self {
        let mut task = Self::new(future);
        assert!(task.run().is_none(), "the task did not wait");
        task
    }

    /// Polls the task until it finishes or waits.
    pub(crate) fn run(&mut self) -> Option<T> {
        let waker = Waker::from(self.woken.clone());
        while self.woken.0.swap(false, SeqCst) {
            if let Poll::Ready(output) = self.future.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return Some(output);
            }
        }
        None
    }
}

/// A call that never ends.
pub(crate) fn hang() -> Pending<Result<u32, &'static str>> {
    pending()
}

/// A backend that returns these results in order, and then the last for ever. It records when it
/// was called, in milliseconds.
pub(crate) struct Script<R> {
    results: Vec<R>,
    clock: ManualClock,
    calls: RefCell<Vec<u128>>,
}

impl<R: Clone> Script<R> {
    pub(crate) fn new(clock: &ManualClock, results: impl Into<Vec<R>>) -> Self {
        Self {
            results: results.into(),
            clock: clock.clone(),
            calls: RefCell::default(),
        }
    }

    pub(crate) fn call(&self) -> R {
        let mut calls = self.calls.borrow_mut();
        calls.push((self.clock.now() - Time::ZERO).as_millis());
        self.results[calls.len().min(self.results.len()) - 1].clone()
    }

    pub(crate) fn calls(&self) -> Vec<u128> {
        self.calls.borrow().clone()
    }
}

pub(crate) const DOWN: Result<u32, &str> = Err("down");
pub(crate) const UP: Result<u32, &str> = Ok(7);

/// Waits for another thread. Only a failing test waits long.
#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition() {
        assert!(started.elapsed() < secs(20), "timed out");
        std::thread::yield_now();
    }
}
