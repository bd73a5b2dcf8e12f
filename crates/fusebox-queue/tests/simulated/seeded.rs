use std::collections::BTreeSet;

use fastrand::Rng;
use fusebox::Clock;
use fusebox::breaker::State;
use fusebox_queue::Subscriber;

use crate::world::{STEP, World, concurrency, secs, status};

/// Makes bad messages always fail, and other messages whenever `fails` returns true.
fn fail_when(world: &World, mut fails: impl FnMut() -> bool + Send + 'static) {
    world.respond(move |body| match body {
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
fn outages_bad_messages_and_crashes_lose_nothing_and_dead_letter_nothing_good() {
    for seed in 0..40 {
        // Each crash or stop costs a delivery, and nothing else may.
        let mut random = Rng::with_seed(seed);
        let mut world = World::new(13);
        let mut good = 0;
        restart(&mut world, &mut random);
        for round in 0..12 {
            let mut chance = random.fork();
            let mut calls = 0;
            match random.u8(0..5) {
                0 => fail_when(&world, || true),
                1 => fail_when(&world, move || chance.f32() < 0.3),
                // One dead server among eleven, behind a round-robin balancer.
                2 => fail_when(&world, move || {
                    calls += 1;
                    calls % 11 == 0
                }),
                _ => fail_when(&world, || false),
            }
            let count = random.usize(0..300);
            world.publish(
                &format!("{}{round}-", ["bad", "invalid"][random.usize(..2)]),
                1,
            );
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
        fail_when(&world, || false);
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
            dead.len() == 12 && dead.iter().all(|letter| letter.contains(" HTTP:")),
            "seed {seed}: {dead:?}"
        );
    }
}

/// Attempts start in batches here, so a trial that always led its batch would meet one server.
#[test]
fn one_dead_server_dead_letters_nothing_when_the_concurrency_is_a_multiple_of_the_servers() {
    for (servers, dead) in [(2, 0), (2, 1), (4, 1), (16, 1), (32, 1)] {
        let mut world = World::new(1);
        let mut calls = 0;
        fail_when(&world, move || {
            calls += 1;
            calls % servers == dead
        });
        world.publish("good", 15_000);
        world.subscribe_by_default(concurrency(32), 1);
        world.pass(secs(120));
        assert_eq!(
            (world.dead_letters(), world.handled()),
            (vec![], 15_000),
            "{servers}"
        );
    }
}

/// No message is bad, and every failure has one error type, so only the odds protect them.
#[test]
fn flapping_brownouts_and_dead_servers_dead_letter_nothing() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut world = World::new(1);
        let clock = Clock::from(&world.clock);
        let start = clock.now();
        let mut chance = random.fork();
        let mut calls = 0;
        let period = random.u128(2..60);
        let down = random.u128(1..period);
        let share = random.f32() * 0.9;
        let servers = random.u32(2..25);
        match seed % 3 {
            0 => fail_when(&world, move || {
                (clock.now() - start).as_millis() / STEP.as_millis() % period < down
            }),
            1 => fail_when(&world, move || chance.f32() < share),
            _ => fail_when(&world, move || {
                calls += 1;
                calls % servers == 0
            }),
        }
        let breaker = match random.u8(..3) {
            0 => world.default_breaker(),
            1 => world
                .breaker()
                .open_wait(STEP * random.u32(1..20))
                .build()
                .unwrap(),
            _ => world
                .breaker()
                .initial_state(State::Disabled)
                .build()
                .unwrap(),
        };
        let mut settings = concurrency(1 << random.usize(0..7));
        settings.max_held = [20, 1000][random.usize(..2)].try_into().unwrap();
        world.start(
            Subscriber::new(world.queue.clone(), breaker)
                .settings(settings)
                .seed(seed),
        );
        for _ in 0..10 {
            world.publish("good", random.usize(0..500));
            world.pass(secs(random.u64(1..40)));
        }
        fail_when(&world, || false);
        world.pass(secs(300));
        assert_eq!(
            (world.dead_letters(), world.queue.backlog()),
            (vec![], 0),
            "seed {seed}"
        );
    }
}
