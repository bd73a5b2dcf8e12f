use std::sync::{Arc, mpsc};
use std::{fmt, thread};

use fusebox::breaker::{
    Call, Consecutive, Counts, Needs, ProbeVerdict, Rule, RuleSettings, State, Verdict,
};
use fusebox::clock::Time;
use fusebox::component::{Component, Snapshot};
use fusebox::events::Interest;
use fusebox::keyed::Settings;
use fusebox::{Breaker, Keyed, ManualClock, Pattern, RateLimiter, Registry, breaker};
use parking_lot::Mutex;

use crate::support::{DOWN, UP, secs};

fn hosts(max_keys: u32) -> (Keyed<Breaker>, ManualClock) {
    let clock = ManualClock::new();
    let model = Breaker::builder("hosts")
        .rule(Consecutive { failures: 1 })
        .clock(&clock)
        .build()
        .unwrap();
    (
        Keyed::like(&model).max_keys(max_keys).build().unwrap(),
        clock,
    )
}

fn visit(hosts: &Keyed<Breaker>, keys: std::ops::Range<u32>) {
    keys.for_each(|key| assert_eq!(hosts.get(&key.to_string()).call(|| UP), Ok(7)));
}

#[test]
fn a_million_keys_stay_flat_under_the_cap_and_open_breakers_outlast_them() {
    let (hosts, _) = hosts(10_000);
    hosts.get("sick").call(|| DOWN).unwrap_err();
    let full = allocation_counter::measure(|| visit(&hosts, 0..50_000)).bytes_current;
    let grown = allocation_counter::measure(|| visit(&hosts, 50_000..1_000_000)).bytes_current;
    assert!(grown < full / 10, "{full} bytes, and then {grown} more");
    assert_eq!(
        (hosts.metrics().keys, hosts.metrics().evictions),
        (10_000, 990_001)
    );
    assert!(
        hosts
            .get("sick")
            .call(|| UP)
            .unwrap_err()
            .to_string()
            .starts_with(r#"breaker "hosts/sick" is OPEN"#)
    );
}

#[test]
fn a_key_in_use_outlasts_idle_ones() {
    let (hosts, _) = hosts(10);
    let in_flight = hosts.get("slow");
    for round in 0..100 {
        hosts.get("busy").call(|| UP).unwrap();
        visit(&hosts, round * 3..round * 3 + 3);
    }
    in_flight.call(|| UP).unwrap();
    assert_eq!(
        ["busy", "slow"].map(|key| hosts.get(key).metrics().totals.successes),
        [100, 1]
    );
}

#[test]
fn the_cap_holds_when_all_are_open_and_abandoned_ones_are_let_go() {
    let (hosts, clock) = hosts(10);
    (0..100).for_each(|key| drop(hosts.get(&format!("sick{key}")).call(|| DOWN)));
    assert_eq!(hosts.metrics().keys, 10);
    clock.advance(secs(3600));
    visit(&hosts, 0..100);
    assert!(
        hosts
            .all()
            .iter()
            .all(|(_, breaker)| breaker.state() == State::Closed)
    );
}

#[test]
fn a_limiter_that_is_owed_is_not_forgotten_for_new_keys() {
    let model = RateLimiter::builder("tenants")
        .limit(1, secs(60))
        .clock(&ManualClock::new());
    let tenants = Keyed::like(&model.build().unwrap())
        .max_keys(10)
        .build()
        .unwrap();
    tenants.get("greedy").try_acquire(1).unwrap();
    (0..100).for_each(|key| drop(tenants.get(&key.to_string())));
    assert!(tenants.get("greedy").try_acquire(1).is_err());
}

#[test]
fn long_keys_stay_apart_and_take_little_room() {
    let (hosts, _) = hosts(10);
    let [one, other] = ["1", "2"].map(|end| "é".repeat(100_000) + end);
    hosts.get(&one).call(|| DOWN).unwrap_err();
    assert_eq!(
        [&one, &other].map(|key| hosts.get(key).state()),
        [State::Open, State::Closed]
    );
    assert!(hosts.get(&one).name().len() < 256);
}

#[test]
fn it_lives_in_the_registry_with_events_and_reloads() {
    let (hosts, _) = hosts(10);
    let registry = Registry::new();
    let events = registry.subscribe(Interest::Changes);
    registry.insert(hosts.clone()).unwrap();
    visit(&hosts, 0..5);
    hosts.get("sick").call(|| DOWN).unwrap_err();
    assert_eq!(events.try_next().unwrap().name(), "hosts/sick");

    let each = breaker::Settings {
        latency: true,
        ..hosts.settings().each
    };
    registry
        .configure::<Keyed<Breaker>>("hosts", Settings { each, max_keys: 2 })
        .unwrap();
    assert_eq!(hosts.metrics().keys, 2);
    assert!(
        ["sick", "new"]
            .iter()
            .all(|key| hosts.get(key).settings().latency)
    );
}

/// Runs `work` on another thread, and fails if it waits for a lock that this thread holds.
fn must_not_block(work: impl FnOnce() + Send + 'static) {
    let (done, is_done) = mpsc::channel();
    thread::spawn(move || {
        work();
        done.send(())
    });
    is_done
        .recv_timeout(secs(30))
        .expect("it blocked or panicked");
}

type Work = Box<dyn FnOnce() + Send>;

/// Work that must get done in the middle of something else, once.
#[derive(Clone, Default)]
struct Interruption(Arc<Mutex<Option<Work>>>);

impl Interruption {
    fn set(&self, work: impl FnOnce() + Send + 'static) {
        *self.0.lock() = Some(Box::new(work));
    }

    fn run(&self) {
        let work = self.0.lock().take();
        if let Some(work) = work {
            must_not_block(work);
        }
    }

    fn has_run(&self) -> bool {
        self.0.lock().is_none()
    }
}

impl fmt::Debug for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Interruption")
    }
}

/// A rule that runs an interruption when a breaker that has had a call is reconfigured.
#[derive(Clone, Debug, Default)]
struct InterruptsReload {
    interruption: Interruption,
    has_had_a_call: bool,
}

impl Rule for InterruptsReload {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn record(&mut self, _: Call) -> Verdict {
        self.has_had_a_call = true;
        Verdict::Healthy
    }

    fn record_probe(&mut self, _: Call, _: Counts) -> ProbeVerdict {
        ProbeVerdict::Close
    }

    fn window(&self, _: Time) -> Counts {
        Counts::default()
    }

    fn clear(&mut self) {}

    fn reconfigure(&mut self, _: &RuleSettings, _: Time) -> bool {
        if self.has_had_a_call {
            self.interruption.run();
        }
        true
    }
}

#[test]
fn new_keys_are_served_during_a_listing_and_evict_no_open_breaker() {
    let (hosts, _) = hosts(10);
    visit(&hosts, 0..9);
    hosts.get("sick").call(|| DOWN).unwrap_err();
    let interruption = Interruption::default();
    let handle = hosts.clone();
    // Key 5 is evicted and comes back, which must not put it in this listing again.
    interruption.set(move || {
        visit(&handle, 100..200);
        visit(&handle, 5..6);
    });

    let listed = hosts.matching(|_| {
        interruption.run();
        true
    });
    assert_eq!(
        Vec::from_iter(listed.iter().map(Breaker::name)),
        ["hosts/0", "hosts/sick"]
    );
    assert_eq!(hosts.get("sick").state(), State::Open);
    assert_eq!(hosts.metrics().keys, 10);
}

#[test]
fn a_scrape_does_not_count_as_a_use_of_a_key() {
    let (hosts, _) = hosts(2);
    for key in ["old", "idle", "old"] {
        hosts.get(key);
    }
    hosts.snapshot();
    hosts.get("new");
    assert!(hosts.find("old").is_some() && hosts.find("idle").is_none());
}

#[test]
fn calls_scrapes_and_the_registry_go_on_during_a_reload() {
    let rule = InterruptsReload::default();
    let settings = |latency| Settings {
        each: breaker::Settings {
            rule: RuleSettings::custom(rule.clone()),
            latency,
            ..breaker::Settings::default()
        },
        max_keys: 100,
    };
    let registry = Registry::new();
    let hosts: Keyed<Breaker> = registry.configure("hosts", settings(false)).unwrap();
    visit(&hosts, 0..5);
    let handle = registry.clone();
    rule.interruption.set(move || {
        // Key 0 is the one that is being reconfigured.
        visit(&handle.get("hosts").unwrap(), 1..10);
        handle
            .configure::<Breaker>("other", breaker::Settings::default())
            .unwrap();
        assert_eq!(handle.snapshots()[0].snapshot.figures[0].value, 10);
    });

    registry
        .configure::<Keyed<Breaker>>("hosts", settings(true))
        .unwrap();
    assert!(rule.interruption.has_run());
    assert_eq!(
        hosts.matching(|breaker| breaker.settings().latency).len(),
        10
    );
}

#[test]
fn the_registry_goes_on_while_a_component_is_read_or_dropped() {
    #[derive(Debug)]
    struct Slow(Interruption);

    impl Component for Slow {
        fn snapshot(&self) -> Snapshot {
            self.0.run();
            Snapshot::default()
        }
    }

    impl Drop for Slow {
        fn drop(&mut self) {
            self.0.run();
        }
    }

    let registry = Registry::new();
    let interruption = Interruption::default();
    let publish = || registry.publish("slow", "one", Slow(interruption.clone()));
    publish();
    let steps: [&dyn Fn(); 3] = [&|| drop(registry.snapshots()), &publish, &|| {
        registry.withdraw("slow", "one")
    }];
    for step in steps {
        let handle = registry.clone();
        interruption.set(move || {
            handle
                .configure::<Breaker>("other", breaker::Settings::default())
                .unwrap();
        });
        step();
        assert!(interruption.has_run());
    }
}

#[test]
fn a_lower_cap_evicts_many_keys_and_spares_an_open_breaker() {
    let (hosts, _) = hosts(1000);
    hosts.get("sick").call(|| DOWN).unwrap_err();
    visit(&hosts, 0..999);
    let settings = Settings {
        max_keys: 3,
        ..hosts.settings()
    };
    hosts.reconfigure(settings).unwrap();
    assert_eq!(hosts.all().len(), 3);
    assert_eq!(hosts.get("sick").state(), State::Open);
}

#[test]
fn threads_that_configure_the_same_names_share_instances_that_are_listed_in_order() {
    let registry = Registry::new();
    let names = Vec::from_iter((0..1024).map(|number| format!("{number:04}")));
    let configure_all = || -> Vec<Breaker> {
        let configure = |name: &String| registry.configure(name, breaker::Settings::default());
        names.iter().map(|name| configure(name).unwrap()).collect()
    };
    let made = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(configure_all));
        threads.map(|thread| thread.join().unwrap())
    });
    assert!(
        made.iter()
            .all(|breakers| *breakers == registry.all::<Breaker>())
    );
}
