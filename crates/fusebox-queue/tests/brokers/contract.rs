use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fusebox::breaker::{Consecutive, State};
use fusebox::component::Component;
use fusebox::{Breaker, ErrorType};
use fusebox_queue::dead_letters::{DeadLetterQueue, Letter, Pass, Selection, Skipped};
use fusebox_queue::headers::{CONSUMER, DELIVERY_COUNT, FIRST_FAILED, IDEMPOTENCY_KEY, SUBJECT};
use fusebox_queue::{Failure, Message, Metrics, Monitor, REASON, Settings, Source, Subscriber};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;

/// The length of a lease, on the brokers that let it be set.
pub(crate) const LEASE: Duration = Duration::from_millis(1500);
const TRIP_TIMEOUT: Duration = Duration::from_millis(250);

/// A queue whose broker gives up on a message after three deliveries.
pub(crate) trait Queue {
    type Source: Source + DeadLetterQueue + 'static;

    fn source(&self) -> Self::Source;

    /// Publishes a message with each body, and the header `Tenant: a`.
    async fn publish(&self, bodies: Vec<String>);

    /// Returns the dead letters. A test calls this once, at its end.
    async fn dead_letters(&self) -> Vec<Message>;

    async fn accept_dead_letters(&self, accepts: bool);

    /// The subject, routing key or topic that `publish` uses.
    fn subject(&self) -> Option<&str>;

    /// Stores a dead letter in the first format, with `Tenant: a` and a reason and nothing else.
    async fn publish_old_letter(&self, body: &str);
}

pub(crate) fn bodies(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}{n}")).collect()
}

#[derive(Default)]
pub(crate) struct Service {
    pub(crate) failing_percent: AtomicU32,
    attempts: Mutex<Vec<Instant>>,
    pub(crate) handled: Mutex<Vec<String>>,
    /// The message that each attempt was given.
    pub(crate) seen: Mutex<Vec<Message>>,
}

/// A subscriber in a task of its own.
pub(crate) struct Running {
    pub(crate) breaker: Breaker,
    pub(crate) monitor: Monitor,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Service {
    pub(crate) fn failing(percent: u32) -> Arc<Self> {
        Arc::new(Self {
            failing_percent: percent.into(),
            ..Self::default()
        })
    }

    pub(crate) fn subscribe(self: &Arc<Self>, queue: &impl Queue, concurrency: usize) -> Running {
        self.subscribe_as("orders", queue, concurrency)
    }

    fn subscribe_as(
        self: &Arc<Self>,
        name: &str,
        queue: &impl Queue,
        concurrency: usize,
    ) -> Running {
        let breaker = Breaker::builder("b")
            .rule(Consecutive { failures: 3 })
            .open_wait(TRIP_TIMEOUT);
        let breaker = breaker.build().unwrap();
        let concurrency = NonZeroUsize::new(concurrency).unwrap();
        let settings = Settings {
            concurrency,
            retry_interval: Duration::from_millis(10),
            min_hold_time: Some(Duration::from_millis(200)),
            ..Settings::default()
        };
        let subscriber = Subscriber::new(queue.source(), breaker.clone())
            .name(name)
            .settings(settings)
            .seed(1);
        let service = self.clone();
        let (stop, stopped) = oneshot::channel();
        let monitor = subscriber.monitor();
        let handler = move |message| service.clone().handle(message);
        let task =
            tokio::spawn(subscriber.run(handler, async { stopped.await.unwrap_or_default() }));
        Running {
            breaker,
            monitor,
            stop,
            task,
        }
    }

    async fn handle(self: Arc<Self>, message: Message) -> Result<(), Failure> {
        assert_eq!(message.header("tenant"), Some(&b"a"[..]));
        self.seen.lock().push(message.clone());
        let body = String::from_utf8(message.body.into()).unwrap();
        let attempt = {
            let mut attempts = self.attempts.lock();
            attempts.push(Instant::now());
            attempts.len() as u64
        };
        sleep(if body.starts_with("slow") {
            LEASE * 3
        } else {
            Duration::from_millis(1)
        })
        .await;
        if fastrand::Rng::with_seed(attempt).u32(..100) < self.failing_percent.load(Relaxed) {
            return Err(ErrorType::HTTP_CONNECTIVITY.into());
        }
        match body.get(..4) {
            Some("400-") => return Err(Failure::from(ErrorType::http(400)).blaming_message()),
            Some("500-") => return Err(ErrorType::http(500).into()),
            _ => self.handled.lock().push(body),
        }
        Ok(())
    }

    pub(crate) async fn has_handled(&self, count: usize) {
        let distinct = || self.handled.lock().iter().collect::<BTreeSet<_>>().len();
        let latest = || self.handled.lock().last().cloned();
        let describe = || {
            format!(
                "{} of {count} were handled, last {:.20?}",
                distinct(),
                latest()
            )
        };
        until(|| distinct() >= count, describe).await;
    }
}

impl Running {
    pub(crate) async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap();
    }

    pub(crate) async fn crash(self) {
        self.task.abort();
        _ = self.task.await;
    }

    pub(crate) async fn reaches(&self, holds: impl Fn(Metrics) -> bool) {
        until(
            || holds(self.monitor.metrics()),
            || format!("{:?}", self.monitor.metrics()),
        )
        .await;
    }

    pub(crate) async fn reports(&self, text: &str) {
        let summary = || self.monitor.snapshot().summary;
        until(|| summary().contains(text), summary).await;
    }
}

pub(crate) async fn until(holds: impl Fn() -> bool, describe: impl Fn() -> String) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "{}", describe());
        sleep(Duration::from_millis(10)).await;
    }
}

/// Checks the whole contract. Each part gets a queue of its own, and all run at the same time.
pub(crate) async fn holds<Q: Queue>(new: impl AsyncFn(&'static str) -> Q) {
    tokio::join!(
        Box::pin(async { pauses_and_probes(new("lone").await, 1).await }),
        Box::pin(async { pauses_and_probes(new("backlog").await, 50).await }),
        Box::pin(async { outlasts_an_outage(new("outage").await, 100).await }),
        Box::pin(async { outlasts_an_outage(new("brownout").await, 30).await }),
        Box::pin(async { dead_letters_only_bad_messages(new("rejected").await, 400).await }),
        Box::pin(async { dead_letters_only_bad_messages(new("poison").await, 500).await }),
        Box::pin(async { is_not_drained_by_a_bad_deploy(new("deploy").await).await }),
        Box::pin(async { survives_a_stop_and_a_crash(new("crash").await).await }),
        Box::pin(async { keeps_a_refused_dead_letter(new("refused").await).await }),
        Box::pin(async { gives_a_slow_handler_no_duplicate(new("slow").await).await }),
        Box::pin(async { replays_its_own_dead_letters(new("replay").await).await }),
    );
}

async fn pauses_and_probes(queue: impl Queue, count: usize) {
    queue.publish(bodies("good", count)).await;
    let service = Service::failing(100);
    let running = service.subscribe(&queue, 1);
    until(
        || service.attempts.lock().len() >= 6,
        || "it did not probe".into(),
    )
    .await;
    let attempts = service.attempts.lock().clone();
    assert!(
        attempts[2..6]
            .windows(2)
            .all(|pair| pair[1] - pair[0] >= TRIP_TIMEOUT)
    );
    service.failing_percent.store(0, Relaxed);
    service.has_handled(count).await;
    running.stop().await;
}

async fn outlasts_an_outage(queue: impl Queue, percent: u32) {
    queue.publish(bodies("good", 1000)).await;
    let service = Service::failing(0);
    let running = service.subscribe(&queue, 16);
    service.has_handled(100).await;
    service.failing_percent.store(percent, Relaxed);
    sleep(TRIP_TIMEOUT * 20).await;
    service.failing_percent.store(0, Relaxed);
    service.has_handled(1000).await;
    running.stop().await;
    assert_eq!(
        (queue.dead_letters().await, service.handled.lock().len()),
        (vec![], 1000)
    );
}

async fn dead_letters_only_bad_messages(queue: impl Queue, status: u16) {
    let bad = bodies(&format!("{status}-"), 5);
    queue
        .publish([bad.clone(), bodies("good", 995)].concat())
        .await;
    let service = Service::failing(0);
    let running = service.subscribe(&queue, 4);
    let breaker = running.breaker.clone();
    let monitor = running.monitor.clone();
    let started = running.breaker.status();
    service.has_handled(995).await;
    until(
        || monitor.metrics().dead_lettered == 5,
        || format!("{:?}", monitor.metrics()),
    )
    .await;
    running.stop().await;
    assert!(
        breaker.state() == State::Closed
            && (status == 500 || breaker.status().since == started.since)
    );

    let mut dead = queue.dead_letters().await;
    dead.sort_by_key(|letter| letter.body.clone());
    assert_eq!(
        dead.iter()
            .map(|letter| letter.body.clone())
            .collect::<Vec<_>>(),
        bad
    );
    for letter in dead {
        assert_eq!(letter.header("Tenant"), Some(&b"a"[..]));
        assert_eq!(
            letter.header(REASON),
            Some(format!("HTTP:{status}").as_bytes())
        );
    }
}

async fn is_not_drained_by_a_bad_deploy(queue: impl Queue) {
    queue.publish(bodies("400-", 500)).await;
    let running = Service::failing(0).subscribe(&queue, 16);
    until(
        || running.breaker.state() == State::Open,
        || "it did not open".into(),
    )
    .await;
    sleep(TRIP_TIMEOUT * 8).await;
    running.stop().await;
    assert_eq!(queue.dead_letters().await.len(), 10);
}

async fn survives_a_stop_and_a_crash(queue: impl Queue) {
    queue.publish(bodies("good", 1500)).await;
    let service = Service::failing(0);
    let stopped = service.subscribe(&queue, 2);
    service.has_handled(200).await;
    stopped.stop().await;
    let handled = service.handled.lock().len();
    assert_eq!(service.attempts.lock().len(), handled);

    let crashed = service.subscribe(&queue, 2);
    service.has_handled(handled + 200).await;
    crashed.task.abort();
    let last = service.subscribe(&queue, 16);
    service.has_handled(1500).await;
    last.stop().await;
    let all = service.handled.lock();
    assert!(
        all[handled..]
            .iter()
            .all(|body| !all[..handled].contains(body)),
        "a stop caused a duplicate"
    );
}

async fn keeps_a_refused_dead_letter(queue: impl Queue) {
    queue.accept_dead_letters(false).await;
    queue.publish(vec!["400-0".into(), "good".into()]).await;
    let service = Service::failing(0);
    let running = service.subscribe(&queue, 2);
    service.has_handled(1).await;
    sleep(LEASE * 2).await;
    assert_eq!(running.monitor.metrics().dead_lettered, 0);
    queue.accept_dead_letters(true).await;
    until(
        || running.monitor.metrics().dead_lettered == 1,
        || "it was not sent again".into(),
    )
    .await;
    running.stop().await;
    assert_eq!(
        (
            queue.dead_letters().await.len(),
            service.attempts.lock().len()
        ),
        (1, 2)
    );
}

async fn gives_a_slow_handler_no_duplicate(queue: impl Queue) {
    queue.publish(bodies("slow", 1)).await;
    let service = Service::failing(0);
    let running = service.subscribe(&queue, 4);
    service.has_handled(1).await;
    running.stop().await;
    assert_eq!(service.attempts.lock().len(), 1);
}

pub(crate) fn text<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    message
        .header(name)
        .map(|value| str::from_utf8(value).unwrap())
}

/// One pass of the consumer `orders`, which removes the letters whose bodies are listed.
pub(crate) async fn pass(
    queue: &impl Queue,
    selection: Selection,
    removed: &[&str],
) -> (Vec<Letter>, Skipped) {
    let mut pass = Pass::open(&queue.source(), "orders", selection)
        .await
        .unwrap();
    let mut letters = Vec::new();
    while let Some(letter) = pass.next().await.unwrap() {
        if removed.iter().any(|body| *body == letter.message.body) {
            pass.remove().await.unwrap();
        }
        letters.push(letter);
    }
    letters.sort_by_key(|letter| letter.message.body.clone());
    (letters, pass.close().await.unwrap())
}

async fn replays_its_own_dead_letters(queue: impl Queue) {
    let service = Service::failing(0);
    queue.publish_old_letter("old").await;
    for (name, bodies) in [
        ("billing", vec!["400-theirs".into()]),
        ("orders", bodies("400-", 3)),
    ] {
        let count = bodies.len() as u64;
        queue.publish(bodies).await;
        let running = service.subscribe_as(name, &queue, 1);
        running
            .reaches(|metrics| metrics.dead_lettered == count)
            .await;
        running.stop().await;
    }
    let bodies = |letters: &[Letter]| {
        Vec::from_iter(letters.iter().map(|letter| letter.message.body.clone()))
    };
    let (listed, skipped) = pass(&queue, Selection::OwnAndUnnamed, &[]).await;
    assert_eq!(bodies(&listed), ["400-0", "400-1", "400-2", "old"]);
    assert_eq!(skipped.of_others, 1);

    let first = service
        .seen
        .lock()
        .iter()
        .find(|message| message.body == "400-0")
        .cloned()
        .unwrap();
    let replayed = listed[0].for_replay();
    for message in [&first, &replayed] {
        assert_eq!(
            (text(message, SUBJECT), text(message, DELIVERY_COUNT)),
            (queue.subject(), Some("1"))
        );
    }
    assert_eq!(text(&replayed, IDEMPOTENCY_KEY), Some(&*first.id));
    assert_eq!(
        (text(&replayed, "Tenant"), text(&replayed, CONSUMER)),
        (Some("a"), None)
    );
    assert!(
        text(&listed[0].message, FIRST_FAILED)
            .unwrap()
            .parse::<jiff::Timestamp>()
            .is_ok()
    );

    let (own, skipped) = pass(&queue, Selection::Own, &["400-0", "400-2"]).await;
    assert_eq!((own.len(), skipped.unnamed), (3, 1));
    let (left, _) = pass(&queue, Selection::OwnAndUnnamed, &[]).await;
    assert_eq!(bodies(&left), ["400-1", "old"]);
    let ids = Selection::Ids([0, 3].map(|index| listed[index].id.clone()).into());
    let (by_id, skipped) = pass(&queue, ids, &["old"]).await;
    assert_eq!(
        (bodies(&by_id), skipped.missing),
        (vec!["old".into()], [listed[0].id.clone()].into())
    );
    assert_eq!(
        bodies(&pass(&queue, Selection::OwnAndUnnamed, &["400-1"]).await.0),
        ["400-1"]
    );
    assert_eq!(pass(&queue, Selection::OwnAndUnnamed, &[]).await.0, []);
}

/// A subscriber is stopped, or crashes, several times during one outage. Returns the service once
/// it has handled all 40 messages but for those that `dead` counts.
pub(crate) async fn restarts_in_an_outage(
    queue: &impl Queue,
    restarts: usize,
    crashes: bool,
    dead: impl AsyncFn() -> usize,
) -> Arc<Service> {
    queue.publish(bodies("good", 40)).await;
    let service = Service::failing(100);
    for _ in 0..restarts {
        let running = service.subscribe(queue, 16);
        // A crash comes once all are held, since one in the instant of a fetch spends a delivery.
        if crashes {
            running.breaker.transition_to(State::Disabled);
        }
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let Metrics { held, failures, .. } = running.monitor.metrics();
            assert!(Instant::now() < deadline, "only {held} were held");
            if dead().await + held >= 40 || !crashes && failures >= 3 {
                break;
            }
            sleep(Duration::from_millis(10)).await;
        }
        if crashes {
            running.crash().await
        } else {
            running.stop().await
        }
    }
    service.failing_percent.store(0, Relaxed);
    let running = service.subscribe(queue, 16);
    let deadline = Instant::now() + Duration::from_secs(60);
    while dead().await + service.handled.lock().len() < 40 {
        assert!(
            Instant::now() < deadline,
            "only {:?} were handled",
            service.handled.lock()
        );
        sleep(Duration::from_millis(10)).await;
    }
    running.stop().await;
    service
}

/// Small messages set a fast pace, and large ones that take long then follow. Returns the subscriber
/// once the large ones fill its concurrency.
pub(crate) async fn meets_large_messages(queue: &impl Queue) -> (Arc<Service>, Running) {
    let large = (0..100).map(|number| format!("slow{number}{}", " ".repeat(1_000_000)));
    queue
        .publish(bodies("good", 3000).into_iter().chain(large).collect())
        .await;
    let service = Service::failing(0);
    let running = service.subscribe(queue, 4);
    service.has_handled(3000).await;
    running.reaches(|metrics| metrics.running == 4).await;
    (service, running)
}

/// The subscriber starts before the broker does, and the broker later restarts under held messages.
pub(crate) async fn reconnects(server: &mut crate::servers::Server, queue: impl Queue) {
    queue.publish(bodies("good", 300)).await;
    server.stop().await;
    let service = Service::failing(100);
    let running = service.subscribe(&queue, 16);
    until(
        || running.monitor.metrics().is_disconnected,
        || "it did not notice".into(),
    )
    .await;
    server.start().await;
    until(
        || running.monitor.metrics().held > 0,
        || "it did not connect".into(),
    )
    .await;
    server.start().await;
    service.failing_percent.store(0, Relaxed);
    service.has_handled(300).await;
    running.stop().await;
}
