//! Replicas and a real Redis that all keep the time of one manual clock.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use fusebox::clock::Time;
use fusebox::{Builder, ManualClock, RateLimiter, Registry};
use futures_util::FutureExt;
use redis::{Client, Script};

use super::server::Redis;
use crate::Settings;
use crate::connection::ConnectionError;
use crate::limits::store::{LEASE_SOURCE, LeaseRequest, LeaseResponse, PermitStore};
use crate::limits::{Limits, TICK};
use crate::state::ReplicaState;

pub(super) const SECOND: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_millis(2);
const PREFIX: &str = "shop";

/// The time in Redis at the start, in milliseconds. No window begins at that time.
const START: u128 = 1_800_000_000_370;

/// Goes before the lease script. It takes the time from `ARGV[2]`, and lets no key expire.
const MANUAL_TIME: &str = "
local real = redis
local redis = { pcall = real.pcall }
function redis.call(command, key, value, ...)
  if command == 'TIME' then
    return { math.floor(ARGV[2] / 1000), ARGV[2] % 1000 * 1000 }
  elseif command == 'SET' then
    return real.call(command, key, value)
  end
  return real.call(command, key, value, ...)
end
";

struct ManualRedis {
    connection: redis::Connection,
    script: Script,
    elapsed: Duration,
}

impl PermitStore for ManualRedis {
    async fn lease(
        &mut self,
        request: &LeaseRequest<'_>,
    ) -> Result<LeaseResponse, ConnectionError> {
        let mut call = self.script.key(PREFIX);
        call.arg(serde_json::to_vec(request)?);
        call.arg((START + self.elapsed.as_millis()).to_string());
        let response: Vec<u8> = call.invoke(&mut self.connection)?;
        Ok(serde_json::from_slice(&response)?)
    }
}

pub(super) struct Simulation {
    pub(super) redis: Redis,
    pub(super) limiters: Vec<RateLimiter>,
    replicas: Vec<Limits>,
    store: ManualRedis,
    clock: ManualClock,
}

impl Simulation {
    /// Starts `count` replicas that share a limiter.
    pub(super) fn new(limiter: &Builder<RateLimiter>, count: usize) -> Self {
        fastrand::seed(1);
        let redis = Redis::start();
        let store = ManualRedis {
            connection: Client::open(redis.url()).unwrap().get_connection().unwrap(),
            script: Script::new(&[MANUAL_TIME, LEASE_SOURCE].concat()),
            elapsed: Duration::ZERO,
        };
        let mut simulation = Self {
            redis,
            limiters: Vec::new(),
            replicas: Vec::new(),
            store,
            clock: ManualClock::new(),
        };
        (0..count).for_each(|_| simulation.join(limiter.clone()));
        simulation
    }

    fn join(&mut self, limiter: Builder<RateLimiter>) {
        let limiter = limiter.clock(&self.clock).build().unwrap();
        let registry = Registry::new();
        registry.insert(limiter.clone()).unwrap();
        let state = Arc::new(ReplicaState::new(&Settings::new(self.redis.url(), PREFIX)));

        // These are the keys with which a heartbeat says that a replica declares the limiter.
        self.redis.cli(&["ZADD", "shop:rosters", "+inf", "id"]);
        self.redis
            .cli(&["SADD", "shop:declared:id", "limiter quota"]);
        self.redis
            .cli(&["ZADD", "shop:alive:id", "+inf", &state.name]);

        let mut replica = Limits::new(&registry, state, NonZeroU32::MIN);
        replica.scan();
        replica.tick(Some(&mut self.store)).now_or_never().unwrap();
        self.replicas.push(replica);
        self.limiters.push(limiter);
    }

    pub(super) fn now(&self) -> Time {
        self.clock.now()
    }

    /// Lets one step of time pass. Each replica renews its leases once a tick, a step after the last.
    pub(super) fn step(&mut self) {
        self.clock.advance(STEP);
        self.store.elapsed += STEP;
        let index = self.store.elapsed.as_millis() % TICK.as_millis() / STEP.as_millis();
        if let Some(replica) = self.replicas.get_mut(index as usize) {
            replica.tick(Some(&mut self.store)).now_or_never().unwrap();
        }
    }

    /// Offers each replica its number of calls a second. Returns how many calls each one granted.
    pub(super) fn offer(&mut self, rates: &[u32], time: Duration) -> Vec<u32> {
        let mut granted = vec![0; rates.len()];
        for step in 0..time.div_duration_f64(STEP).round() as u32 {
            for (index, rate) in rates.iter().enumerate() {
                let due = |steps: u32| steps * STEP.as_millis() as u32 * rate / 1000;
                for _ in due(step)..due(step + 1) {
                    granted[index] += u32::from(self.limiters[index].try_acquire(1).is_ok());
                }
            }
            self.step();
        }
        granted
    }

    pub(super) fn pass(&mut self, time: Duration) {
        self.offer(&[], time);
    }

    /// Lets time pass until `future` is ready, for at most a minute.
    pub(super) fn wait_for<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = std::pin::pin!(future);
        let deadline = self.now() + 60 * SECOND;
        loop {
            if let Some(output) = future.as_mut().now_or_never() {
                return output;
            }
            assert!(self.now() < deadline, "the future never became ready");
            self.step();
        }
    }
}
