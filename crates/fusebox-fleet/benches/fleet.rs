//! What a fleet costs a call and costs Redis, and how fast it decides. Replicas are tasks here.

#[path = "../tests/behaviour/redis.rs"]
#[expect(dead_code, reason = "the tests use more of it")]
mod redis;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fusebox::breaker::{Rate, State, Window};
use fusebox::{Breaker, RateLimiter, Registry};
use fusebox_fleet::{Fleet, Settings};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};

use crate::redis::Redis;

const SECOND: Duration = Duration::from_secs(1);
const WAIT: Duration = Duration::from_secs(5);
const PROBES: u32 = 10;

struct Replica {
    breaker: Breaker,
    limiter: RateLimiter,
    _fleet: Option<Fleet>,
}

impl Replica {
    async fn new(redis: Option<&Redis>, shared_limit: Option<u32>) -> Self {
        let rule = Rate {
            window: Window::Calls(100),
            probes: PROBES,
            ..Rate::default()
        };
        let breaker = Breaker::builder("stock")
            .rule(rule)
            .open_wait(WAIT)
            .build()
            .unwrap();
        let limiter = RateLimiter::builder("quota")
            .limit(shared_limit.unwrap_or(1), SECOND)
            .max_wait(Duration::ZERO);
        let limiter = limiter.shared(shared_limit.is_some()).build().unwrap();
        let registry = Registry::new();
        registry.insert(breaker.clone()).unwrap();
        registry.insert(limiter.clone()).unwrap();
        let fleet = match redis {
            Some(redis) => Fleet::join(&registry, Settings::new(redis.url(), "bench"))
                .await
                .ok(),
            None => None,
        };
        Self {
            breaker,
            limiter,
            _fleet: fleet,
        }
    }

    async fn many(redis: &Redis, count: usize, shared_limit: Option<u32>) -> Arc<[Self]> {
        let mut all = Vec::new();
        for _ in 0..count {
            all.push(Self::new(Some(redis), shared_limit).await);
        }
        sleep(2 * SECOND).await;
        all.into()
    }
}

/// Has each replica make `rate` calls a second, until the returned set is dropped.
fn traffic(
    all: &Arc<[Replica]>,
    rate: u32,
    call: impl Fn(&Replica) + Send + 'static,
) -> JoinSet<()> {
    let all = all.clone();
    let mut tasks = JoinSet::new();
    tasks.spawn(async move {
        let mut ticks = interval(SECOND / rate);
        loop {
            ticks.tick().await;
            all.iter().for_each(&call);
        }
    });
    tasks
}

async fn until(mut condition: impl FnMut() -> bool) -> Duration {
    let started = Instant::now();
    let waiting = async {
        while !condition() {
            sleep(Duration::from_millis(1)).await;
        }
    };
    timeout(60 * SECOND, waiting)
        .await
        .expect("the fleet did not decide");
    started.elapsed()
}

/// Returns what Redis did each second during `work`: scripts, their commands, deliveries, and CPU.
async fn load<T>(redis: &Redis, replicas: usize, work: impl Future<Output = T>) -> (String, T) {
    let read = || {
        let info = redis.cli(&["INFO", "everything"]);
        let number = |name: &str| {
            let after = info.split_once(name).map_or("0", |parts| parts.1);
            after
                .split([',', '\r', '\n'])
                .next()
                .unwrap()
                .parse::<f64>()
                .unwrap()
        };
        [
            "cmdstat_evalsha:calls=",
            "total_commands_processed:",
            "cmdstat_publish:calls=",
            "used_cpu_sys:",
            "used_cpu_user:",
        ]
        .map(number)
    };
    let before = read();
    let started = Instant::now();
    let result = work.await;
    let after = read();
    let seconds = started.elapsed().as_secs_f64();
    let [scripts, commands, published, system, user] =
        std::array::from_fn(|i| (after[i] - before[i]) / seconds);
    let deliveries = published * replicas as f64;
    let cpu = (system + user) * 100.0;
    (
        format!(
            "{scripts:.0} scripts, {commands:.0} commands, {deliveries:.0} deliveries, {cpu:.1}% of a core"
        ),
        result,
    )
}

async fn breakers(count: usize) {
    let redis = Redis::start();
    let all = Replica::many(&redis, count, None).await;
    let is_down = Arc::new(AtomicBool::new(false));
    let calls = Arc::new(AtomicU32::new(0));
    let calling = |rate| {
        let is_down = is_down.clone();
        let calls = calls.clone();
        traffic(&all, rate, move |replica| {
            _ = replica.breaker.call(|| {
                calls.fetch_add(1, SeqCst);
                if is_down.load(SeqCst) {
                    Err(())
                } else {
                    Ok(())
                }
            });
        })
    };
    for rate in [1, 100] {
        let _traffic = calling(rate);
        println!(
            "  healthy, {rate} calls/s each: {}",
            load(&redis, count, sleep(4 * SECOND)).await.0
        );
    }
    let count_in = |state| {
        all.iter()
            .filter(|replica| replica.breaker.state() == state)
            .count()
    };
    for voter in &all[..=count / 2] {
        while voter.breaker.state() == State::Closed {
            _ = voter.breaker.call(|| Err::<(), _>(()));
        }
    }
    println!(
        "  a trip spreads in {:.0?}",
        until(|| count_in(State::Closed) == 0).await
    );
    is_down.store(true, SeqCst);
    for rate in [10, 100] {
        let _traffic = calling(rate);
        let before = calls.load(SeqCst);
        let (load, ()) = load(&redis, count, sleep(WAIT * 5 / 2)).await;
        let probes = calls.load(SeqCst) - before;
        println!("  down, {rate} calls/s each: {load}; {probes} probes in 2.5 waits");
    }
    is_down.store(false, SeqCst);
    let _traffic = calling(100);
    let before = calls.load(SeqCst);
    until(|| count_in(State::Closed) > 0).await;
    let probes = calls.load(SeqCst) - before;
    println!(
        "  recovery: {probes} probes, then all closed in {:.0?}",
        until(|| count_in(State::Closed) == count).await
    );
}

async fn limits(count: usize) {
    let redis = Redis::start();
    let limit = 50 * count as u32;
    let all = Replica::many(&redis, count, Some(limit)).await;
    let _traffic = traffic(&all, 100, |replica| _ = replica.limiter.try_acquire(1));
    let granted = || {
        all.iter()
            .map(|replica| replica.limiter.metrics().granted)
            .sum::<u64>()
    };
    sleep(2 * SECOND).await;
    let (load, admitted) = load(&redis, count, async {
        let before = granted();
        sleep(5 * SECOND).await;
        granted() - before
    })
    .await;
    println!(
        "  a shared limit, offered twice over: {load}; admits {}%",
        admitted * 20 / u64::from(limit)
    );
}

/// Compares a call's time with and without a fleet, by the fastest of many alternating short runs.
async fn per_call() {
    let redis = Redis::start();
    let pair = [
        Replica::new(None, Some(u32::MAX)).await,
        Replica::new(Some(&redis), Some(u32::MAX)).await,
    ];
    let compare = |what: &str, call: &dyn Fn(&Replica, u32)| {
        let mut best = [Duration::MAX; 2];
        for side in (0..200).map(|run| run % 2) {
            let started = Instant::now();
            (0..200_000).for_each(|index| call(black_box(&pair[side]), index));
            best[side] = best[side].min(started.elapsed());
        }
        println!(
            "{what}: {:.2}x its time without a fleet",
            best[1].div_duration_f64(best[0])
        );
    };
    for (what, every) in [
        ("a call, no failures", u32::MAX),
        ("1% fail", 100),
        ("10% fail", 10),
    ] {
        let result = |index: u32| {
            if index % every == every - 1 {
                Err(())
            } else {
                Ok(())
            }
        };
        compare(what, &|replica, index| {
            _ = black_box(replica.breaker.call(|| result(index)))
        });
    }
    compare("a shared limiter", &|replica, _| {
        assert!(replica.limiter.try_acquire(1).is_ok())
    });
}

#[tokio::main]
async fn main() {
    rlimit::increase_nofile_limit(8192).unwrap();
    per_call().await;
    for count in [10, 100, 1000] {
        println!("{count} replicas, and what Redis does each second");
        breakers(count).await;
        limits(count).await;
    }
}
