//! Whatever the fleet's records hold, a replica skips what it cannot read, and stays in the fleet.
//! It empties the Redis at `FUZZ_REDIS`, which `scripts/fuzz` starts.

#![no_main]

use fusebox::breaker::{self, Consecutive};
use fusebox::component::Health;
use fusebox::{Breaker, Registry};
use fusebox_fleet::{Fleet, Settings};
use libfuzzer_sys::arbitrary::{self, Arbitrary};
use redis::{Client, Cmd};
use serde_json::json;

const KEYS: [&str; 5] = [
    "trips",
    "orders",
    "closed:open",
    "votes:open",
    "failed:open",
];

#[derive(Arbitrary, Debug)]
enum Record<'a> {
    Trip(Name<'a>, [Number; 4], Option<&'a str>),
    Order(Name<'a>, Number, u8, &'a [u8]),
    Field(u8, Name<'a>, &'a [u8]),
    Text(u8, &'a [u8]),
    Number(u8, Number),
}

#[derive(Arbitrary, Debug)]
enum Name<'a> {
    Open,
    Closed,
    Other(&'a [u8]),
}

#[derive(Arbitrary, Debug)]
enum Number {
    Any(f64),
    /// Milliseconds from now, in quarters.
    Near(i16),
}

impl Name<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Open => b"open",
            Self::Closed => b"closed",
            Self::Other(bytes) => bytes,
        }
    }
}

impl Number {
    fn value(&self) -> f64 {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as f64;
        match *self {
            Self::Any(number) => number,
            Self::Near(quarters) => now + f64::from(quarters) / 4.0,
        }
    }
}

impl Record<'_> {
    fn command(&self) -> Cmd {
        let key = |index: u8| {
            format!(
                "fusebox:v1:{{fuzz}}:{}",
                KEYS[usize::from(index) % KEYS.len()]
            )
        };
        match self {
            Self::Trip(name, times, prober) => {
                let [since, probe, turn, active] = times.each_ref().map(Number::value);
                let trip = json!({"since": since, "probeAt": probe, "turnEnds": turn, "activeAt": active, "prober": prober});
                Cmd::hset(key(0), name.bytes(), trip.to_string())
            }
            Self::Order(name, stamp, word, by) => {
                let word = ["open", "disable", "close", "reset"][usize::from(word % 4)];
                let start = format!("{} {word} ", stamp.value());
                Cmd::hset(key(1), name.bytes(), [start.as_bytes(), by].concat())
            }
            Self::Field(index, name, value) => Cmd::hset(key(*index), name.bytes(), value),
            Self::Text(index, value) => Cmd::set(key(*index), value),
            Self::Number(index, number) => Cmd::set(key(*index), number.value()),
        }
    }
}

async fn join_after(records: &[Record<'_>]) {
    let url = std::env::var("FUZZ_REDIS").unwrap();
    let redis = &mut Client::open(&*url)
        .unwrap()
        .get_multiplexed_async_connection()
        .await
        .unwrap();
    redis::cmd("FLUSHALL").exec_async(redis).await.unwrap();
    for record in records {
        // One that meets a key of another type is left out.
        _ = record.command().exec_async(redis).await;
    }
    let registry = Registry::new();
    let settings = breaker::Settings {
        rule: Consecutive { failures: 1 }.into(),
        ..Default::default()
    };
    registry
        .configure::<Breaker>("closed", settings.clone())
        .unwrap();
    _ = registry
        .configure::<Breaker>("open", settings)
        .unwrap()
        .call(|| Err::<(), _>(()));

    let fleet = Fleet::join(&registry, Settings::new(url, "fuzz"))
        .await
        .unwrap();
    let standing = registry.snapshots().remove(0).snapshot;
    assert_eq!(standing.health, Some(Health::Up), "{}", standing.summary);
    fleet.leave().await;
}

libfuzzer_sys::fuzz_target!(|records: Vec<Record<'_>>| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(join_after(&records));
});
