//! Each of the other patterns alone, beside the crate that is best known for it.

use std::future::ready;
use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder, Retryable};
use fusebox::rate_limiter::Mode;
use fusebox::{Bulkhead, Cache, RateLimiter, Retry, ThreadPool, TimeLimiter};
use futures_lite::future::yield_now;
use governor::Quota;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::breaker::{CallResult, HOUR};
use crate::harness::{Contender, MANY, Table};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
/// More calls in a second than any contender can make.
pub(crate) const PLENTY: u32 = 1_000_000_000;

pub(crate) fn succeed() -> CallResult {
    black_box(Ok(1))
}

/// A call that is pending once, as a real call is.
pub(crate) async fn later() -> CallResult {
    yield_now().await;
    succeed()
}

pub(crate) fn plenty() -> Quota {
    Quota::per_second(NonZeroU32::new(PLENTY).unwrap())
}

pub(crate) fn run(table: &Table) {
    rate_limiter(table);
    bulkhead(table);
    thread_pool(table);
    retry(table);
    time_limiter(table);
    cache(table);
}

fn rate_limiter(table: &Table) {
    let once_an_hour = Quota::per_hour(NonZeroU32::MIN);
    for (case, builder, quota) in [
        (
            "rate limiter",
            RateLimiter::builder("a").limit(PLENTY, SECOND),
            plenty(),
        ),
        (
            "rate limiter, smooth",
            RateLimiter::builder("a")
                .limit(PLENTY, SECOND)
                .mode(Mode::Smooth),
            plenty(),
        ),
        (
            "rate limiter, refusing",
            RateLimiter::builder("a").limit(1, HOUR),
            once_an_hour,
        ),
    ] {
        let ours = builder.build().unwrap();
        let governor = governor::RateLimiter::direct(quota);
        let contenders = [
            Contender::blocking("fusebox", |_| ours.call(succeed)),
            Contender::blocking("governor", |_| governor.check().map(|()| succeed())),
        ];
        table.row_at(case, MANY, &contenders);
    }
}

fn bulkhead(table: &Table) {
    for (case, limit) in [("bulkhead", 100), ("bulkhead, full", 0)] {
        let ours = Bulkhead::builder("a").max_calls(limit).build().unwrap();
        let semaphore = Semaphore::new(limit as usize);
        let contenders = [
            Contender::blocking("fusebox", |_| ours.call(succeed)),
            Contender::blocking("tokio", |_| {
                semaphore.try_acquire().map(|_permit| succeed())
            }),
        ];
        table.row_at(case, MANY, &contenders);
    }
}

fn thread_pool(table: &Table) {
    let ours = ThreadPool::builder("a").threads(2, 2).build().unwrap();
    let contenders = [
        Contender::asynchronous("fusebox", || async |_| ours.call_async(succeed).await),
        Contender::asynchronous("tokio", || async |_| spawn_blocking(succeed).await),
    ];
    table.row_at("thread pool", &[1], &contenders);
}

fn retry(table: &Table) {
    let ours = Retry::builder("a").build().unwrap();
    let backoff = ConstantBuilder::default();
    let contenders = [
        Contender::blocking("fusebox", |_| ours.call(succeed)),
        Contender::blocking("backon", |_| {
            BlockingRetryable::retry(succeed, backoff).call()
        }),
    ];
    table.row("retry, first try", &contenders);
    let call = || ready(succeed());
    let contenders = [
        Contender::asynchronous("fusebox", || async |_| ours.call_async(call).await),
        Contender::asynchronous("backon", || async |_| Retryable::retry(call, backoff).await),
    ];
    table.row("retry, first try, around a future", &contenders);
}

fn time_limiter(table: &Table) {
    let ours = TimeLimiter::builder("a").limit(SECOND).build().unwrap();
    let contenders = [
        Contender::asynchronous("fusebox", || {
            async |_| ours.call_async(ready(succeed())).await
        }),
        Contender::asynchronous("tokio", || {
            async |_| timeout(SECOND, ready(succeed())).await
        }),
    ];
    table.row("time limiter", &contenders);
    let contenders = [
        Contender::asynchronous("fusebox", || async |_| ours.call_async(later()).await),
        Contender::asynchronous("tokio", || async |_| timeout(SECOND, later()).await),
    ];
    table.row("time limiter, pending once", &contenders);
}

fn cache(table: &Table) {
    let ours = Cache::builder("a").build().unwrap();
    let moka = moka::sync::Cache::builder()
        .max_capacity(10_000)
        .time_to_live(HOUR)
        .build();
    let contenders = [
        Contender::blocking("fusebox", |index| {
            ours.get_or_load(&(index % 1000), succeed)
        }),
        Contender::blocking("moka", |index| moka.try_get_with(index % 1000, succeed)),
    ];
    table.row_at("cache hit", MANY, &contenders);
    let contenders = [
        Contender::blocking("fusebox", |_| {
            ours.get_or_load(&fastrand::usize(..), succeed)
        }),
        Contender::blocking("moka", |_| moka.try_get_with(fastrand::usize(..), succeed)),
    ];
    table.row("cache miss", &contenders);
}
