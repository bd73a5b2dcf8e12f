//! An instance for each key, with the keys in a scattered order.

use std::sync::Arc;

use dashmap::DashMap;
use fusebox::{Breaker, Keyed, RateLimiter};

use crate::breaker::recloser;
use crate::harness::{Contender, Table};
use crate::patterns::{PLENTY, SECOND, answer, plenty};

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
    let ours = |i| ours.get(scattered(keys, i)).call(answer);
    let governor = |i| governor.check_key(scattered(keys, i)).map(|()| answer());
    assert!((0..keys.len()).all(|i| ours(i).is_ok() && governor(i).is_ok()));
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
        .map(|it| (it.clone(), Arc::new(recloser(100))))
        .collect();
    let ours = |i| ours.get(scattered(keys, i)).call(answer);
    // A clone, since a call must not hold the map's lock.
    let theirs = |i| {
        map.get(scattered(keys, i))
            .map(|it| it.clone())
            .map(|it| it.call(answer))
    };
    assert!((0..keys.len()).all(|i| ours(i).is_ok() && theirs(i).is_some()));
    let contenders = [
        Contender::blocking("fusebox", ours),
        Contender::blocking("recloser in a DashMap", theirs),
    ];
    table.row(case, &contenders);
}
