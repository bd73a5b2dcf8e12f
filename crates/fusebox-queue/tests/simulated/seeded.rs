use std::collections::BTreeSet;

use fastrand::Rng;
use fusebox_queue::Subscriber;

use crate::world::{World, concurrency, secs, status};

/// Bad messages always fail, and others when `fails` says so.
fn weather(world: &World, mut fails: impl FnMut() -> bool + Send + 'static) {
    world.answer(move |body| match body {
        _ if fails() => Err(status(503)),
        _ if body.starts_with("bad") => Err(status(500)),
        _ if body.starts_with("invalid") => Err(status(400)),
        _ => Ok(()),
    });
}

fn restart(world: &mut World, random: &mut Rng) {
    let subscriber = Subscriber::new(world.queue.clone(), world.breaker().build().unwrap());
    let settings = concurrency(1 << random.usize(0..6));
    world.start(subscriber.settings(settings).seed(random.u64(..)));
}

#[test]
fn outages_bad_messages_and_crashes_lose_nothing_and_bury_nothing_good() {
    for seed in 0..40 {
        // Each crash or stop costs a delivery, and nothing else may.
        let (mut random, mut world, mut good) = (Rng::with_seed(seed), World::new(13), 0);
        restart(&mut world, &mut random);
        for round in 0..12 {
            let (mut dice, mut calls) = (random.fork(), 0);
            match random.u8(0..5) {
                0 => weather(&world, || true),
                1 => weather(&world, move || dice.f32() < 0.3),
                // One dead server among eleven, behind a round-robin balancer.
                2 => weather(&world, move || {
                    calls += 1;
                    calls % 11 == 0
                }),
                _ => weather(&world, || false),
            }
            let count = random.usize(0..300);
            world.publish(&format!("{}{round}-", ["bad", "invalid"][random.usize(..2)]), 1);
            world.publish(&format!("good{round}-"), count);
            good += count;
            world.pass(secs(random.u64(1..90)));
            match random.u8(0..6) {
                0 => world.running.clear(),
                1 => world.stop(),
                _ => continue,
            }
            restart(&mut world, &mut random);
        }
        weather(&world, || false);
        world.pass(secs(600));
        world.publish("good", 500);
        world.pass(secs(120));

        let handled: BTreeSet<_> = world.service.lock().handled.iter().cloned().collect();
        let dead = world.dead_letters();
        assert_eq!(
            (handled.len(), world.queue.backlog()),
            (good + 500, 0),
            "seed {seed}: {dead:?}"
        );
        assert!(
            dead.len() == 12 && dead.iter().all(|it| it.contains(" HTTP:")),
            "seed {seed}: {dead:?}"
        );
    }
}
