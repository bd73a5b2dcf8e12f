//! Messages that must stay in order, from a source that delivers several of a group at once.

use std::collections::VecDeque;
use std::sync::Arc;

use fusebox::component::Health;
use fusebox_queue::{
    Delivery, Envelope, Intake, Message, Monitor, Source, SourceError, Subscriber,
};
use parking_lot::Mutex;

use crate::world::{World, failing_bad_ones, health, secs, status};

type Done = Result<(), SourceError>;

/// A message's group is the last character of its body.
#[derive(Clone, Default)]
struct Fifo(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    ready: VecDeque<String>,
    lost: Vec<String>,
    handed_back: Vec<String>,
    dead: Vec<String>,
}

impl Fifo {
    fn subscribe(world: &mut World, bodies: impl Iterator<Item = String>) -> (Self, Monitor) {
        let fifo = Self::default();
        fifo.0.lock().ready.extend(bodies);
        let monitor = world.start(Subscriber::new(fifo.clone(), world.default_breaker()).seed(1));
        (fifo, monitor)
    }
}

impl Source for Fifo {
    type Receipt = String;

    async fn fetch(&self, intake: &Intake<String>) -> Done {
        while intake.demand(|demand| demand.wanted > 0).await.is_some() {
            let Some(body) = self.0.lock().ready.pop_front() else {
                break;
            };
            let group = body.chars().last().map(String::from);
            let message = Message {
                id: body.clone(),
                body: body.clone().into(),
                headers: vec![],
            };
            intake.deliver_with(
                message,
                body,
                Envelope {
                    group,
                    ..Envelope::default()
                },
            );
        }
        intake.stopped().await;
        Ok(())
    }

    async fn ack(&self, _: &String) -> Done {
        Ok(())
    }

    async fn hand_back(&self, body: &String) -> Done {
        self.0.lock().handed_back.push(body.clone());
        Ok(())
    }

    async fn dead_letter(&self, delivery: &Delivery<String>, _: &str) -> Done {
        self.0.lock().dead.push(delivery.receipt.clone());
        Ok(())
    }

    fn is_lost(&self, body: &String) -> bool {
        self.0.lock().lost.contains(body)
    }
}

fn handled_of(group: char, world: &World) -> Vec<String> {
    world
        .service
        .lock()
        .handled
        .iter()
        .filter(|body| body.ends_with(group))
        .cloned()
        .collect()
}

#[test]
fn a_bad_message_blocks_its_own_group_for_five_seconds_and_no_other() {
    let mut world = World::new(1);
    world.respond(failing_bad_ones(500));
    let blocked = (0..9).map(|number| format!("{number}a"));
    let others = (0..150).map(|number| format!("{number:03}{}", ['b', 'c', 'd'][number % 3]));
    let (fifo, _) = Fifo::subscribe(
        &mut world,
        ["bad-a".into()].into_iter().chain(blocked).chain(others),
    );
    world.pass(secs(4));
    assert_eq!((world.handled(), handled_of('a', &world)), (150, vec![]));
    world.pass(secs(2));
    assert_eq!(
        (world.handled(), &fifo.0.lock().dead[..]),
        (159, &["bad-a".to_owned()][..])
    );
    assert!(
        ['a', 'b', 'c', 'd']
            .into_iter()
            .all(|group| handled_of(group, &world).is_sorted())
    );
}

#[test]
fn a_message_that_was_locked_as_an_outage_blocked_every_group_outlasts_the_outage() {
    let mut world = World::new(1);
    world.lock_row("locked-a", secs(2));
    let others = (0..600).map(|number| format!("{number:03}{}", ['b', 'c', 'd', 'e'][number % 4]));
    let (fifo, _) = Fifo::subscribe(&mut world, ["locked-a".into()].into_iter().chain(others));
    world.pass(secs(2));
    world.respond(|_| Err(status(503)));
    world.pass(secs(1200));
    assert_eq!(fifo.0.lock().dead, [""; 0]);
    world.come_back();
    world.pass(secs(60));
    assert_eq!(world.handled(), 601);
}

#[test]
fn a_group_that_stays_blocked_brings_health_down_and_goes_back_whole_if_its_first_is_lost() {
    let mut world = World::new(1);
    world.respond(failing_bad_ones(500));
    let (fifo, monitor) = Fifo::subscribe(
        &mut world,
        ["bad-a", "1a", "2a"].map(String::from).into_iter(),
    );
    world.pass(secs(32));
    let reason = "a failing message blocks its partition or group: HTTP:500";
    assert_eq!(health(&monitor), (Health::Down, reason.into()));
    fifo.0.lock().lost.push("bad-a".into());
    world.pass(secs(2));
    assert_eq!((world.handled(), monitor.metrics().held), (0, 0));
    assert_eq!(fifo.0.lock().handed_back, ["1a", "2a"]);
}
