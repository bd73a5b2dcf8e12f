use std::future::ready;
use std::sync::Arc;

use fusebox::{Cache, Clock, Fallback, ManualClock};

use crate::support::{DOWN, Script, Task, UP, hang, millis, secs};

type Prices = Cache<u32, u32>;

fn prices() -> (Prices, ManualClock) {
    let clock = ManualClock::new();
    let builder = Cache::builder("prices")
        .capacity(100)
        .expiry(secs(60))
        .stale_limit(secs(600));
    (builder.clock(&clock).build().unwrap(), clock)
}

fn get(cache: &Prices, result: Result<u32, &'static str>) -> Result<(u32, bool), &'static str> {
    cache
        .get_or_load(&0, || result)
        .map(|cached| (cached.value, cached.is_stale))
        .map_err(|error| *error)
}

#[test]
fn a_value_is_fresh_until_it_expires() {
    let (cache, clock) = prices();
    assert_eq!(get(&cache, Ok(1)), Ok((1, false)));
    clock.advance(millis(59_999));
    assert_eq!(get(&cache, Ok(2)), Ok((1, false)));
    clock.advance(millis(1));
    assert_eq!(get(&cache, Ok(3)), Ok((3, false)));
    assert_eq!((cache.metrics().hits, cache.metrics().misses), (1, 2));
}

#[test]
fn while_the_backend_is_down_the_old_value_is_served_stale_until_the_limit() {
    let (cache, clock) = prices();
    get(&cache, UP).unwrap();
    clock.advance(secs(90));
    assert_eq!(get(&cache, DOWN), Ok((7, true)));
    clock.advance(millis(569_999));
    assert_eq!(get(&cache, DOWN), Ok((7, true)));
    clock.advance(millis(1));
    assert_eq!(get(&cache, DOWN), Err("down"));
    assert_eq!(
        (cache.metrics().served_stale, cache.metrics().failed_loads),
        (2, 3)
    );
}

#[test]
fn errors_and_fallbacks_are_never_cached() {
    let (cache, _) = prices();
    let fallback = Fallback::builder("prices").build().unwrap();
    assert_eq!(fallback.or(get(&cache, DOWN), (0, false)), (0, false));
    assert_eq!(
        (get(&cache, UP), fallback.metrics().served),
        (Ok((7, false)), 1)
    );
}

#[test]
fn simultaneous_misses_share_one_load_and_its_error_too() {
    for result in [UP, DOWN] {
        let (cache, clock) = prices();
        let backend = Script::new(&clock, [result]);
        let load = async || {
            Clock::from(&clock).sleep(secs(1)).await;
            backend.call()
        };
        let mut callers: Vec<_> = (0..50)
            .map(|_| Task::waiting(cache.get_or_load_async(&0, load)))
            .collect();
        clock.advance(secs(1));
        for caller in &mut callers {
            assert_eq!(
                caller.run().unwrap().map(|cached| cached.value),
                result.map_err(Arc::new)
            );
        }
        assert_eq!(backend.calls().len(), 1);
    }
}

#[test]
fn if_the_loader_is_cancelled_a_waiter_loads() {
    let (cache, _) = prices();
    let loader = Task::waiting(cache.get_or_load_async(&0, hang));
    let mut waiter = Task::waiting(cache.get_or_load_async(&0, || ready(UP)));
    drop(loader);
    assert_eq!(waiter.run().unwrap().unwrap().value, 7);
}

#[test]
fn a_load_that_began_before_an_invalidation_is_not_stored() {
    let (cache, _) = prices();
    let outdated = || {
        cache.invalidate(&0);
        UP
    };
    assert_eq!(cache.get_or_load(&0, outdated).unwrap().value, 7);
    assert_eq!(get(&cache, Ok(8)), Ok((8, false)));
}

#[test]
fn its_memory_stays_flat_whatever_becomes_of_the_loads() {
    let (cache, _) = prices();
    let churn = |keys: std::ops::Range<u32>| {
        for key in keys {
            match key % 3 {
                0 => drop(Task::waiting(cache.get_or_load_async(&key, hang))),
                rest => drop(cache.get_or_load(&key, || if rest == 1 { UP } else { DOWN })),
            }
        }
    };
    churn(0..10_000);
    let grown = allocation_counter::measure(|| churn(10_000..40_000)).bytes_current;
    assert!(
        cache.metrics().size <= 100 && grown < 10_000,
        "{grown} bytes more"
    );
}
