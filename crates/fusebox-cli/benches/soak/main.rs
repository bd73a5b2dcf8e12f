//! One sidecar's proxy and consumer, under ten minutes of random faults:
//! `cargo bench --bench soak [-- MINUTES [SEED]]`. It needs `nats-server`, and fails unless memory
//! and descriptors stay flat and no message is lost.

mod broker;
mod clients;
#[path = "../servers/mod.rs"]
mod servers;
mod service;

use std::env;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep};

use self::broker::{Broker, Fates};
use self::servers::{Bench, Server};
use self::service::{Fault, Service};

const MINUTE: Duration = Duration::from_secs(60);
/// How much higher the peak of memory may be in the last third than in the middle one.
const FLAT: f64 = 1.1;

#[tokio::main]
async fn main() {
    let mut numbers = env::args().filter_map(|arg| arg.parse::<u64>().ok());
    let (minutes, seed) = (numbers.next().unwrap_or(10).max(3), numbers.next().unwrap_or(1));
    let bench = Bench::new();
    let service = Service::start().await;
    let broker = Broker::start(&bench).await;
    let sidecar = bench.start_fusebox("0,1", &config(&service, &broker, 16));
    let mut soak = Soak { bench, service, broker, sidecar, random: Rng::with_seed(seed) };
    sleep(Duration::from_secs(2)).await;
    let descriptors = soak.sidecar.descriptors();

    let (answers, orders) = (Arc::default(), Arc::default());
    let mut load = clients::start(soak.sidecar.address, seed, &answers);
    load.spawn(soak.broker.publish(Arc::clone(&orders)));
    println!(
        "| minute | peak MB | peak descriptors | requests | messages |\n|---|---|---|---|---|"
    );
    let mut peaks = Vec::new();
    for minute in 1..=minutes {
        let (memory, descriptors) = soak.one_minute().await;
        let (requests, messages) = (answers.lock().values().sum::<u64>(), orders.lock().len());
        println!("| {minute} | {memory:.1} | {descriptors} | {requests} | {messages} |");
        peaks.push(memory);
    }
    load.shutdown().await;
    soak.service.suffer(Fault::None).await;
    // Long enough for the backlog to drain, and for idle connections to be closed.
    sleep(MINUTE).await;

    let orders = orders.lock().clone();
    let fates = soak.broker.fates(&orders, &soak.service.handled()).await;
    let descriptors_after = soak.sidecar.descriptors();
    println!("\nanswers: {:?}\nmessages: {fates:?}", answers.lock());
    println!("descriptors at rest: {descriptors} before, {descriptors_after} after");
    let peak_of = |third: usize| {
        let minutes = peaks.len() * third / 3..peaks.len() * (third + 1) / 3;
        peaks[minutes].iter().copied().fold(0.0, f64::max)
    };
    assert!(matches!(fates, Fates { lost: 0, handled: 1.., .. }), "messages were lost");
    assert!(!answers.lock().contains_key(clients::WRONG), "clients got wrong answers");
    assert!(descriptors_after <= descriptors, "descriptors leaked");
    assert!(peak_of(2) <= FLAT * peak_of(1), "memory grew");
}

struct Soak {
    bench: Bench,
    service: Service,
    broker: Broker,
    sidecar: Server,
    random: Rng,
}

impl Soak {
    /// Gives the peaks of the sidecar's memory and descriptors.
    async fn one_minute(&mut self) -> (f64, usize) {
        let (end, mut memory, mut descriptors) = (Instant::now() + MINUTE, 0.0_f64, 0);
        while Instant::now() < end {
            self.change_something().await;
            for _ in 0..self.random.u8(2..30) {
                sleep(Duration::from_millis(100)).await;
                memory = memory.max(self.sidecar.resident_mb());
                descriptors = descriptors.max(self.sidecar.descriptors());
            }
        }
        (memory, descriptors)
    }

    async fn change_something(&mut self) {
        match self.random.u8(..20) {
            0 => self.broker.restart(&self.bench).await,
            1 | 2 => {
                let config = config(&self.service, &self.broker, self.random.u8(4..32));
                self.bench.configure_fusebox(self.sidecar.address, &config);
            }
            3..12 => self.service.suffer(self.random.choice(Fault::ALL).unwrap()).await,
            _ => self.service.suffer(Fault::None).await,
        }
    }
}

fn config(Service { address, .. }: &Service, broker: &Broker, concurrency: u8) -> String {
    format!(
        "
fusebox.circuitbreaker.configs.default:
  {{slidingWindowSize: 20, minimumNumberOfCalls: 10, waitDurationInOpenState: 500ms}}
fusebox.timelimiter.instances.quick.timeoutDuration: 500ms
fusebox.routes.plain:
  upstream: http://{address}
  timeLimiter: quick
  retry: {{maxAttempts: 2, waitDuration: 10ms}}
  bulkhead: {{maxConcurrentCalls: {concurrency}, maxWaitDuration: 100ms}}
fusebox.routes.stored:
  path: /stored
  upstream: http://{address}/
  timeLimiter: quick
  cache: true
  fallback.stale: 10s
fusebox.routes.keyed:
  path: /keyed
  upstream: http://{address}/
  timeLimiter: quick
  circuitBreaker: {{keyBy: 'header:X-Tenant', maxKeys: 1000, errorsThreshold: 2, tripTimeout: 1s}}
fusebox.consumers.orders:
  source: {{type: nats, url: '{}', stream: orders, consumer: soak}}
  deliverTo: http://{address}/orders
  deadLetter: dead
  concurrency: {concurrency}
  timeLimiter: quick
  circuitBreaker: {{errorsThreshold: 3, tripTimeout: 500ms}}",
        broker.url
    )
}
