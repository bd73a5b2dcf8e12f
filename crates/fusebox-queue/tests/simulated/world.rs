use std::future::poll_fn;
use std::num::NonZeroUsize;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fusebox::breaker::Consecutive;
use fusebox::clock::Time;
use fusebox::component::{Component, Health};
use fusebox::{Backoff, Breaker, Builder, Clock, ErrorType, ManualClock};
use fusebox_queue::memory::Queue;
use fusebox_queue::{Failure, Message, Monitor, REASON, Settings, Source, Subscriber};
use parking_lot::Mutex;

/// Time moves in steps of this length, and an attempt takes one step.
pub(crate) const STEP: Duration = Duration::from_millis(50);
pub(crate) const TRIP_TIMEOUT: Duration = secs(30);

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn concurrency(count: usize) -> Settings {
    Settings {
        concurrency: NonZeroUsize::new(count).unwrap(),
        ..Settings::default()
    }
}

type Responder = dyn FnMut(&str) -> Result<(), Failure> + Send;

/// The dependency, and what it has seen.
pub(crate) struct Service {
    pub(crate) respond: Box<Responder>,
    pub(crate) latency: Duration,
    pub(crate) attempts: Vec<(Time, String)>,
    pub(crate) handled: Vec<String>,
}

pub(crate) struct World {
    pub(crate) clock: ManualClock,
    pub(crate) queue: Queue,
    pub(crate) service: Arc<Mutex<Service>>,
    pub(crate) is_stopping: Arc<AtomicBool>,
    pub(crate) running: Vec<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl World {
    /// Creates a world whose queue has leases of 10 s.
    pub(crate) fn new(max_deliveries: u32) -> Self {
        let clock = ManualClock::new();

        let service = Service {
            respond: Box::new(|_| Ok(())),
            latency: STEP,
            attempts: Vec::new(),
            handled: Vec::new(),
        };
        Self {
            queue: Queue::new(secs(10), max_deliveries, &clock),
            clock,
            service: Arc::new(Mutex::new(service)),
            is_stopping: Arc::default(),
            running: Vec::new(),
        }
    }

    pub(crate) fn breaker(&self) -> Builder<Breaker> {
        Breaker::builder("b")
            .rule(Consecutive { failures: 3 })
            .open_wait(TRIP_TIMEOUT)
            .clock(&self.clock)
    }

    /// The breaker that the sidecar gives a consumer.
    pub(crate) fn default_breaker(&self) -> Breaker {
        let wait = Backoff::exponential(secs(1), 2.0).max(secs(30));
        self.breaker()
            .rule(Consecutive { failures: 10 })
            .open_wait(wait)
            .build()
            .unwrap()
    }

    pub(crate) fn subscribe_by_default(&mut self, settings: Settings, seed: u64) -> Monitor {
        let subscriber = Subscriber::new(self.queue.clone(), self.default_breaker());
        self.start(subscriber.settings(settings).seed(seed))
    }

    /// Returns when each attempt at `body` started.
    pub(crate) fn attempts_at(&self, body: &str) -> Vec<Time> {
        let attempts = &self.service.lock().attempts;
        attempts
            .iter()
            .filter(|attempt| attempt.1 == body)
            .map(|attempt| attempt.0)
            .collect()
    }

    pub(crate) fn publish(&self, prefix: &str, count: usize) {
        (0..count).for_each(|n| self.queue.publish(format!("{prefix}{n}"), &[]).unwrap());
    }

    pub(crate) fn respond(
        &self,
        respond: impl FnMut(&str) -> Result<(), Failure> + Send + 'static,
    ) {
        self.service.lock().respond = Box::new(respond);
    }

    /// Makes the message with this body get a 503 for a while, among others that succeed.
    pub(crate) fn lock_row(&self, locked: &'static str, time: Duration) {
        let clock = Clock::from(&self.clock);
        let until = clock.now() + time;
        self.respond(move |body| {
            if body == locked && clock.now() < until {
                Err(status(503))
            } else {
                Ok(())
            }
        });
    }

    pub(crate) fn go_down(&self) {
        self.respond(|_| Err(ErrorType::HTTP_CONNECTIVITY.into()));
    }

    pub(crate) fn come_back(&self) {
        self.respond(|_| Ok(()));
    }

    pub(crate) fn subscribe(&mut self, settings: Settings) -> (Breaker, Monitor) {
        let breaker = self.breaker().build().unwrap();
        (
            breaker.clone(),
            self.start(
                Subscriber::new(self.queue.clone(), breaker)
                    .settings(settings)
                    .seed(1),
            ),
        )
    }

    pub(crate) fn start(&mut self, subscriber: Subscriber<impl Source + 'static>) -> Monitor {
        let service = self.service.clone();
        let clock = Clock::from(&self.clock);
        let handler = move |message: Message| {
            let service = service.clone();
            let body = String::from_utf8(message.body.into()).unwrap();
            service.lock().attempts.push((clock.now(), body.clone()));
            let latency = clock.sleep(service.lock().latency);
            async move {
                latency.await;
                let mut service = service.lock();
                (service.respond)(&body).map(|()| service.handled.push(body))
            }
        };
        let is_stopping = self.is_stopping.clone();
        let monitor = subscriber.monitor();
        let stop = poll_fn(move |_| {
            if is_stopping.load(Relaxed) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        self.running.push(Box::pin(subscriber.run(handler, stop)));
        monitor
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let waker = Waker::from(woken.clone());
        let end = self.clock.now() + time;
        loop {
            while woken.0.swap(false, Relaxed) {
                self.running.retain_mut(|subscriber| {
                    subscriber
                        .as_mut()
                        .poll(&mut Context::from_waker(&waker))
                        .is_pending()
                });
            }
            if self.clock.now() >= end {
                return;
            }
            self.clock.advance(STEP);
        }
    }

    /// Stops every subscriber, as SIGTERM does.
    pub(crate) fn stop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        let latency = self.service.lock().latency;
        self.pass(latency);
        assert!(self.running.is_empty());
        self.is_stopping.store(false, Relaxed);
    }

    pub(crate) fn attempts(&self) -> usize {
        self.service.lock().attempts.len()
    }

    pub(crate) fn handled(&self) -> usize {
        self.service.lock().handled.len()
    }

    /// Returns each dead letter as its body and its reason.
    pub(crate) fn dead_letters(&self) -> Vec<String> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let line = |message: &Message| {
            format!(
                "{} {}",
                text(&message.body),
                text(message.header(REASON).unwrap())
            )
        };
        let mut lines: Vec<_> = self.queue.dead_letters().iter().map(line).collect();
        lines.sort();
        lines
    }
}

pub(crate) fn health(monitor: &Monitor) -> (Health, String) {
    let snapshot = monitor.snapshot();
    (snapshot.health.unwrap(), snapshot.summary)
}

pub(crate) fn status(code: u16) -> Failure {
    let failure = Failure::from(ErrorType::http(code));
    if code == 400 {
        failure.blaming_message()
    } else {
        failure
    }
}

pub(crate) fn failing_bad_ones(code: u16) -> impl FnMut(&str) -> Result<(), Failure> {
    move |body| {
        if body.starts_with("bad") {
            Err(status(code))
        } else {
            Ok(())
        }
    }
}
