//! An instance for each key, with the keys in a scattered order.

use std::sync::Arc;

use dashmap::DashMap;
use fusebox::{Breaker, Keyed, RateLimiter};

use crate::breaker::recloser;
use crate::harness::{Contender, Table};
use crate::patterns::{PLENTY, SECOND, plenty, succeed};

pub(crate) fn run(table: &Table) {
    for (count, label) in [(10, "10 keys"), (100_000, "100,000 keys")] {
        let keys: Vec<_> = (0..count).map(|key| format!("tenant-{key}")).collect();
        rate_limiter(table, &format!("rate limiter, {label}"), &keys);
        breaker(table, &format!("breaker, {label}"), &keys);
    }
}

fn scattered(keys: &[String], index: usize) -> &String {
    &keys[index * 7919 % keys.len()]
}

fn rate_limiter(table: &Table, case: &str, keys: &[String]) {
    let model = RateLimiter::builder("a")
        .limit(PLENTY, SECOND)
        .build()
        .unwrap();
    let ours = Keyed::like(&model)
        .max_keys(keys.len() as u32)
        .build()
        .unwrap();
    let governor = governor::RateLimiter::keyed(plenty());
    let ours = |index| ours.get(scattered(keys, index)).call(succeed);
    let governor = |index| {
        governor
            .check_key(scattered(keys, index))
            .map(|()| succeed())
    };
    assert!((0..keys.len()).all(|index| ours(index).is_ok() && governor(index).is_ok()));
    let contenders = [
        Contender::blocking("fusebox", ours),
        Contender::blocking("governor", governor),
    ];
    table.row(case, &contenders);
}

fn breaker(table: &Table, case: &str, keys: &[String]) {
    let model = Breaker::builder("a").build().unwrap();
    let ours = Keyed::like(&model)
        .max_keys(keys.len() as u32)
        .build()
        .unwrap();
    let map: DashMap<_, _> = keys
        .iter()
        .map(|key| (key.clone(), Arc::new(recloser(100))))
        .collect();
    let ours = |index| ours.get(scattered(keys, index)).call(succeed);
    // A clone, since a call must not hold the map's lock.
    let theirs = |index| {
        map.get(scattered(keys, index))
            .map(|entry| entry.clone())
            .map(|breaker| breaker.call(succeed))
    };
    assert!((0..keys.len()).all(|index| ours(index).is_ok() && theirs(index).is_some()));
    let contenders = [
        Contender::blocking("fusebox", ours),
        Contender::blocking("recloser in a DashMap", theirs),
    ];
    table.row(case, &contenders);
}
