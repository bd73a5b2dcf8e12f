//! How far a subscriber prefetches, and a broker that is down, slow, or has taken messages back.

use std::sync::Arc;
use std::time::Duration;

use fusebox::Clock;
use fusebox::breaker::State;
use fusebox_queue::memory::{Queue, Receipt};
use fusebox_queue::{Delivery, Intake, Monitor, Settings, Source, SourceError, Subscriber};
use parking_lot::Mutex;

use crate::world::{STEP, World, concurrency, failing_bad_ones, health, secs};

type Done = Result<(), SourceError>;

/// A queue behind a network that can be down or slow.
struct RemoteQueue {
    queue: Queue,
    clock: Clock,
    network: Arc<Mutex<Network>>,
}

#[derive(Default)]
struct Network {
    is_down: bool,
    delay: Duration,
    fetches: u32,
}

impl RemoteQueue {
    fn subscribe(world: &mut World, network: Network) -> (Arc<Mutex<Network>>, Monitor) {
        let network = Arc::new(Mutex::new(network));
        let source = Self {
            queue: world.queue.clone(),
            clock: (&world.clock).into(),
            network: network.clone(),
        };
        (
            network,
            world.start(Subscriber::new(source, world.breaker().build().unwrap())),
        )
    }

    async fn after_delay(&self, call: impl Future<Output = Done>) -> Done {
        let delay = self.network.lock().delay;
        self.clock.sleep(delay).await;
        call.await
    }
}

impl Source for RemoteQueue {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        self.network.lock().fetches += 1;
        if self.network.lock().is_down {
            return Err(SourceError::new("connect", "the network is down"));
        }
        self.queue.fetch(intake).await?;
        self.after_delay(async { Ok(()) }).await
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        self.after_delay(self.queue.ack(receipt)).await
    }

    async fn hand_back(&self, receipt: &Receipt) -> Done {
        self.queue.hand_back(receipt).await
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        self.after_delay(self.queue.dead_letter(delivery, reason))
            .await
    }
}

fn ahead(world: &World) -> usize {
    world.queue.deliveries() as usize - world.attempts()
}

#[test]
fn it_fetches_ahead_what_takes_50_ms_and_no_more_than_4_mib() {
    for (latency, bytes, most) in [(STEP, 10, 16), (STEP, 1 << 20, 4), (secs(1), 10, 8)] {
        let mut world = World::new(1);
        world.service.lock().latency = latency;
        let body = bytes::Bytes::from(vec![b'x'; bytes]);
        (0..250).for_each(|_| world.queue.publish(body.clone(), &[]).unwrap());
        world.subscribe(Settings::default());
        let seen = [(); 10].map(|()| {
            world.pass(latency);
            ahead(&world)
        });
        assert_eq!(seen.into_iter().max(), Some(most), "{seen:?}");
    }
}

#[test]
fn a_redelivery_of_a_held_message_takes_its_place() {
    let mut world = World::new(5);
    world.publish("good", 3);
    world.go_down();
    let breaker = world
        .breaker()
        .initial_state(State::Disabled)
        .build()
        .unwrap();
    let monitor = world.start(Subscriber::new(Unrenewed(world.queue.clone()), breaker));
    world.pass(secs(35));
    assert_eq!((world.queue.deliveries(), monitor.metrics().held), (12, 3));
    world.come_back();
    world.pass(secs(30));
    assert_eq!((world.handled(), world.queue.backlog()), (3, 0));
}

/// The queue, where renewals have no effect and nothing tells of a lease's end.
struct Unrenewed(Queue);

impl Source for Unrenewed {
    type Receipt = Receipt;

    async fn fetch(&self, intake: &Intake<Receipt>) -> Done {
        self.0.fetch(intake).await
    }

    async fn ack(&self, receipt: &Receipt) -> Done {
        self.0.ack(receipt).await
    }

    async fn hand_back(&self, receipt: &Receipt) -> Done {
        self.0.hand_back(receipt).await
    }

    async fn dead_letter(&self, delivery: &Delivery<Receipt>, reason: &str) -> Done {
        self.0.dead_letter(delivery, reason).await
    }

    fn lease(&self) -> Option<Duration> {
        self.0.lease()
    }
}

#[test]
fn it_stops_fetching_ahead_at_two_failures_running_and_not_at_one() {
    for (bad, fetches_ahead) in [(1, true), (2, false)] {
        let mut world = World::new(1);
        world.publish("good", 16 * 10 - bad);
        world.publish("bad", bad);
        world.publish("good", 500);
        world.respond(failing_bad_ones(500));
        world.subscribe(Settings::default());
        world.pass(STEP * 10);
        assert_eq!(ahead(&world) > 8, fetches_ahead);
    }
}

#[test]
fn after_a_lull_it_fetches_ahead_only_once_it_has_seen_the_new_pace() {
    let mut world = World::new(1);
    world.publish("good", 500);
    world.subscribe(Settings::default());
    world.pass(secs(10));
    world.service.lock().latency = secs(5);
    world.publish("good", 500);
    world.pass(secs(1));
    assert_eq!(ahead(&world), 0);
}

#[test]
fn a_broker_that_is_away_is_tried_less_and_less_and_shows_until_it_is_back() {
    for (messages, seconds_to_show) in [(1, 5), (0, 21)] {
        let mut world = World::new(1);
        let (network, monitor) = RemoteQueue::subscribe(
            &mut world,
            Network {
                is_down: true,
                ..Network::default()
            },
        );
        world.pass(secs(30));
        assert_eq!(
            (network.lock().fetches, monitor.metrics().is_disconnected),
            (11, true)
        );
        assert!(
            health(&monitor)
                .1
                .ends_with("could not connect: the network is down")
        );
        network.lock().is_down = false;
        world.publish("good", messages);
        world.pass(secs(seconds_to_show - 5));
        assert!(monitor.metrics().is_disconnected);
        world.pass(secs(5));
        assert_eq!(
            (world.handled(), monitor.metrics().is_disconnected),
            (messages, false)
        );
    }
}

#[test]
fn a_stop_waits_for_acks_and_dead_letters_and_two_seconds_for_a_fetch() {
    for (prefix, count, seconds) in [("good", 1, 3), ("bad", 1, 6), ("good", 0, 2)] {
        let mut world = World::new(1);
        world.publish(prefix, count);
        world.respond(failing_bad_ones(400));
        RemoteQueue::subscribe(
            &mut world,
            Network {
                delay: secs(3),
                ..Network::default()
            },
        );
        world.pass(STEP);
        world
            .is_stopping
            .store(true, std::sync::atomic::Ordering::Relaxed);
        world.pass(secs(seconds).saturating_sub(STEP));
        assert_eq!(world.running.len(), 1, "{count} {prefix}");
        world.pass(STEP);
        assert_eq!((world.running.len(), world.queue.backlog()), (0, 0));
    }
}

#[test]
fn what_the_broker_takes_back_in_a_stall_is_no_longer_held_and_is_handled_once() {
    let mut world = World::new(2);
    world.publish("good", 3);
    world.go_down();
    let (_, monitor) = world.subscribe(concurrency(3));
    world.pass(secs(1));
    assert_eq!(monitor.metrics().held, 3);
    world.clock.advance(secs(11));
    world.pass(STEP);
    assert_eq!(monitor.metrics().held, 0);
    world.come_back();
    world.pass(secs(60));
    assert_eq!((world.handled(), world.queue.backlog()), (3, 0));
}
